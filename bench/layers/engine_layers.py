"""The layers that vLLM runs without Kiln."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from cases import BLOCK
from layers import Experts

# FlashInfer's specialised kernel takes no more rows, and vLLM sends it few more.
FLASHINFER_ROWS = 24

Linear = Callable[[torch.Tensor, torch.Tensor, torch.Tensor], torch.Tensor]


def deep_gemm(x: torch.Tensor, weights: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
    from vllm.model_executor.layers.quantization.utils.fp8_utils import per_token_group_quant_fp8
    from vllm.utils.deep_gemm import fp8_gemm_nt

    quantised = per_token_group_quant_fp8(
        x, BLOCK, column_major_scales=True, tma_aligned_scales=True, use_ue8m0=False
    )
    out = x.new_empty(len(x), len(weights))
    fp8_gemm_nt(quantised, (weights, scales), out, is_deep_gemm_e8m0_used=False)
    return out


def deep_gemm_then_swiglu(
    x: torch.Tensor, weights: torch.Tensor, scales: torch.Tensor
) -> torch.Tensor:
    out = x.new_empty(len(x), len(weights) // 2)
    gate_up = deep_gemm(x, weights, scales)
    torch.ops._C.silu_and_mul(out, gate_up)
    return out


def flashinfer(backend: str, x: torch.Tensor, weights: torch.Tensor, scales: torch.Tensor) -> Any:
    from flashinfer.gemm import fp8_blockscale_gemm_sm90

    return fp8_blockscale_gemm_sm90(x, weights, weight_scale=scales, backend=backend)


def linear_layers(rows: int, gated: bool) -> dict[str, Linear]:
    if gated:
        return {"deep_gemm": deep_gemm_then_swiglu}
    layers: dict[str, Linear] = {"deep_gemm": deep_gemm}
    if rows <= FLASHINFER_ROWS:
        layers["flashinfer"] = functools.partial(flashinfer, "deepgemm")
        layers["specialised"] = functools.partial(flashinfer, "specialized")
    return layers


def triton_experts(
    experts: Experts, x: torch.Tensor, ids: torch.Tensor, weights: torch.Tensor
) -> Any:
    """vLLM reads its tuned file for these sizes and this card, if it has one."""
    from vllm.model_executor.layers.fused_moe.config import fp8_w8a8_moe_quant_config
    from vllm.model_executor.layers.fused_moe.fused_moe import fused_experts

    (gate_up, gate_up_scales), (down, down_scales) = experts.gate_up, experts.down
    config = fp8_w8a8_moe_quant_config(gate_up_scales, down_scales, block_shape=[BLOCK, BLOCK])
    return fused_experts(x, gate_up, down, weights, ids, quant_config=config)
