"""Seconds from a process's start until every FP8 shape of DeepSeek-V3 at TP8 is ready.

    python bench/python/start_to_ready.py [kiln] [deepgemm] [--shapes FILE] [--limit SECONDS]

Each contender runs the same script, which does what SGLang does: it sweeps M for each problem, in
compile-only mode if there is one. DeepGEMM has none and launches, so the sweep visits every M up to
128 and then every 64th to 16,384. The first run has an empty cache; the second reuses it. A shapes
file of FP8 problems replaces the model, whose sweep takes DeepGEMM many minutes.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time

import peers

SWEEP = (*range(1, 128), *range(128, 16384 + 1, 64))


def become_ready(problems: str) -> None:
    import calls
    import deep_gemm
    import torch

    torch.zeros(1, device="cuda")
    print("imported", time.time(), flush=True)
    if hasattr(deep_gemm, "set_compile_mode"):
        deep_gemm.set_compile_mode(1)
    for problem in json.loads(problems):
        first = max(problem["first_m"], 1)
        sweep = [first, *(m for m in SWEEP if first < m <= problem["last_m"])]
        call = calls.caller(problem, sweep[-1])
        for m in sweep:
            call(m)
        torch.cuda.synchronize()
        print("ready", time.time(), flush=True)


def measure(title: str, environment: dict[str, str], flags: argparse.Namespace) -> bool:
    """Whether the run finished within the limit."""
    command = [sys.executable, __file__, "--child", flags.problems]
    start = time.time()
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as child:
        try:
            child.wait(flags.limit)
        except subprocess.TimeoutExpired:
            os.killpg(child.pid, signal.SIGKILL)
        lines = child.communicate()[0].splitlines()
    times = [float(x.split()[1]) - start for x in lines if x.startswith(("imported ", "ready "))]
    if child.returncode != 0:
        done = f"{max(len(times) - 1, 0)} of {len(json.loads(flags.problems))} problems ready"
        print(f"{title:<16} ended with {child.returncode} at {time.time() - start:.1f} s, {done}")
        return False
    print(f"{title:<16} {times[-1]:7.2f} s, of which {times[0]:.2f} s to import and open the GPU")
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("contenders", nargs="*", default=["kiln", "deepgemm"])
    parser.add_argument("--shapes", help="such as examples/headline.csv")
    parser.add_argument("--limit", type=float, help="give up on a run after this many seconds")
    parser.add_argument("--child", help=argparse.SUPPRESS)
    flags = parser.parse_args()
    if flags.child:
        become_ready(flags.child)
        return

    with peers.cold_daemon(), tempfile.TemporaryDirectory() as cache:
        if flags.shapes:
            listing = peers.kiln_json("prewarm", flags.shapes, "--dry-run")
        else:
            listing = peers.prewarm_deepseek_v3("--dry-run")
        flags.problems = json.dumps(listing["problems"])
        environments = {
            "kiln": peers.with_stand_in(),
            "deepgemm": {**os.environ, "DG_JIT_CACHE_DIR": cache},
        }
        for name in flags.contenders:
            if measure(f"{name}, cold", environments[name], flags):
                measure(f"{name}, warm", environments[name], flags)


if __name__ == "__main__":
    main()
