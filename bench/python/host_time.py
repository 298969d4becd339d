"""Host microseconds of a warm FP8 GEMM call: Kiln, its stand-in, and DeepGEMM if installed.

    python bench/python/host_time.py

All run in one process and take turns. A batch is too short to fill the launch queue, so the host
never waits for the GPU. Each figure is the median of the batches.
"""

import os
import statistics
import sys
import time
from collections.abc import Callable

import peers
import torch

import kiln
from kiln import stand_in

M, N, K = 128, 4096, 7168
CALLS, BATCHES = 200, 31


def batch_microseconds(call: Callable[[], object]) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(CALLS):
        call()
    return (time.perf_counter() - start) / CALLS * 1e6


def compare(title: str, calls: dict[str, Callable[[], object]]) -> None:
    for call in calls.values():
        call()
    rounds = [[batch_microseconds(call) for call in calls.values()] for _ in range(BATCHES)]
    print(title)
    for name, times in zip(calls, zip(*rounds, strict=True), strict=True):
        print(f"  {name:<16} {statistics.median(times):6.2f} us")


def main() -> None:
    sys.path.insert(0, stand_in.path())
    os.environ["KILN_BATCH_INVARIANT"] = "0"  # As under an engine.
    import deep_gemm

    stands_alone = deep_gemm.__version__.endswith("+kiln")
    real_gemm = None if stands_alone else deep_gemm.fp8_gemm_nt.__wrapped__
    a, row_major = kiln.quantize_activations(torch.randn(M, K, device="cuda"))
    b, b_scales = kiln.quantize_weights(torch.randn(N, K, device="cuda"))
    d = torch.empty(M, N, dtype=torch.bfloat16, device="cuda")

    def contenders(scales: torch.Tensor) -> dict[str, Callable[[], object]]:
        calls: dict[str, Callable[[], object]] = {
            "kiln.fp8_gemm": lambda: kiln.fp8_gemm(a, scales, b, b_scales, d),
            "stand-in": lambda: deep_gemm.fp8_gemm_nt((a, scales), (b, b_scales), d),
            "an in-place add": lambda: d.add_(1),
        }
        if real_gemm is not None:
            calls["DeepGEMM"] = lambda: real_gemm((a, scales), (b, b_scales), d)
        return calls

    print(f"{torch.cuda.get_device_name()}, {M}x{N}x{K}")
    compare("column-major scales", contenders(kiln.align_scales(row_major)))
    compare("row-major scales", contenders(row_major))

    # As SGLang sweeps, in a process that has not loaded these kernels yet.
    weights = kiln.quantize_weights(torch.randn(2112, K, device="cuda"))
    kiln.prepare(2112, K, client=kiln.Client())
    x, x_scales = kiln.quantize_activations(torch.zeros(16384, K, device="cuda"))
    y = torch.empty(16384, 2112, dtype=torch.bfloat16, device="cuda")
    deep_gemm.set_compile_mode(1)
    start = time.perf_counter()
    for m in range(1, len(x) + 1):
        deep_gemm.fp8_gemm_nt((x[:m], x_scales[:m]), weights, y[:m])
    seconds = time.perf_counter() - start
    print(f"compile-only sweep of M = 1..{len(x)}, warm store: {seconds:.2f} s")


if __name__ == "__main__":
    with peers.cold_daemon():
        main()
