"""Runs run_vllm.py in a process of its own, stock or under `kiln exec`."""

import contextlib
import json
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
    "CUDA_CACHE_PATH",
)
COMPILERS = ("cicc", "ptxas")
POLL_SECONDS = 0.05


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


def start_vllm(under: Sequence[str], caches: Path, *arguments: object) -> dict[str, Any]:
    """Returns what it measured. Its log goes beside `caches`, which holds all its cache folders."""
    caches.mkdir(parents=True, exist_ok=True)
    environment = os.environ | SETTINGS | {name: str(caches / name) for name in CACHE_VARIABLES}
    script = Path(__file__).with_name("run_vllm.py")
    command = [*under, sys.executable, str(script), *map(str, arguments)]
    log_path = caches.with_suffix(".log")
    began = time.time()
    with log_path.open("w") as log:
        engine = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
        compilers = compilers_seen(engine)
    printed = log_path.read_text()
    if engine.returncode != 0:
        raise SystemExit(f"{printed[-6000:]}\nvLLM exited with {engine.returncode}")
    line = next(line for line in printed.splitlines() if line.startswith('{"ready_at"'))
    result: dict[str, Any] = json.loads(line)
    if under == KILN and not result.get("kiln_layers"):
        raise SystemExit(f"{printed[-6000:]}\nKiln's plug-in took no layer")
    return result | {"ready_s": result["ready_at"] - began, "compilers": dict(compilers)}
