"""The manual's commands that need no GPU, run as a new user would type them.

tests/python/check_install.sh covers the install itself.
"""

import doctest
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("KILN_BUILD", CHECKOUT / "build")).resolve()

# These differ from one run, machine or toolkit to the next. All other output must match.
VARYING = re.compile(
    r"""\d{4}-\d\d-\d\d\ [\d:]+
    | \b[0-9a-f]{12,}\b
    | [\d.]+\ (?:ms|s|KiB|MiB)\b
    | \d+\ (?:registers|workers?|with\ a\ PCH)
    | (?:CUDA|pid|up|workers)\ +\d[\w.]*""",
    re.VERBOSE,
)

Shell = Callable[[str], str]


def blocks(page: str, language: str) -> list[str]:
    text = (CHECKOUT / page).read_text()
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def transcript(page: str) -> list[tuple[str, str]]:
    """Returns each command of a page's console blocks, with the output that it shows."""
    return re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", "".join(blocks(page, "console")), re.M)


@pytest.fixture
def shell() -> Iterator[Shell]:
    """Runs commands beside the examples, as a user with an empty home and no GPU."""
    if Path("/run/kiln/kiln.sock").exists():
        pytest.skip("this machine's Kiln service would answer")
    # A socket's path must be short, and pytest's folders are not.
    with tempfile.TemporaryDirectory(prefix="kiln-") as home:
        Path(home, "examples").symlink_to(CHECKOUT / "examples")
        folders = [BUILD / "bin", Path(sys.executable).parent, os.environ["PATH"]]
        environment = {
            "HOME": home,
            "PATH": os.pathsep.join(map(str, folders)),
            "PYTHONPATH": str(BUILD / "python"),
            "CUDA_VISIBLE_DEVICES": "",
        }

        def run(command: str) -> str:
            done = subprocess.run(
                ["bash", "-c", command],
                cwd=home,
                env=environment,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                timeout=300,
            )
            assert done.returncode == 0, f"$ {command}\n{done.stdout}"
            return done.stdout

        yield run
        run("kiln stop")


def test_the_tutorial_prints_what_it_shows(shell: Shell) -> None:
    steps = transcript("docs/tutorial.md")
    assert len(steps) >= 8
    leniency = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    for command, shown in steps:
        printed = shell(command)
        masked = (VARYING.sub("#", text) for text in (shown, printed))
        assert doctest.OutputChecker().check_output(*masked, leniency), f"$ {command}\n{printed}"


def test_the_readmes_demo_compiles_once(shell: Shell) -> None:
    cold, warm = re.findall(r"18 shapes, \d+ kernels: (\d+) compiled", shell("examples/demo.sh"))
    assert int(cold) > 0
    assert int(warm) == 0


def test_the_grpc_example_fetches_a_cubin(shell: Shell) -> None:
    (example,) = blocks("docs/grpc.md", "python")
    shell("kiln stats")
    printed = shell(f"python <<'END'\n{example}END")
    assert re.fullmatch(r"kiln_fp8_gemm_n4096_k7168\w+ \d{4,}\n", printed)
