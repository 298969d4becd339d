"""Times a miss and a hit through Kiln, beside the plain compiler, ccache and sccache. No GPU.

    python bench/exec/hits_and_misses.py BUILD/bin [ROUNDS]

vLLM must be importable, for DeepGEMM's headers. The tools take turns, and each round has a new
kernel. A miss is the quickest of the rounds, and a hit the median of nine in each.
"""

import contextlib
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import workloads

HITS = 9
Times = defaultdict[tuple[str, str, str], list[float]]


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


@contextlib.contextmanager
def caches(programs: Path, work: Path) -> Iterator[dict[str, list[str]]]:
    """Each tool's way to start nvcc, with an empty cache."""
    os.environ.update(
        XDG_CACHE_HOME=str(work),
        KILN_SOCKET=f"{work}/kiln.sock",
        CCACHE_DIR=f"{work}/ccache",
        CCACHE_BASEDIR=str(work),
        CCACHE_NOHASHDIR="1",
        SCCACHE_DIR=f"{work}/sccache",
        SCCACHE_SERVER_UDS=f"{work}/sccache.sock",
    )
    printed = [f"{programs}/kiln", "exec", "--print-env", "--json", f"--folder={work}"]
    variables = json.loads(subprocess.check_output(printed))
    os.environ["TRITON_CACHE_MANAGER"] = "kiln.triton_cache:KilnCacheManager"
    sys.path += variables["PYTHONPATH"].split(":")
    tools = {"plain": [workloads.nvcc()], "Kiln": [f"{variables['CUDA_HOME']}/bin/nvcc"]}
    tools |= {
        name: [name, workloads.nvcc()] for name in ("ccache", "sccache") if shutil.which(name)
    }
    with contextlib.ExitStack() as cleanup:
        command = [f"{programs}/kilnd", f"--state-dir={work}/state", "--log-level=warning"]
        daemon = cleanup.enter_context(subprocess.Popen(command))
        cleanup.callback(daemon.terminate)
        if "sccache" in tools:
            subprocess.run(["sccache", "--start-server"], check=True, stdout=sys.stderr)
            cleanup.callback(subprocess.run, ["sccache", "--stop-server"], capture_output=True)
        while daemon.poll() is None and not (work / "kiln.sock").exists():
            time.sleep(0.02)
        yield tools


def as_object(arguments: list[str]) -> list[str]:
    """The same kernel, compiled as FlashInfer and SGLang would."""
    shared = [word.replace("--compiler-options", "-Xcompiler") for word in arguments[5:-2]]
    outputs = ["-MD", "-MF", "kernel.d", "-c", "kernel.cu", "-o", "kernel.o"]
    return [*outputs, "-gencode=arch=compute_90a,code=sm_90a", *shared, f"-I{arguments[-1]}"]


def time_nvcc(tools: dict[str, list[str]], work: Path, n: int, times: Times) -> None:
    first, second = work / f"first{n}", work / f"second{n}"
    commands = {}
    for folder in (first, second):
        folder.mkdir()
        commands[folder] = workloads.deep_gemm_arguments(folder, n)
    commands[second][-1] = shutil.copytree(commands[first][-1], f"{work}/moved{n}")
    time.sleep(2)  # ccache does not trust files that have only just been written.

    for case, shape in (("DeepGEMM's cubin", list), ("an object", as_object)):
        for tool, nvcc in tools.items():
            here, moved = (
                partial(subprocess.run, [*nvcc, *shape(commands[at])], cwd=at, check=True)
                for at in (first, second)
            )
            miss = seconds(here)
            times[case, tool, "miss"].append(miss)
            if tool != "plain":
                hits = times[case, tool, "again"]
                hits.append(seconds(here))
                if hits[-1] < miss / 4:
                    hits += [seconds(here) for _ in range(HITS - 1)]
                times[case, tool, "moved"].append(seconds(moved))


def time_triton(work: Path, rounds: int, times: Times) -> None:
    def in_empty_folder() -> float:
        os.environ["TRITON_CACHE_DIR"] = tempfile.mkdtemp(dir=work)
        return seconds(workloads.compile_triton_kernel)

    in_empty_folder()  # Triton takes a digest of itself once.
    for number in range(20 * rounds):  # It is short, so the machine's noise weighs more.
        os.environ["KILN_SCOPE"] = f"a new scope for round {number}"
        os.environ["KILN_DISABLE"] = "1"
        times["a Triton kernel", "plain", "miss"].append(in_empty_folder())
        del os.environ["KILN_DISABLE"]
        times["a Triton kernel", "Kiln", "miss"].append(in_empty_folder())
        times["a Triton kernel", "Kiln", "moved"] += [in_empty_folder() for _ in range(HITS)]


def print_table(times: Times) -> None:
    print("| Compile | Through | Miss | Again | From another path |\n|---|---|---|---|---|")
    for case, tool in dict.fromkeys(key[:2] for key in times):
        miss = min(times[case, tool, "miss"])
        extra = miss / min(times[case, "plain", "miss"]) - 1
        cells = [case, tool, f"{miss:.2f} s" + ("" if tool == "plain" else f" ({extra:+.1%})")]
        for kind in ("again", "moved"):
            samples = times.get((case, tool, kind))
            cells.append(f"{1000 * statistics.median(samples):,.0f} ms" if samples else "")
        print("|", " | ".join(cells), "|")


def main() -> None:
    rounds = int(sys.argv[2]) if len(sys.argv) > 2 else 3
    times: Times = defaultdict(list)
    with tempfile.TemporaryDirectory(prefix="kiln-", dir="/tmp") as name:
        work = Path(name)
        with caches(Path(sys.argv[1]).absolute(), work) as tools:
            for number in range(rounds):
                time_nvcc(tools, work, 4096 + 128 * number, times)
            time_triton(work, rounds, times)
    print_table(times)


if __name__ == "__main__":
    main()
