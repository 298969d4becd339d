import os
import subprocess
import tempfile
import time
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def home():
    """The folder of a running daemon, with an empty header library in it."""
    with tempfile.TemporaryDirectory(prefix="kiln-", dir="/tmp") as name:
        folder = Path(name)
        (folder / "library/nested").mkdir(parents=True)
        command = ["kilnd", "--socket", folder / "socket", "--state-dir", folder / "state"]
        command += ["--user-sources=unconfined", f"--library=mine={folder}/library"]
        if cutlass := os.environ.get("CUTLASS_INCLUDE"):
            command += [f"--library=cutlass={cutlass}"]
        with subprocess.Popen(command) as daemon:
            while not (folder / "socket").exists():
                assert daemon.poll() is None, "kilnd did not start"
                time.sleep(0.05)
            yield folder
            daemon.terminate()
