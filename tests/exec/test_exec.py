"""`kiln exec` as a wrapper: what the command sees, and how it ends."""

import json
import signal
import sys
from pathlib import Path

import pytest
from nodes import BIN, SECRET, TOOLKIT, finish, kernel, write


def test_the_command_gets_its_words_and_gives_its_status(node):
    words = ["stats", "--json", "[a,b]", "", "--", "$HOME"]
    ended = node.exec("sh", "-c", 'printf "<%s>" "$@"; exit 7', "sh", *words, status=7)
    assert ended.stdout == "".join(f"<{word}>" for word in words)
    assert "0 from the cache, 0 compiled" in ended.stderr
    node.exec("sh", "-c", "kill -USR1 $$", status=-signal.SIGUSR1, PATH=None)
    assert "cannot run no-such-program" in node.exec("no-such-program", status=127).stderr


def test_signals_reach_the_command_and_it_does_not_outlive_a_kill(node):
    script = "trap 'exit 5' TERM; echo $$; while :; do sleep 0.02; done"
    running = node.start_exec("sh", "-c", script)
    running.stdout.readline()
    running.terminate()
    finish(running, 5)

    running = node.start_exec("sh", "-c", script)
    running.stdout.readline()
    running.kill()
    finish(running, -signal.SIGKILL)  # The pipes close only when the shell has gone too.


@pytest.mark.parametrize(
    ("words", "variables", "cause"),
    [
        ([], {}, "after two dashes"),
        (["ls", "-l"], {}, "after two dashes"),
        (["--print-env", "--", "true"], {}, "either"),
        (["--without", "nvcc,linker", "--", "true"], {}, "linker"),
        (["--", "true"], {"KILN_SCOPE": "short"}, "KILN_SCOPE must hold a secret of 16"),
        (["--", "true"], {"KILN_SCOPE_FILE": "/no/such"}, "cannot open /no/such"),
    ],
)
def test_bad_usage_is_named(node, words, variables, cause):
    assert cause in node.kiln("exec", *words, status=2, **variables).stderr


def test_printed_variables_are_those_of_a_run_and_can_be_applied_twice(node):
    printed = node.json("exec", "--print-env")
    assert set(printed) == {"CUDA_HOME", "PATH", "PYTHONPATH"}
    seen = node.exec(sys.executable, "-c", "import os, json; print(json.dumps({**os.environ}))")
    assert printed.items() <= json.loads(seen.stdout).items()
    assert node.json("exec", "--print-env", **printed) == printed
    assert set(node.json("exec", "--print-env", "--without", "nvcc,triton")) == {"PYTHONPATH"}

    odd = node.folder / "it's a folder"
    script = 'set -a; eval "$("$0" exec --print-env --folder "$1")"; command -v nvcc'
    assert finish(node.start("sh", "-c", script, BIN / "kiln", odd)).stdout.startswith(str(odd))


@pytest.mark.parametrize("part", ["deep-gemm", "layers", "nvcc", "triton"])
def test_a_part_that_was_on_already_is_left_off_when_asked(node, part):
    def seen(**variables):
        script = 'echo "$CUDA_HOME:$PATH:$PYTHONPATH"'
        ended = node.kiln("exec", "--without", part, "--", "sh", "-c", script, **variables)
        return set(ended.stdout.strip().split(":"))

    assert seen(**node.json("exec", "--print-env")) == seen()


def test_relative_paths_hold_when_the_command_changes_its_folder(node):
    write(node.folder, {"build/k.cu": kernel(1), "secret": SECRET})
    relative = {"KILN_SOCKET": node.socket.name, "KILN_SCOPE_FILE": "secret"}
    node.exec("sh", "-c", "cd build && nvcc -ptx k.cu", **relative)
    assert node.stats()["commands"] == 1


def test_a_socket_stays_relative_in_a_folder_too_deep_for_its_whole_path(node):
    deep = write(node.folder / ("d" * 120), {"k.cu": kernel(1)})
    ended = node.exec("nvcc", "-ptx", "k.cu", cwd=deep, KILN_SOCKET=f"../{node.socket.name}")
    assert "too long a path" in ended.stderr
    assert node.stats()["commands"] == 1


def test_a_tilde_that_no_shell_expanded_makes_no_folder(node):
    ended = node.kiln("exec", "--folder=~/shadow", "--", "true", status=2)
    assert "'~' is not expanded" in ended.stderr
    assert not (node.folder / "~").exists()


def test_the_shadow_is_the_toolkit_but_for_compiles(node):
    shadow = Path(node.json("exec", "--print-env")["CUDA_HOME"])
    assert (shadow / "include/cuda_runtime.h").samefile(TOOLKIT / "include/cuda_runtime.h")
    real = finish(node.start(TOOLKIT / "bin/nvcc", "--version"))
    assert finish(node.start(shadow / "bin/nvcc", "--version")).stdout == real.stdout


def test_python_finds_the_stand_in_with_no_kiln_of_its_own(node):
    script = "import deep_gemm; print(deep_gemm.__version__)"
    assert "+kiln" in node.exec(sys.executable, "-c", script, PYTHONPATH=None).stdout


def test_the_engines_see_the_plug_ins(node):
    script = "import importlib.metadata as m; print(*m.entry_points(name='kiln').groups)"
    groups = node.exec(sys.executable, "-c", script).stdout.split()
    assert set(groups) == {"vllm.general_plugins", "sglang.srt.plugins"}


def test_a_part_that_cannot_work_is_left_off_with_a_note(node):
    script = "echo $CUDA_HOME $TRITON_CACHE_MANAGER"
    ended = node.exec("sh", "-c", script, CUDA_HOME="/nowhere", TRITON_CACHE_MANAGER="own:Own")
    assert ended.stdout == "/nowhere own:Own\n"
    assert "nvcc is off: /nowhere has no bin/nvcc" in ended.stderr
    assert "triton is off: TRITON_CACHE_MANAGER names another" in ended.stderr


def test_disabled_it_changes_nothing(node):
    write(node.folder, {"k.cu": kernel(1)})
    assert node.exec("true", KILN_DISABLE=1).stderr == ""
    node.exec("env", "KILN_DISABLE=1", "nvcc", "-ptx", "k.cu")
    assert (node.compiles(), node.stats()["commands"]) == (1, 0)


def test_a_private_daemon_starts_under_it_and_sees_through_the_shadow(node):
    write(node.folder, {"k.cu": kernel(1)})
    private = {"KILN_SOCKET": None, "XDG_CACHE_HOME": node.folder, "CUDA_HOME": TOOLKIT}
    if Path("/run/kiln/kiln.sock").exists():
        pytest.skip("this machine has a service")
    try:
        ended = node.exec("sh", "-c", "nvcc -ptx k.cu && nvcc -ptx k.cu", **private)
        assert "1 from the cache, 1 compiled" in ended.stderr
        assert node.json("stats", **private)["command_hits"] == 1
        node.exec(BIN / "kiln", "get", "--shape", "8x128x128", "--compiler", "nvcc", **private)
    finally:
        node.kiln("stop", **private)
