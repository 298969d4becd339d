"""The units under systemd itself, with all of their restrictions."""

from machine import Machine, wait_until

GET = "get --arch sm_90a --shape 64x256x256"
SOURCE = "#include <cstdint>\n__global__ void fill(uint32_t* out) { *out = 1; }\n"
# This is set aside for documentation, and here exists only within the machine's own network.
ADDRESS = "192.0.2.1"


def is_hit(node: Machine) -> bool:
    return bool(node.kiln(GET, "server")["artifact"]["cache_hit"])


def add_to_the_unit(node: Machine, line: str) -> None:
    folder = node.root / "etc/systemd/system/kilnd.service.d"
    folder.mkdir()
    (folder / "override.conf").write_text(f"[Service]\n{line}\n")
    node.run("systemctl daemon-reload && systemctl restart kilnd")


def test_the_first_call_starts_a_daemon_that_compiles_for_its_group(node: Machine) -> None:
    assert node.show("kilnd.socket", "ActiveState") == "active"
    assert node.show("kilnd.service", "ActiveState") == "inactive"
    assert [is_hit(node), is_hit(node)] == [False, True]
    assert node.show("kilnd.service", "ActiveState") == "active"

    (node.root / "home/server/fill.cu").write_text(SOURCE)
    node.kiln(f"{GET} --compiler nvcc", "server")
    for compiler in ("nvrtc", "nvcc"):
        node.kiln(f"compile fill.cu --compiler {compiler} -o {compiler}.cubin", "server")
        assert (node.root / f"home/server/{compiler}.cubin").read_bytes().startswith(b"\x7fELF")
    assert node.kiln("stats", "server")["compiles"] == 4
    assert node.kiln("doctor", "server")["ok"]

    assert "admin" in node.attempt("kiln gc --all", "server").stderr
    assert "group" in node.attempt(f"kiln {GET}", "other").stderr
    for secret in ("/etc/kiln/kilnd.toml", "/var/lib/kiln/store.db"):
        assert "Permission denied" in node.attempt(f"cat {secret}", "server").stderr


def test_kiln_exec_keeps_each_users_nvcc_results_in_the_service(node: Machine) -> None:
    node.run("usermod -aG kiln other")
    for user in ("server", "server", "other"):
        (node.root / "home" / user / "fill.cu").write_text(SOURCE)
        node.run("rm -f fill.cubin; kiln exec -- nvcc -cubin -arch=sm_90a fill.cu", user)
        assert (node.root / "home" / user / "fill.cubin").read_bytes().startswith(b"\x7fELF")
    stats = node.kiln("stats")
    assert (stats["commands"], stats["command_hits"]) == (2, 1)


def test_the_restrictions_are_in_force(node: Machine) -> None:
    node.kiln("stats")
    pid = node.show("kilnd.service", "MainPID")
    status = dict(line.split(":", 1) for line in node.run(f"cat /proc/{pid}/status").splitlines())
    assert status["Uid"].split()[0] == node.run("id -u kiln")
    assert [int(status[field], 16) for field in ("CapBnd", "NoNewPrivs", "Seccomp")] == [0, 1, 2]

    node.run("touch /tmp/outside && mknod /dev/outside c 1 3")
    as_it_sees = f"nsenter --target {pid} --mount"
    for folder in ("/home", "/tmp", "/dev"):
        assert not {"server", "outside"} & set(node.run(f"{as_it_sees} ls {folder}").split())
    assert "Read-only file system" in node.attempt(f"{as_it_sees} touch /etc/kiln/new").stderr
    node.run(f"{as_it_sees} touch /var/lib/kiln/new")


def test_metrics_reach_only_loopback_until_the_unit_allows_more(node: Machine) -> None:
    with (node.root / "etc/kiln/kilnd.toml").open("a") as settings:
        settings.write('metrics-port = 9464\nmetrics-address = "0.0.0.0"\n')
    node.run(f"ip address add {ADDRESS}/32 dev lo && systemctl restart kilnd")
    assert "kiln_ready 1" in node.run("curl -s 127.0.0.1:9464/metrics")
    timed_out = 28
    assert (
        node.attempt(f"curl -s --connect-timeout 2 {ADDRESS}:9464/metrics").returncode == timed_out
    )
    add_to_the_unit(node, f"IPAddressAllow={ADDRESS}")
    assert "kiln_ready 1" in node.run(f"curl -s {ADDRESS}:9464/metrics")


def test_a_daemon_that_is_killed_again_and_again_comes_back_with_its_store(node: Machine) -> None:
    assert not is_hit(node)
    pids = set()
    for _ in range(8):
        pids.add(node.show("kilnd.service", "MainPID"))
        node.run("systemctl kill --kill-whom=main --signal=KILL kilnd")
        assert is_hit(node)
    assert len(pids) == 8


def test_the_watchdog_replaces_a_frozen_daemon(node: Machine) -> None:
    add_to_the_unit(node, "WatchdogSec=5")
    assert not is_hit(node)
    node.run(f"kill -STOP {node.show('kilnd.service', 'MainPID')}")
    assert is_hit(node)
    assert "Watchdog timeout" in node.journal()


def test_mended_settings_bring_the_service_back(node: Machine) -> None:
    settings = node.root / "etc/kiln/kilnd.toml"
    settings.write_text("max-cache-size = 8G\n")
    # This is long enough for more starts than systemd allows by default.
    assert node.attempt("kiln stats --timeout 8", "server").returncode == 1
    assert "strings are quoted" in node.journal()
    settings.write_text('max-cache-size = "8G"\n')
    node.run("systemctl restart kilnd")
    assert not is_hit(node)


def test_a_stopped_daemon_starts_again_at_the_next_call(node: Machine) -> None:
    assert not is_hit(node)
    assert node.kiln("stop")["stopped"] == 1
    wait_until(lambda: node.show("kilnd.service", "ActiveState") == "inactive")
    assert is_hit(node)


def test_a_boot_refills_the_cache_from_the_history(node: Machine) -> None:
    assert not is_hit(node)
    assert node.kiln("gc --all")["evicted_entries"] == 1
    node.shut_down()
    node.boot()
    assert node.show("kiln-prewarm.service", "ActiveState") == "active"
    assert is_hit(node)
