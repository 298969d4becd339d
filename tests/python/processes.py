"""Helpers for tests that need processes of their own."""

import json
import os
import socket
import subprocess
import sys
import textwrap
import time
from pathlib import Path

KILN = f"{os.environ['KILN_BUILD']}/bin/kiln"
KILND = f"{os.environ['KILN_BUILD']}/bin/kilnd"
KILND_WITH_ROW_NORM = f"{KILND}_with_row_norm"
PATIENCE_SECONDS = 240


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_listening(path):
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(str(path)) == 0


def environment(**changes):
    """Ours with the test helpers importable. A change to None unsets."""
    path = f"{os.environ['PYTHONPATH']}:{Path(__file__).parent}"
    merged = {**os.environ, "PYTHONPATH": path, **changes}
    return {name: str(value) for name, value in merged.items() if value is not None}


def python(script):
    return [sys.executable, "-c", textwrap.dedent(script)]


def run(command, **changes):
    """The output of a command that must succeed."""
    result = subprocess.run(
        command,
        env=environment(**changes),
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def kiln_json(*arguments, **changes):
    return json.loads(run([KILN, *arguments, "--json"], **changes))


def daemon_stats(**changes):
    return kiln_json("stats", **changes)
