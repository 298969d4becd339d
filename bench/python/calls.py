"""Calls a model's FP8 problems through whichever `deep_gemm` this process has."""

from collections.abc import Callable
from typing import Any

import deep_gemm
import torch

BLOCK = 128
MASKED_CAPACITY = 128


def _fp8(*shape: int) -> torch.Tensor:
    return torch.empty(shape, dtype=torch.float8_e4m3fn, device="cuda")


def _scales(*shape: int) -> torch.Tensor:
    return torch.empty(shape, device="cuda")


def caller(problem: dict[str, Any], max_m: int) -> Callable[[int], None]:
    """Launches a problem of `kiln prewarm --dry-run --json` for a batch of up to `max_m` tokens.

    The operands hold whatever was in memory: these benchmarks count compiles and time the host.
    """
    op, n, k, groups = (problem[field] for field in ("op", "n", "k", "groups"))
    rows = -(-max_m // BLOCK) * BLOCK
    of_b = () if op == "gemm" else (groups,)
    of_a = (groups, MASKED_CAPACITY) if op == "grouped-masked" else (rows,)
    b = _fp8(*of_b, n, k), _scales(*of_b, -(-n // BLOCK), -(-k // BLOCK))
    a, a_scales = _fp8(*of_a, k), _scales(*of_a, -(-k // BLOCK))
    d = torch.empty(*of_a, n, dtype=torch.bfloat16, device="cuda")
    zeros = torch.zeros(max(rows, groups), dtype=torch.int32, device="cuda")

    def dense(m: int) -> None:
        deep_gemm.fp8_gemm_nt((a[:m], a_scales[:m]), b, d[:m])

    def contiguous(m: int) -> None:
        m = -(-m // BLOCK) * BLOCK
        deep_gemm.m_grouped_fp8_gemm_nt_contiguous((a[:m], a_scales[:m]), b, d[:m], zeros[:m])

    def masked(m: int) -> None:
        expected = 1 + (m - 1) * MASKED_CAPACITY // max_m
        deep_gemm.m_grouped_fp8_gemm_nt_masked((a, a_scales), b, d, zeros[:groups], expected)

    return {"gemm": dense, "grouped-contiguous": contiguous, "grouped-masked": masked}[op]
