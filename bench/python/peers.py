"""What the benchmarks share: a daemon of their own, and environments for each contender."""

import contextlib
import json
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kiln import stand_in

# The fields of DeepSeek-V3's config.json that decide its shapes.
DEEPSEEK_V3 = {
    "hidden_size": 7168,
    "intermediate_size": 18432,
    "first_k_dense_replace": 3,
    "moe_intermediate_size": 2048,
    "n_routed_experts": 256,
    "n_shared_experts": 1,
    "num_experts_per_tok": 8,
    "num_attention_heads": 128,
    "q_lora_rank": 1536,
    "kv_lora_rank": 512,
    "qk_nope_head_dim": 128,
    "qk_rope_head_dim": 64,
    "v_head_dim": 128,
    "quantization_config": {"quant_method": "fp8", "weight_block_size": [128, 128]},
}


def with_stand_in() -> dict[str, str]:
    """This process's environment, but with `deep_gemm` resolving to Kiln as under an engine."""
    path = filter(None, (stand_in.path(), os.getenv("PYTHONPATH")))
    return {**os.environ, "PYTHONPATH": os.pathsep.join(path), "KILN_BATCH_INVARIANT": "0"}


@contextlib.contextmanager
def cold_daemon() -> Iterator[None]:
    """Runs a kilnd with an empty store, and points this process and its children at it."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        path = os.environ["KILN_SOCKET"] = f"{folder}/kiln.sock"
        command = ["kilnd", "--socket", path, "--state-dir", f"{folder}/state"]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as daemon:
            try:
                with socket.socket(socket.AF_UNIX) as probe:
                    while probe.connect_ex(path) != 0:
                        if daemon.poll() is not None:
                            raise RuntimeError(f"kilnd exited with {daemon.returncode}")
                        time.sleep(0.005)
                yield
            finally:
                daemon.terminate()


def kiln_json(*arguments: str) -> Any:
    return json.loads(subprocess.check_output(["kiln", *arguments, "--json"]))


def prewarm_deepseek_v3(*flags: str) -> Any:
    """`kiln prewarm --model` for one rank of eight."""
    with tempfile.TemporaryDirectory() as model:
        Path(model, "config.json").write_text(json.dumps(DEEPSEEK_V3))
        return kiln_json("prewarm", "--model", model, "--tp", "8", *flags)
