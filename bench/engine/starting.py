"""Runs run_vllm.py in a process of its own, stock or under `kiln exec`."""

import argparse
import contextlib
import json
import multiprocessing
import os
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import psutil

STOCK: tuple[str, ...] = ()
KILN = ("kiln", "exec", "--")
UNCOMPILED = "--no-torch-compile"

# One process that needs no network, and no JIT for sampling.
SETTINGS = {
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",
    "VLLM_USE_FLASHINFER_SAMPLER": "0",
    "VLLM_NO_USAGE_STATS": "1",
    "HF_HUB_OFFLINE": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "NCCL_SOCKET_IFNAME": "lo",
}
CACHE_VARIABLES = (
    "VLLM_CACHE_ROOT",
    "DG_JIT_CACHE_DIR",
    "TRITON_CACHE_DIR",
    "TORCHINDUCTOR_CACHE_DIR",
    "FLASHINFER_WORKSPACE_BASE",
    "TRTLLM_DG_CACHE_DIR",
    "CUDA_CACHE_PATH",
)
COMPILERS = ("cicc", "ptxas")
POLL_SECONDS = 0.05


def engine_parser(description: str) -> argparse.ArgumentParser:
    """Its `model` and `mode` are for run_vllm.py."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("model", help="a folder with a config.json")
    parser.add_argument(
        UNCOMPILED,
        dest="mode",
        action="store_const",
        const=[UNCOMPILED],
        default=[],
        help="keep only vLLM's CUDA graphs for decode",
    )
    return parser


def compilers_seen(engine: subprocess.Popen[bytes]) -> Counter[str]:
    """Waits for the engine, and counts the compilers among its descendants meanwhile."""
    seen = {}
    while engine.poll() is None:
        with contextlib.suppress(psutil.Error):
            for child in psutil.Process(engine.pid).children(recursive=True):
                words = child.cmdline()
                if child.name() in COMPILERS and words and "--version" not in words:
                    seen[child.pid] = child.name()
        time.sleep(POLL_SECONDS)
    return Counter(seen.values())


class Engine:
    """A running vLLM. Its log goes beside `caches`, which holds all its cache folders."""

    def __init__(self, under: Sequence[str], caches: Path, *arguments: object) -> None:
        caches.mkdir(parents=True, exist_ok=True)
        folders = {name: str(caches / name) for name in CACHE_VARIABLES}
        script = Path(__file__).with_name("run_vllm.py")
        self._under, self._began = under, time.time()
        self._log = caches.with_suffix(".kiln.log" if under else ".stock.log")
        self._requests, theirs = multiprocessing.Pipe()
        with theirs, self._log.open("w") as log:
            self._process = subprocess.Popen(
                [*under, sys.executable, str(script), *map(str, arguments)],
                env=os.environ | SETTINGS | folders,
                stdin=theirs.fileno(),
                stdout=log,
                stderr=log,
            )

    def milliseconds(self, timer: str) -> float:
        """Runs one of run_vllm.py's timers, as soon as the engine is ready."""
        self._requests.send(timer)
        return float(self._requests.recv())

    def finish(self) -> dict[str, Any]:
        """Returns what the engine measured, or exits with its log if it failed."""
        self._requests.close()
        compilers = compilers_seen(self._process)
        printed = self._log.read_text()
        if self._process.returncode != 0:
            raise SystemExit(f"{printed[-6000:]}\nvLLM exited with {self._process.returncode}")
        line = next(line for line in printed.splitlines() if line.startswith('{"ready_at"'))
        result: dict[str, Any] = json.loads(line)
        if self._under == KILN and not result.get("kiln_layers"):
            raise SystemExit(f"{printed[-6000:]}\nKiln's plug-in took no layer")
        return result | {"ready_s": result["ready_at"] - self._began, "compilers": dict(compilers)}


def start_vllm(under: Sequence[str], caches: Path, *arguments: object) -> dict[str, Any]:
    return Engine(under, caches, *arguments).finish()
