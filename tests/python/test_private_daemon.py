import os
import shutil
import signal
import socket
import struct
import subprocess
from pathlib import Path

import pytest
from processes import (
    KILN,
    KILND,
    daemon_stats,
    environment,
    is_listening,
    kiln_json,
    python,
    run,
    wait_until,
)

pytestmark = pytest.mark.skipif(
    os.path.exists("/run/kiln/kiln.sock"), reason="this machine's Kiln service would answer"
)

PREPARE = "import kiln; kiln.prepare(256, 512, max_m=1)"


def sockets(folder):
    return sorted(folder.glob(".cache/kiln/*.sock"))


def listener(path):
    with socket.socket(socket.AF_UNIX) as probe:
        probe.connect(str(path))
        return struct.unpack("3i", probe.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0]


@pytest.fixture
def user(folder):
    """The environment of a user with no node service. Ends the daemons that the test started."""
    (folder / "tmp").mkdir()
    unset = dict.fromkeys(["KILN_SOCKET", "KILN_NO_AUTOSTART", "XDG_CACHE_HOME"])
    yield {**unset, "HOME": folder, "TMPDIR": folder / "tmp"}
    for path in list(folder.rglob("*.sock")):
        if is_listening(path):
            os.kill(listener(path), signal.SIGTERM)
            wait_until(lambda path=path: not path.exists())


def failure(script, **changes):
    result = subprocess.run(python(script), env=environment(**changes), capture_output=True)
    return result.stderr.decode().splitlines()[-1]


def test_eight_ranks_and_the_cli_share_one_daemon(user, folder):
    ranks = [subprocess.Popen(python(PREPARE), env=environment(**user)) for _ in range(8)]
    assert [rank.wait() for rank in ranks] == [0] * 8
    assert daemon_stats(**user)["compiles"] == 1
    assert (folder / ".cache/kiln").stat().st_mode & 0o777 == 0o700


def test_the_daemon_holds_nothing_of_the_process_that_started_it(user, folder):
    script = f"""
        import glob, os
        held = os.open(os.environ["HOME"] + "/held", os.O_CREAT)
        os.set_inheritable(held, True)
        {PREPARE}
        assert not any(open(file).read() for file in glob.glob("/proc/self/task/*/children"))
        """
    run(python(script), **user)
    pid = listener(*sockets(folder))
    assert folder / "held" not in [fd.resolve() for fd in Path(f"/proc/{pid}/fd").iterdir()]
    assert os.getsid(pid) != os.getsid(0)


def test_it_keeps_neither_the_variables_nor_the_core_of_its_starter(user):
    private = {"KILN_REMOTE": "unix:///nonexistent", "NOTIFY_SOCKET": "/nonexistent", "TOKEN": "x"}
    cores = os.sched_getaffinity(0)
    script = f"""
        import os
        os.sched_setaffinity(0, [{min(cores)}])
        {PREPARE}
        assert os.sched_getaffinity(0) == {{{min(cores)}}}
        """
    run(python(script), **user, **private)
    pid = daemon_stats(**user)["pid"]
    variables = Path(f"/proc/{pid}/environ").read_text().split("\0")
    assert not private.keys() & {variable.partition("=")[0] for variable in variables}
    assert os.sched_getaffinity(pid) >= cores


def test_environments_share_a_daemon_unless_their_toolkits_differ(user, folder):
    pid = daemon_stats(**user)["pid"]
    assert daemon_stats(**user, PATH=f"{folder}:{os.environ['PATH']}")["pid"] == pid

    run([KILN, "get", "--shape", "1x256x512", "-o", os.devnull], **user)
    maps = "".join(
        Path(f"/proc/{child}/maps").read_text()
        for children in Path(f"/proc/{pid}/task").glob("*/children")
        for child in children.read_text().split()
    )
    (nvrtc,) = {Path(word) for word in maps.split() if "/libnvrtc.so" in word}
    (folder / "cuda/lib").mkdir(parents=True)
    for header in ["cuda_runtime.h", "cuda_fp16.h", "cub/cub.cuh", "crt/mma.h"]:
        (folder / "cuda/include" / header).parent.mkdir(parents=True, exist_ok=True)
        (folder / "cuda/include" / header).touch()
    for library in nvrtc.parent.glob("libnvrtc-builtins.so.*"):
        (folder / "cuda/lib" / library.name).symlink_to(library)
    (folder / "cuda/lib" / nvrtc.name).write_bytes(nvrtc.read_bytes() + b"another build")
    assert daemon_stats(**user, CUDA_HOME=folder / "cuda")["pid"] != pid
    assert kiln_json("stop", **user) == {"stopped": 2}
    assert not sockets(folder)
    assert kiln_json("stop", **user) == {"stopped": 0}


