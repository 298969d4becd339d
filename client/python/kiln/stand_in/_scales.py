"""DeepGEMM's helpers for the layout of scales."""

from typing import Any

import torch

import kiln
from kiln._fp8 import BLOCK, ceil_div
from kiln.stand_in._keywords import check_unknown
from kiln.stand_in._launch import announce, check_gpu


def get_mn_major_tma_aligned_tensor(sf: torch.Tensor) -> torch.Tensor:
    check_gpu(sf)
    return kiln.align_scales(sf)


def transform_sf_into_required_layout(
    sf: torch.Tensor,
    mn: int,
    k: int,
    recipe: tuple[int, ...],
    num_groups: int | None = None,
    is_sfa: bool | None = None,
    disable_ue8m0_cast: bool = False,
    psum_layout: torch.Tensor | None = None,
    **unknown: Any,
) -> torch.Tensor:
    """Checks the scales, and aligns those of activations. Those of weights come back as they are.

    `recipe` is the block's (rows, columns), or (rows of A, rows of B, columns) with `is_sfa`.
    vLLM calls this for each weight as it loads, long before the first GEMM.
    """
    check_gpu(sf)
    check_unknown(unknown)
    block = (recipe[0 if is_sfa else 1], recipe[2]) if len(recipe) == 3 else tuple(recipe)
    if sf.dtype != torch.float32 or block not in ((1, BLOCK), (BLOCK, BLOCK)):
        raise kiln.UnsupportedError(
            f"scales must be float32 for blocks of 1 x 128 or 128 x 128, not {sf.dtype} for {block}"
        )
    groups = () if num_groups is None else (num_groups,)
    shape = (*groups, ceil_div(mn, block[0]), ceil_div(k, BLOCK))
    if sf.shape != shape:
        raise kiln.InvalidArgumentError(f"sf's shape must be {shape}, but is {tuple(sf.shape)}")
    if block[0] == 1:
        return kiln.align_scales(sf)
    if sf.is_cuda:
        announce(mn, k, num_groups or 1, sf.get_device())
    return sf
