"""Starts an installed vLLM on a model's config, stock and with Kiln, and prints what each took.

Each starts twice: cold, with every cache folder and Kiln's store empty, then warm. The model's
folder needs only its config.json. With --check, a last start compares every GEMM that Kiln serves
with the real DeepGEMM's, and the exit status is 1 if any differs.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).parents[1] / "python"))

import peers

from kiln import stand_in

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
    "FLASHINFER_WORKSPACE_BASE",
    "CUDA_CACHE_PATH",
)


def start_vllm(arguments: list[str], caches: Path, with_kiln: bool) -> dict[str, Any]:
    """The result of run_vllm.py. Its log goes beside the caches."""
    environment = os.environ | SETTINGS | {name: str(caches / name) for name in CACHE_VARIABLES}
    if with_kiln:
        environment["PYTHONPATH"] = os.pathsep.join([stand_in.path(), os.getenv("PYTHONPATH", "")])
    caches.mkdir(parents=True, exist_ok=True)
    command = [sys.executable, str(Path(__file__).with_name("run_vllm.py")), *arguments]
    began = time.time()
    run = subprocess.run(
        command, env=environment, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    with (caches / "vllm.log").open("a") as log:
        log.write(run.stdout)
    if run.returncode != 0:
        raise SystemExit(f"{run.stdout[-6000:]}\nvLLM exited with {run.returncode}")
    line = next(line for line in run.stdout.splitlines() if line.startswith('{"first_answer"'))
    result: dict[str, Any] = json.loads(line)
    result["ready_s"] = result.pop("ready_at") - began
    return result


def report(name: str, cold: dict[str, Any], warm: dict[str, Any]) -> None:
    steps = ", ".join(f"{ms:.2f} ms at batch {batch}" for batch, ms in warm["decode_ms"].items())
    print(name)
    print(f"  first answer  {cold['ready_s']:.0f} s cold, {warm['ready_s']:.0f} s warm")
    print(f"  decode step   {steps}")
    print(f"  prefill       {warm['prefill_s']:.3f} s", flush=True)
    if "served" in cold:
        print(f"  Kiln's waits  {cold['waited_s']:.2f} s cold, {warm['waited_s']:.2f} s warm")
        print(f"  served        {warm['served']}")
        print(f"  forwarded     {warm['forwarded']}", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a folder with a config.json")
    parser.add_argument("--moe-backend", default="auto", help="as vLLM takes it")
    parser.add_argument("--check", action="store_true")
    parser.add_argument("--keep", type=Path, help="a new folder to leave the caches and logs in")
    args = parser.parse_args()
    if args.keep and args.keep.exists():
        parser.error(f"{args.keep} exists, so the first start would not be cold")

    with tempfile.TemporaryDirectory() as scratch, peers.cold_daemon():

        def start(task: str, caches: str, with_kiln: bool) -> dict[str, Any]:
            arguments = [args.model, task, "--moe-backend", args.moe_backend]
            return start_vllm(arguments, Path(args.keep or scratch, caches), with_kiln)

        for name, with_kiln in (("kiln", True), ("stock", False)):
            report(name, start("start", name, with_kiln), start("time", name, with_kiln))
        if not args.check:
            return 0
        # DeepGEMM has compiled its kernels into the stock run's caches.
        checked = start("check", "stock", with_kiln=True)
    print(f"check: {checked['check']}, forwarded {checked['forwarded']}")
    # A forwarded call compares DeepGEMM with itself, and helpers are served even with no daemon.
    served_a_gemm = any("gemm" in name for name in checked["served"])
    return 0 if served_a_gemm and not checked["check"]["differing"] else 1


if __name__ == "__main__":
    sys.exit(main())
