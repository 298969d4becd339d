import os

import pytest
from programs import BUILD, run


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    """An install of this build, moved afterwards so that no path in it can matter."""
    folder = tmp_path_factory.mktemp("install")
    run("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture
def work(tmp_path_factory, monkeypatch, prefix):
    """An empty current folder, with the install on PATH and a socket path of its own."""
    folder = tmp_path_factory.mktemp("w")
    monkeypatch.chdir(folder)
    monkeypatch.setenv("PATH", str(prefix / "bin"), prepend=os.pathsep)
    monkeypatch.setenv("KILN_SOCKET", str(folder / "kiln.sock"))
    return folder
