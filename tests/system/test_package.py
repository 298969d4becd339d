"""The Debian package's life on a node: an upgrade from the last release, removal and a purge."""

import subprocess
from pathlib import Path

from machine import Machine, wait_until

GET = "get --arch sm_90a --shape 64x256x256"


def test_lintian_finds_no_error(package: Path) -> None:
    subprocess.run(["lintian", "--allow-root", "--fail-on=error", package], check=True)


def test_an_upgrade_keeps_the_store_and_the_settings_and_refills_the_cache(
    machine: Machine, released_package: Path, package: Path
) -> None:
    machine.install(released_package)
    machine.run("usermod -aG kiln server")
    machine.run("""echo 'max-cache-size = "3G"' >>/etc/kiln/kilnd.toml""")
    old_key = machine.kiln(GET, "server")["artifact"]["metadata"]["source_key"]
    machine.run(f"kiln pin {old_key}")
    old_pid = machine.show("kilnd.service", "MainPID")

    machine.install(package)
    wait_until(lambda: machine.show("kiln-prewarm.service", "ActiveState") != "activating")
    assert machine.show("kiln-prewarm.service", "ActiveState") == "active", machine.journal()
    assert machine.show("kilnd.service", "MainPID") != old_pid
    stats = machine.kiln("stats", "server")
    assert stats["version"] == package.name.split("_")[1]
    assert stats["max_bytes"] == 3 << 30
    assert machine.run("stat -c '%U %a' /etc/kiln/kilnd.toml") == "kiln 600"

    entries = machine.kiln("ls")["entries"]
    assert [entry["metadata"]["source_key"] for entry in entries if entry["pinned"]] == [old_key]
    machine.run("kiln verify")
    assert machine.kiln(GET, "server")["artifact"]["cache_hit"]


def test_removal_keeps_the_store_and_a_purge_leaves_nothing(node: Machine, package: Path) -> None:
    node.kiln(GET, "server")
    node.run("apt-get remove -y kiln")
    assert "kilnd" not in node.run("cat /proc/[0-9]*/comm")
    assert not node.run("find /run -name 'kiln.sock'")

    node.install(package)
    assert node.kiln(GET, "server")["artifact"]["cache_hit"]

    node.run("apt-get purge -y kiln")
    assert not node.run("find /etc /run /usr /var/lib -name '*kiln*'")
    assert not node.run("systemctl list-units --all --no-legend 'kiln*'")
