import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest
from machine import BUILD, CHECKOUT, NSPAWN, Machine

# What takes minutes to make stays here for the next run.
KEPT = BUILD / "system"


def only_package(folder: Path) -> Path:
    (package,) = folder.glob("kiln_*.deb")
    return package


@pytest.fixture(scope="session")
def package(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("package")
    subprocess.run([CHECKOUT / "deploy/debian/build.sh", BUILD, folder], check=True)
    return only_package(folder)


@pytest.fixture(scope="session")
def released_package() -> Path:
    subprocess.run([CHECKOUT / "tests/system/released_package.sh", KEPT / "released"], check=True)
    return only_package(KEPT / "released")


@pytest.fixture(scope="session")
def image(package: Path, released_package: Path) -> Path:
    """Debian 12 with what both packages depend on, since a booted machine reaches no mirror."""
    assert os.geteuid() == 0, "only root can boot a machine"
    root = KEPT / "debian"
    if not root.exists():
        unfinished = KEPT / "unfinished"
        shutil.rmtree(unfinished, ignore_errors=True)
        subprocess.run(["debootstrap", "--variant=minbase", "bookworm", unfinished], check=True)
        unfinished.rename(root)
    needs = ["systemd, systemd-sysv, dbus, curl, iproute2, g++"]
    for each in (package, released_package):
        needs.append(
            subprocess.check_output(["dpkg-deb", "-f", each, "Depends"], text=True).strip()
        )
    install = 'apt-get update -qq && apt-get satisfy -qq --no-install-recommends "$@"'
    inside = [*NSPAWN, f"--directory={root}", "--setenv=DEBIAN_FRONTEND=noninteractive"]
    subprocess.run([*inside, "sh", "-c", install, "sh", *needs], check=True)
    return root


@pytest.fixture
def machine(image: Path, tmp_path: Path) -> Iterator[Machine]:
    """A booted copy of the image, without Kiln. It has the ordinary users `server` and `other`."""
    root, upper, work = (tmp_path / name for name in ("root", "upper", "work"))
    for folder in (root, upper, work):
        folder.mkdir()
    layers = f"lowerdir={image},upperdir={upper},workdir={work}"
    subprocess.run(["mount", "-t", "overlay", "-o", layers, "overlay", root], check=True)
    machine = Machine(root)
    try:
        machine.boot()
        machine.run("useradd -m server && useradd -m other")
        yield machine
    finally:
        machine.shut_down()
        subprocess.run(["umount", root], check=True)
        shutil.rmtree(upper)


@pytest.fixture
def node(machine: Machine, package: Path) -> Machine:
    """The machine, set up as the manual says for the user `server`."""
    machine.install(package)
    machine.run("usermod -aG kiln server")
    return machine
