"""Runs Kiln's programs as an operator would."""

import contextlib
import json
import os
import subprocess
import time
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
DEPLOY = CHECKOUT / "deploy"
BUILD = Path(os.environ.get("KILN_BUILD", CHECKOUT / "build")).resolve()
PATIENCE_SECONDS = 300


def run(*argv, **options):
    """Returns what a command prints, and requires it to succeed."""
    done = subprocess.run(argv, capture_output=True, text=True, timeout=PATIENCE_SECONDS, **options)
    assert done.returncode == 0, f"{argv}:\n{done.stdout}{done.stderr}"
    return done.stdout


@contextlib.contextmanager
def serving(*argv, **options):
    """Runs a daemon whose socket is $KILN_SOCKET, and requires it to stop cleanly."""
    with subprocess.Popen(argv, **options) as daemon:
        try:
            deadline = time.monotonic() + PATIENCE_SECONDS
            while not Path(os.environ["KILN_SOCKET"]).exists():
                assert daemon.poll() is None and time.monotonic() < deadline
                time.sleep(0.02)
            yield daemon
            daemon.terminate()
            assert daemon.wait(PATIENCE_SECONDS) == 0
        finally:
            daemon.kill()


def assert_compiles(*flags):
    before = json.loads(run("kiln", "stats", "--json"))["compiles"]
    run("kiln", "get", "--arch=sm_90a", "--shape=64x256x256", "-o", "gemm.cubin", *flags)
    assert Path("gemm.cubin").read_bytes().startswith(b"\x7fELF")
    assert json.loads(run("kiln", "stats", "--json"))["compiles"] == before + 1
