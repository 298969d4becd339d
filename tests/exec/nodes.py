"""A node is a real kilnd, and a user of it who runs the real nvcc under `kiln exec`."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

BIN = Path(os.environ["KILN_BUILD"], "bin")
TOOLKIT = Path(os.getenv("CUDA_HOME", "/usr/local/cuda")).resolve()
WORKLOADS = Path(__file__).resolve().parents[2] / "bench/exec"
PATIENCE_SECONDS = int(os.getenv("KILN_TEST_PATIENCE", "240"))
SECRET = "the secret of one tenant"

# This stands in front of the real nvcc, so that a test can count compiles and hold them up.
WATCHED_NVCC = f"""#!/bin/sh
case "$*" in *.cu*)
  echo "$PPID" >>"$COMPILE_LOG"
  while [ -e "$HOLD" ]; do sleep 0.02; done
esac
{TOOLKIT}/bin/nvcc "$@" || exit
eval "$AFTER_COMPILE"
"""


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def wait_for_server(process, path):
    def is_up():
        assert process.poll() is None
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(str(path)) == 0

    wait_until(is_up)


def install_toolkit(home):
    (home / "bin").mkdir(parents=True)
    for entry in TOOLKIT.iterdir():
        if entry.name != "bin":
            (home / entry.name).symlink_to(entry)
    (home / "bin/nvcc").write_text(WATCHED_NVCC)
    (home / "bin/nvcc").chmod(0o755)
    return home


def finish(process, status=0):
    out, err = process.communicate(timeout=PATIENCE_SECONDS)
    assert process.returncode == status, out + err
    return subprocess.CompletedProcess(process.args, status, out, err)


class Node:
    def __init__(self, folder, flags, variables):
        self.folder = folder
        self.socket = folder / "kiln.sock"
        self.variables = {**variables, "KILN_SOCKET": self.socket}
        self.processes = []
        command = [BIN / "kilnd", "--socket", self.socket, "--state-dir", folder / "state"]
        # Workers cannot be confined where the kernel lacks Landlock.
        self.daemon = subprocess.Popen([*command, "--user-sources", "unconfined", *flags])
        wait_for_server(self.daemon, self.socket)

    def close(self):
        for process in (*self.processes, self.daemon):
            process.kill()
            process.wait()

    def start(self, *command, cwd=None, **variables):
        """A variable of None is unset."""
        merged = {**os.environ, **self.variables, **variables}
        if "PATH" not in variables:
            merged["PATH"] = f"{merged['CUDA_HOME']}/bin:{merged['PATH']}"
        process = subprocess.Popen(
            command,
            cwd=cwd or self.folder,
            env={name: str(value) for name, value in merged.items() if value is not None},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self.processes.append(process)
        return process

    def kiln(self, *words, status=0, **how):
        return finish(self.start(BIN / "kiln", *words, **how), status)

    def json(self, command, *words, **how):
        return json.loads(self.kiln(command, "--json", *words, **how).stdout)

    def stats(self):
        return self.json("stats")

    def start_exec(self, *command, **how):
        return self.start(BIN / "kiln", "exec", "--", *command, **how)

    def exec(self, *command, status=0, **how):
        return finish(self.start_exec(*command, **how), status)

    def start_workload(self, jit, cache, **how):
        return self.start_exec(sys.executable, WORKLOADS / "workloads.py", jit, cache, **how)

    def compiles(self):
        """How often the real nvcc has been started on a source, on any node of the test."""
        return len(self.variables["COMPILE_LOG"].read_text().split())


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def kernel(value="VALUE"):
    return f'extern "C" __global__ void fill(int* out) {{ *out = {value}; }}\n'
