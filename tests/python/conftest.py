"""These tests run a real kilnd and real libkiln. Only the CUDA driver is fake."""

import os
import subprocess
import tempfile
from pathlib import Path

import pytest
from processes import KILND, is_listening, wait_until


@pytest.fixture
def folder():
    """Like tmp_path, but short enough for sockets."""
    with tempfile.TemporaryDirectory(prefix="kiln-", dir="/tmp") as name:
        yield Path(name)


@pytest.fixture(scope="session", autouse=True)
def daemon():
    with tempfile.TemporaryDirectory(prefix="kiln-", dir="/tmp") as name:
        socket = os.environ["KILN_SOCKET"] = f"{name}/kiln.sock"
        command = [KILND, "--socket", socket, "--state-dir", f"{name}/state", "--workers", "2"]
        # Workers cannot be confined where the kernel lacks Landlock.
        command += ["--user-sources", "unconfined"]
        with subprocess.Popen(command) as process:
            try:
                wait_until(lambda: is_listening(socket) or process.poll() is not None)
                assert process.poll() is None
                yield process
            finally:
                process.terminate()
