"""The scripts that turn compare.py's results into the docs' tables and plot, on made-up times."""

import subprocess
import sys

import pytest
from results import Result


@pytest.fixture
def path(tmp_path):
    return tmp_path / "results.jsonl"


def add(path, suite, m, card="H100", **us):
    Result(suite, card, {"m": m, "n": 1000, "k": 2000}, us).append_to(path)


def run(script, *arguments):
    command = [sys.executable, "-m", script, *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def tables(path):
    printed = run("tables", path)
    assert printed.returncode == 0, printed.stderr
    return printed.stdout.replace("\N{MULTIPLICATION SIGN}", "x").splitlines()


def test_means_are_geometric_and_the_worst_is_over_the_fastest_peer(path):
    add(path, "bf16-dense", 16, kiln=10, deep_gemm=80, cublaslt=9, mma=20)
    add(path, "bf16-dense", 128, kiln=10, deep_gemm=20, cublaslt=40, mma=80)
    lines = tables(path)
    assert "| Dense BF16 | 2 | 4.00x | 1.90x |  | 0.90x |" in lines
    assert "| Dense BF16 |  |  |  | 0.25x (0.12 to 0.50) |" in lines


def test_headline_cells_mark_what_did_not_run(path):
    add(path, "fp8-m4096", 4096, kiln=128, cublaslt=160, nvcc=256)
    add(path, "fp8-m64-128", 64, kiln=4, deep_gemm=5, cublaslt=6)
    lines = tables(path)
    assert "| N, K | M = 64 | M = 4096 |" in lines
    assert "| 1000, 2000 | 4.0 / 5.0 / 6.0 | 128 / - / 160 |" in lines
    # The back ends are compared only on shapes where another one ran.
    assert "| 1000, 2000 | 128 / - / 64 |" in lines


def test_the_median_run_counts_and_of_two_the_worse(path):
    add(path, "bf16-dense", 16, kiln=10, cublaslt=20)
    path.write_text(path.read_text() + "\n")
    add(path, "bf16-dense", 16, kiln=5, cublaslt=15)
    assert "| Dense BF16 | 1 |  | 2.00x |  | 2.00x |" in tables(path)
    add(path, "bf16-dense", 16, kiln=20, cublaslt=80)
    assert "| Dense BF16 | 1 |  | 3.00x |  | 3.00x |" in tables(path)


def test_a_run_with_other_contenders_replaces_the_earlier_ones(path):
    add(path, "bf16-dense", 16, kiln=10, deep_gemm=12, cublaslt=20)
    add(path, "bf16-dense", 16, kiln=10, cublaslt=30, mma=40)
    assert "| Dense BF16 |  |  |  | 0.25x (0.25 to 0.25) |" in tables(path)


def test_two_cards_are_refused(path):
    add(path, "bf16-dense", 16, kiln=10)
    add(path, "bf16-dense", 16, card="H200", kiln=8)
    assert "one card, but has ['H100', 'H200']" in run("tables", path).stderr


def test_a_damaged_line_is_named(path):
    add(path, "bf16-dense", 16, kiln=10)
    path.write_text(path.read_text() + '{"suite": "bf')
    assert "results.jsonl, line 2: not a result" in run("tables", path).stderr


def test_the_plot_leaves_out_a_suite_with_no_peer(path, tmp_path):
    add(path, "bf16-dense", 16, kiln=10, cublaslt=12)
    add(path, "hc-16-splits", 13, kiln=10)
    drawn = run("plot", path, tmp_path / "plot.svg")
    assert drawn.returncode == 0, drawn.stderr
    picture = (tmp_path / "plot.svg").read_text()
    assert "bf16-dense" in picture
    assert "hc-16-splits" not in picture
