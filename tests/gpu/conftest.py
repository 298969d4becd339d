import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

sys.path[:0] = [
    str(Path(__file__).parents[2] / "bench" / name) for name in ("gemm", "attention", "layers")
]


@pytest.fixture(scope="session", autouse=True)
def daemon():
    """The daemon at KILN_SOCKET, else one from PATH that also has the family of tests/families."""
    if "KILN_SOCKET" in os.environ:
        yield
        return
    with tempfile.TemporaryDirectory() as folder:
        socket = Path(folder, "kiln.sock")
        with subprocess.Popen(
            ["kilnd_with_row_norm", "--socket", socket, "--state-dir", folder]
        ) as process:
            while not socket.exists():
                assert process.poll() is None, "kilnd did not start"
                time.sleep(0.05)
            os.environ["KILN_SOCKET"] = str(socket)
            yield
            process.terminate()


@pytest.fixture(autouse=True)
def seeded():
    import torch

    torch.manual_seed(0)
