import subprocess
import tempfile
from pathlib import Path

import pytest
from nodes import Node, install_toolkit, wait_for_server


def short_folder():
    """Like tmp_path, but short enough for sockets."""
    return tempfile.TemporaryDirectory(prefix="kiln-", dir="/tmp")


@pytest.fixture
def folder():
    with short_folder() as name:
        yield Path(name)


@pytest.fixture(scope="session")
def machine():
    """The variables of a user whose toolkit and cache folder last for all the tests."""
    with short_folder() as name:
        yield {"CUDA_HOME": install_toolkit(Path(name, "cuda")), "XDG_CACHE_HOME": name}


@pytest.fixture
def new_node(folder, machine):
    nodes = []
    log = folder / "compiles"
    log.touch()

    def start(*flags, **variables):
        home = folder / f"node{len(nodes)}"
        home.mkdir()
        nodes.append(Node(home, flags, {**machine, "COMPILE_LOG": log, **variables}))
        return nodes[-1]

    yield start
    for node in nodes:
        node.close()


@pytest.fixture
def node(new_node):
    return new_node()


@pytest.fixture
def fleet(folder):
    """The flags of a daemon that shares a real Redis with the test's others."""
    path = folder / "redis.sock"
    (folder / "fleet.key").write_text("the secret of the whole fleet")
    command = ["redis-server", "--port", "0", "--unixsocket", path, "--save", "", "--dir", folder]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as redis:
        try:
            wait_for_server(redis, path)
            yield [
                *("--remote", f"unix://{path}", "--remote-key-file", folder / "fleet.key"),
                # A busy test machine must not pass for a dead server.
                *("--remote-timeout-ms", "5000"),
            ]
        finally:
            redis.kill()


@pytest.fixture
def hold(folder):
    """Compiles that are given this as HOLD wait until it is deleted."""
    path = folder / "hold"
    path.touch()
    yield path
    path.unlink(missing_ok=True)
