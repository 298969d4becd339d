"""The libraries that Kiln is timed against, each on the operands of a Case."""

from __future__ import annotations

import importlib
import importlib.util
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from cases import Case, round_up
from timing import Launch


@dataclass(frozen=True)
class Contender:
    launch: Launch
    result: Callable[[], torch.Tensor]  # The valid rows, after a launch.


def import_deep_gemm() -> Any:
    if importlib.util.find_spec("deep_gemm") is None:
        return None
    module = importlib.import_module("deep_gemm")
    module.set_pdl(True)
    return module


def deep_gemm(case: Case, library: Any) -> Contender | None:
    shape = case.shape
    if library is None or shape.grouping in ("sizes", "offsets"):
        return None

    def launch(copy: int) -> None:
        a: Any = case.a
        b: Any = case.b[copy]
        if shape.dtype == "fp8":
            a, b = (a, case.a_scales), (b, case.b_scales[copy])
        if shape.dtype == "tf32":
            library.tf32_hc_prenorm_gemm(a, b, case.d, case.square_sums, shape.splits or None)
        elif shape.grouping == "counts":
            masked = getattr(library, f"m_grouped_{shape.dtype}_gemm_nt_masked")
            masked(a, b, case.d, case.groups, shape.expected_m())
        elif shape.grouping:
            contiguous = getattr(library, f"m_grouped_{shape.dtype}_gemm_nt_contiguous")
            contiguous(a, b, case.d, case.groups)
        else:
            getattr(library, f"{shape.dtype}_gemm_nt")(a, b, case.d)

    return Contender(launch, case.result)


def cublaslt(case: Case) -> Contender | None:
    """Through PyTorch. Its block-scaled FP8 needs M, and B's k-blocks, in multiples of 4."""
    shape = case.shape
    if shape.grouping or shape.dtype == "tf32":
        return None
    if shape.dtype == "bf16":
        return Contender(lambda copy: torch.mm(case.a, case.b[copy].T, out=case.d), case.result)

    rows = torch.arange(round_up(shape.m, 4), device="cuda").clamp(max=shape.m - 1)
    a = case.a.view(torch.uint8)[rows].view(case.a.dtype)
    a_scales = case.a_scales[rows].T.contiguous().T
    padding = (0, -case.a_scales.shape[1] % 4)
    b_scales = [torch.nn.functional.pad(scales, padding).T for scales in case.b_scales]
    d = torch.empty(len(rows), shape.n, dtype=torch.bfloat16, device="cuda")
    kinds = torch.nn.functional.ScalingType

    def launch(copy: int) -> None:
        nonlocal d
        d = torch.nn.functional.scaled_mm(
            a,
            case.b[copy].T,
            a_scales,
            kinds.BlockWise1x128,
            b_scales[copy],
            kinds.BlockWise128x128,
        )

    return Contender(launch, lambda: d[: shape.m])


def grouped_mm(case: Case) -> Contender | None:
    """PyTorch's BF16 grouped GEMM, on the valid rows stacked beforehand."""
    if case.shape.dtype != "bf16" or not case.shape.grouping:
        return None
    a = torch.cat(case.valid_rows(case.a))
    ends = torch.tensor(case.shape.group_rows, device="cuda").cumsum(0).int()
    d = a

    def launch(copy: int) -> None:
        nonlocal d
        d = torch._grouped_mm(a, case.b[copy].mT, ends)

    return Contender(launch, lambda: d)
