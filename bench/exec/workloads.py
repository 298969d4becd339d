"""One real compile by each JIT, with no GPU. It prints a digest of each output, as JSON.

python bench/exec/workloads.py JIT FOLDER    FOLDER takes the place of the JIT's own cache.
"""

import hashlib
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

Outputs = dict[str, bytes]

DEEP_GEMM_SOURCE = """\
#include <deep_gemm/impls/sm90_fp8_gemm_1d2d.cuh>

using namespace deep_gemm;

static void __instantiate_kernel() {
    auto ptr = reinterpret_cast<void*>(&sm90_fp8_gemm_1d2d_impl<cute::UMMA::Major::K, 0, %d, 7168,
        1, 128, 128, 128, 128, 128, 128, 5, 128, 256, 1, true, 132, GemmType::Normal,
        cutlass::bfloat16_t>);
};
"""


def nvcc() -> str:
    return f"{os.getenv('CUDA_HOME', '/usr/local/cuda')}/bin/nvcc"


def deep_gemm_arguments(folder: Path, n: int = 4096) -> list[str]:
    """Writes a kernel as DeepGEMM does. Its own code needs a GPU to get that far."""
    vllm = importlib.util.find_spec("vllm")
    assert vllm is not None and vllm.origin is not None, "DeepGEMM's headers are in vLLM's wheel"
    headers = Path(vllm.origin).parent / "third_party/deep_gemm/include"
    (folder / "kernel.cu").write_text(DEEP_GEMM_SOURCE % n)
    return [
        *(f"{folder}/kernel.cu", "--cubin", "--output-file", f"{folder}/kernel.cubin"),
        *("--gpu-architecture=sm_90a", "-O3", "--compiler-options=-O3", "-std=c++20"),
        *("--compiler-options=-fPIC", "--compiler-options=-fconcepts"),
        *("--expt-relaxed-constexpr", "--expt-extended-lambda"),
        *("--ptxas-options=--register-usage-level=10", "--ptxas-options=--warn-on-spills"),
        "--diag-suppress=39,161,174,177,186,940",
        "--compiler-options=-Wno-deprecated-declarations,-Wno-abi",
        *("--include-path", str(headers)),
    ]


def deep_gemm(folder: Path) -> Outputs:
    build = Path(tempfile.mkdtemp(dir=folder))
    subprocess.run([nvcc(), *deep_gemm_arguments(build)], check=True, stdout=sys.stderr)
    return {"cubin": (build / "kernel.cubin").read_bytes()}


def compile_triton_kernel(block: int = 128) -> Any:
    import triton
    from triton.backends.compiler import GPUTarget
    from triton_kernel import matmul

    signature = {"a": "*fp16", "b": "*fp16", "c": "*fp16", "k": "i32", "BLOCK": "constexpr"}
    source = triton.compiler.ASTSource(matmul, signature, {"BLOCK": block})
    return triton.compile(source, target=GPUTarget("cuda", 90, 32))


def triton(folder: Path) -> Outputs:
    os.environ["TRITON_CACHE_DIR"] = str(folder)
    files = compile_triton_kernel().metadata_group
    return {name: Path(path).read_bytes() for name, path in files.items()}


def tilelang(folder: Path) -> Outputs:
    os.environ["TILELANG_CACHE_DIR"] = str(folder)
    import tilelang
    from tilelang_kernel import matmul

    target = tilelang.tvm.target.Target({"kind": "cuda", "arch": "sm_90a"})
    with target:
        tilelang.lower(matmul, target=target, enable_device_compile=True)
    return {path.name: path.read_bytes() for path in folder.rglob("*.cubin")}


def flashinfer(folder: Path) -> Outputs:
    os.environ.update(FLASHINFER_WORKSPACE_BASE=str(folder), FLASHINFER_CUDA_ARCH_LIST="9.0a")
    from flashinfer.jit.sampling import gen_sampling_module

    module = gen_sampling_module()
    module.build()
    plan = subprocess.check_output(["ninja", "-n", "-C", module.build_dir], text=True)
    assert "no work to do" in plan, plan
    return {path.name: path.read_bytes() for path in folder.rglob("*.o")}


def sglang(folder: Path) -> Outputs:
    os.environ["SGLANG_JIT_CACHE_DIR"] = str(folder)
    import torch

    # The package's own __init__ imports the whole server, which its builder does not need.
    package = importlib.util.find_spec("sglang")
    assert package is not None
    sys.modules["sglang"] = importlib.util.module_from_spec(package)
    from sglang.kernels.ops.layernorm import norm

    with mock.patch.object(torch.cuda, "get_device_capability", return_value=(9, 0)):
        norm._jit_qknorm_module(128, torch.bfloat16)
    return {path.name: path.read_bytes() for path in folder.rglob("*.so")}


JITS: dict[str, Callable[[Path], Outputs]] = {
    jit.__name__: jit for jit in (deep_gemm, triton, tilelang, flashinfer, sglang)
}

if __name__ == "__main__":
    cache = Path(sys.argv[2]).absolute()
    cache.mkdir(parents=True, exist_ok=True)
    outputs = JITS[sys.argv[1]](cache)
    print(json.dumps({name: hashlib.sha256(data).hexdigest() for name, data in outputs.items()}))
