"""These tests run a real kilnd and real libkiln. Only the CUDA driver is fake."""

import importlib
import os
import subprocess
import tempfile
from pathlib import Path

import peer
import pytest
from processes import KILND_WITH_ROW_NORM, is_listening, wait_until


@pytest.fixture
def folder():
    """Like tmp_path, but short enough for sockets."""
    with tempfile.TemporaryDirectory(prefix="kiln-", dir="/tmp") as name:
        yield Path(name)


@pytest.fixture(scope="session", autouse=True)
def daemon():
    with tempfile.TemporaryDirectory(prefix="kiln-", dir="/tmp") as name:
        socket = os.environ["KILN_SOCKET"] = f"{name}/kiln.sock"
        command = [KILND_WITH_ROW_NORM, "--socket", socket, "--state-dir", f"{name}/state"]
        command += ["--workers", "2"]
        # Workers cannot be confined where the kernel lacks Landlock.
        command += ["--user-sources", "unconfined"]
        with subprocess.Popen(command) as process:
            try:
                wait_until(lambda: is_listening(socket) or process.poll() is not None)
                assert process.poll() is None
                yield process
            finally:
                process.terminate()


@pytest.fixture
def import_stand_in(monkeypatch, tmp_path):
    """Imports it as a new process would, with a peer at the given place on the path, or none."""
    from new_process import forget_stand_in, pretend_to_start_on_h100

    pretend_to_start_on_h100(monkeypatch)
    # A whole plan takes long to compile, and most tests need one kernel of it.
    monkeypatch.setenv("KILN_BATCH_INVARIANT", "0")

    def load(place=None):
        forget_stand_in()
        if place:
            peer.write(tmp_path / place)
        monkeypatch.syspath_prepend(tmp_path)
        monkeypatch.syspath_prepend(importlib.import_module("kiln.stand_in").path())
        return importlib.import_module("deep_gemm")

    yield load
    forget_stand_in()