def test_another_build_gets_its_own_daemon_and_the_store_once_that_is_free(user, folder):
    run([KILN, "get", "--shape", "1x256x512", "-o", os.devnull], **user)
    for program in (KILN, KILND):
        shutil.copy(program, folder)
    stats = [folder / "kiln", "stats"]
    beside = subprocess.run(stats, env=environment(**user), capture_output=True, text=True)
    assert "state-2, because one of another build" in beside.stderr
    assert len(sockets(folder)) == 2

    run([KILN, "stop"], **user)
    assert '"entries": 1,' in run([*stats, "--json"], **user)


def test_a_client_outlives_the_clearing_of_the_cache(user):
    script = f"""
        import os, processes, shutil
        {PREPARE}
        log = open(os.path.expanduser("~/.cache/kiln/kilnd.log"))
        shutil.rmtree(os.path.expanduser("~/.cache/kiln"))
        kiln.prepare(256, 1024, max_m=1)
        processes.wait_until(lambda: "event=stopped" in log.read())
        kiln.prepare(256, 2048, max_m=1)
        assert processes.daemon_stats()["entries"] == 2
        """
    run(python(script), **user)


def test_it_exits_when_idle_and_comes_back_with_its_store(user):
    script = f"""
        import os, processes
        {PREPARE}
        path = kiln.Client().socket
        processes.wait_until(lambda: not os.path.exists(path))
        del os.environ["KILN_IDLE_EXIT"]
        kiln.prepare(256, 1024, max_m=1)
        compiles = processes.daemon_stats()["compiles"]
        kiln.prepare(256, 512, max_m=1, client=kiln.Client())
        assert processes.daemon_stats()["compiles"] == compiles
        """
    run(python(script), **user, KILN_IDLE_EXIT=1)


def test_a_killed_daemon_is_replaced(user, folder):
    run([KILN, "get", "--shape", "1x256x512", "-o", os.devnull], **user)
    (path,) = sockets(folder)
    os.kill(listener(path), signal.SIGKILL)
    wait_until(lambda: not is_listening(path))
    run(python(PREPARE), **user)


@pytest.mark.parametrize("home", [None, "/proc", "{}/" + "long" * 30])
def test_without_a_usable_home_it_lives_in_the_temporary_folder(user, folder, home):
    note = failure(PREPARE, **{**user, "HOME": home and home.format(folder)})
    moved = folder / f"tmp/kiln-{os.getuid()}"
    assert f"keeps its store in {moved}/state, because" in note
    assert is_listening(*moved.glob("*.sock"))


@pytest.mark.skipif(os.getuid() != 0, reason="only root can give a folder away")
def test_another_users_folder_is_not_trusted(user, folder):
    (folder / ".cache/kiln").mkdir(parents=True)
    os.chown(folder / ".cache/kiln", 12345, 12345)
    run(python(PREPARE), **user)
    assert not list((folder / ".cache/kiln").iterdir())


def test_nothing_starts_when_forbidden_or_when_a_socket_is_named(user, folder):
    named = folder / "named.sock"
    # Choosing the private daemon makes its folder. A call would go to the node's socket.
    run(python("import kiln; kiln.Client()"), **{**user, "KILN_NO_AUTOSTART": 1})
    assert str(named) in failure(PREPARE, **{**user, "KILN_SOCKET": named})
    by_argument = f"import kiln; kiln.prepare(256, 512, client=kiln.Client('{named}'))"
    assert str(named) in failure(by_argument, **user)
    assert [path.name for path in folder.rglob("*")] == ["tmp"]
    run(python("import kiln; kiln.Client()"), **user)
    assert (folder / ".cache/kiln").is_dir()


def test_a_daemon_that_cannot_start_gives_its_reason(user, folder):
    (folder / ".cache/kiln").mkdir(parents=True)
    (folder / ".cache/kiln/state").touch()
    message = failure(PREPARE, **user)
    assert "did not start" in message and "kiln/state" in message and "kilnd.log" in message
