"""Compares DeepGEMM's own kernels as nvcc compiles them and as NVRTC does: results, then speed.

DeepGEMM keeps one kernel for a shape, so each compiler has a process of its own. They take turns.
"""

import argparse
import contextlib
import functools
import hashlib
import multiprocessing
import os
import statistics
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

sys.path += [str(Path(__file__).parents[1] / name) for name in ("gemm", "python")]

import peers
import rivals
import torch
from cases import Case, Shape
from suites import SUITES
from timing import Replay, launches_per_graph, race, weight_copies


@functools.lru_cache(maxsize=1)
def prepare(shape: Shape) -> tuple[str, Replay, Case]:
    """The graph reads the case's memory, so the two are kept together."""
    torch.manual_seed(0)
    case = Case(shape, weight_copies(shape), guarded=False)
    contender = rivals.deep_gemm(case, rivals.import_deep_gemm())
    if contender is None:
        raise ValueError(f"DeepGEMM is not installed, or has no kernel for {shape}")
    contender.launch(0)
    digest = hashlib.sha256(contender.result().view(torch.uint8).cpu().numpy().data).hexdigest()
    return digest, Replay(contender.launch, launches_per_graph(shape), len(case.b)), case


def digest_of_result(shape: Shape) -> str:
    return prepare(shape)[0]


def microseconds(shape: Shape) -> float:
    return prepare(shape)[1].microseconds()


class Remote:
    def __init__(self, process: ProcessPoolExecutor, shape: Shape) -> None:
        self._process, self._shape = process, shape
        self.digest = process.submit(digest_of_result, shape)

    def microseconds(self) -> float:
        return self._process.submit(microseconds, self._shape).result()


def enter(with_nvrtc: bool, cache: Path) -> None:
    if with_nvrtc:
        flags = ("--print-env", "--without=deep-gemm", "--deep-gemm-nvrtc")
        os.environ.update(peers.kiln_json("exec", *flags))
    os.environ["DG_JIT_CACHE_DIR"] = str(cache)


def served_by_daemon() -> int:
    stats = peers.kiln_json("stats")
    return int(stats["compiles"] + stats["hits"])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    default = [suite for suite in SUITES if "stacked" not in suite]
    parser.add_argument("suites", nargs="*", default=default, help=", ".join(default))
    parser.add_argument("--nvcc-cache", type=Path, help="a warm DG_JIT_CACHE_DIR, to start sooner")
    arguments = parser.parse_args()

    speeds, unequal, served_before = [], 0, served_by_daemon()
    with contextlib.ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        caches = {"nvcc": arguments.nvcc_cache or scratch / "nvcc", "nvrtc": scratch / "nvrtc"}
        spawn = multiprocessing.get_context("spawn")
        processes = {
            name: stack.enter_context(
                ProcessPoolExecutor(1, spawn, enter, (name == "nvrtc", cache))
            )
            for name, cache in caches.items()
        }
        for shape in (shape for suite in arguments.suites for shape in SUITES[suite]):
            remotes = {name: Remote(process, shape) for name, process in processes.items()}
            is_equal = len({remote.digest.result() for remote in remotes.values()}) == 1
            times = race(remotes)
            unequal += not is_equal
            speeds.append(times["nvcc"] / times["nvrtc"])
            cells = "  ".join(f"{name} {time:.2f} us" for name, time in times.items())
            sizes = f"{shape.dtype} {shape.grouping} {shape.m}x{shape.n}x{shape.k}"
            print(f"{sizes:32} {cells}  {speeds[-1]:.3f}x  {'equal' if is_equal else 'UNEQUAL'}")
        kernels = len(list(caches["nvrtc"].rglob("*.cubin")))
        if (by_nvrtc := served_by_daemon() - served_before) < kernels:
            raise SystemExit(f"NVRTC compiled {by_nvrtc} of {kernels} kernels, and nvcc the rest")
    mean = statistics.geometric_mean(speeds)
    print(f"NVRTC's speed over nvcc's: {mean:.3f}x, from {min(speeds):.3f} to {max(speeds):.3f}")
    print(f"{unequal} of {len(speeds)} results differ")
    return 1 if unequal else 0


if __name__ == "__main__":
    sys.exit(main())
