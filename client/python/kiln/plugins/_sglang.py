"""SGLang's block-FP8 linear method and Triton experts, through its hook registry."""

from collections.abc import Callable
from typing import Any, TypeAlias

import torch
from sglang.srt.layers.moe.token_dispatcher.standard import StandardCombineInput
from sglang.srt.layers.moe.utils import get_moe_a2a_backend, get_moe_runner_backend
from sglang.srt.layers.quantization.fp8_utils import get_fp8_gemm_runner_backend
from sglang.srt.plugins.hook_registry import HookRegistry, HookType

from kiln.plugins._layers import (
    BLOCK,
    OTHER_BLOCKS,
    OTHER_RANKS,
    UNSUMMED,
    Experts,
    Linear,
    accepts,
    accepts_input,
)
from kiln.plugins._loading import announce, require, stepping_aside

Method: TypeAlias = Callable[..., Any]


def _require_blocks(method: Any) -> None:
    require(list(method.weight_block_size) == BLOCK and not method.use_mxfp8, OTHER_BLOCKS)


def _linear_of(method: Any, layer: Any) -> Linear:
    _require_blocks(method)
    backend = get_fp8_gemm_runner_backend()
    require(backend.is_auto(), f"the linear back end is set to {backend.value}")
    require(not method.use_marlin and not method.block_fp8_as_mxfp8, "they have another format")
    require(layer.orig_dtype == torch.bfloat16, "they are not bf16")
    # SGLang binds this to its linear function where that rounds the scales.
    bound = getattr(method.w8a8_block_fp8_linear, "keywords", {})
    n, k = layer.weight.shape
    return Linear(n, k, power_of_two_from=0 if bound.get("act_scale_ue8m0") else None)


def _make_linear(theirs: Method, method: Any, layer: Any, *args: Any, **kwargs: Any) -> None:
    theirs(method, layer, *args, **kwargs)
    if method.weight_block_size:
        with stepping_aside():
            _linear_of(method, layer).announce()


def _load_linear(theirs: Method, method: Any, layer: Any) -> None:
    theirs(method, layer)
    layer.kiln_linear = None
    if method.weight_block_size:
        with stepping_aside():
            ours = _linear_of(method, layer)
            ours.load(layer.weight, layer.weight_scale_inv)
            layer.kiln_linear = ours


def _apply_linear(theirs: Method, method: Any, layer: Any, x: Any, bias: Any = None) -> Any:
    ours = getattr(layer, "kiln_linear", None)
    if ours is None or not accepts_input(x):
        return theirs(method, layer, x, bias)
    return ours(x, layer.weight, layer.weight_scale_inv, bias)


def _experts_of(method: Any, layer: Any) -> Experts:
    _require_blocks(method)
    config, backend = method.moe_runner_config, get_moe_runner_backend()
    require(backend.is_auto(), f"the experts' back end is set to {backend.value}")
    require(get_moe_a2a_backend().is_none(), OTHER_RANKS)
    require(method.runner.runner_backend.is_triton(), "its experts replace only Triton's")
    require(config.params_dtype == torch.bfloat16, "they are not bf16")
    require(getattr(layer, "w13_weight_bias", None) is None, "its experts take no bias")
    require(config.activation == "silu" and config.is_gated, "its experts' activation is SwiGLU")
    limits = (config.gemm1_alpha, config.gemm1_clamp_limit, config.swiglu_limit)
    require(limits == (None, None, None), "its experts' SwiGLU has no limit")
    require(not config.apply_router_weight_on_input, "its experts weigh their results, not inputs")
    # The ids that reach this layer are its own already, with -1 for another rank's expert.
    experts, hidden, width = layer.w2_weight.shape
    return Experts(experts, hidden, width, config.top_k, all_experts=0, power_of_two_scales=False)


def _weights_of(layer: Any) -> tuple[torch.Tensor, ...]:
    return layer.w13_weight, layer.w13_weight_scale_inv, layer.w2_weight, layer.w2_weight_scale_inv


def _make_experts(theirs: Method, method: Any, layer: Any, *args: Any, **kwargs: Any) -> None:
    theirs(method, layer, *args, **kwargs)
    if method.weight_block_size:
        with stepping_aside():
            announce(_experts_of(method, layer).plan())


def _load_experts(theirs: Method, method: Any, layer: Any) -> None:
    theirs(method, layer)
    layer.kiln_experts = None
    if method.weight_block_size:
        with stepping_aside():
            ours = _experts_of(method, layer)
            ours.load(_weights_of(layer), expert_map=None)
            layer.kiln_experts = ours


def _apply_experts(theirs: Method, method: Any, layer: Any, dispatch_output: Any) -> Any:
    ours = getattr(layer, "kiln_experts", None)
    if ours is None or not accepts(not method.runner.config.no_combine, UNSUMMED):
        return theirs(method, layer, dispatch_output)
    x, routing = dispatch_output.hidden_states, dispatch_output.topk_output
    if not ours.takes(x, routing.topk_ids, layer.w2_weight):
        return theirs(method, layer, dispatch_output)
    config, routing_weights = method.runner.config, routing.topk_weights
    if config.routed_scaling_factor not in (None, 1.0):
        routing_weights = routing_weights * config.routed_scaling_factor
    out = x if config.inplace else x.new_empty(x.shape)
    return StandardCombineInput(ours(x, routing.topk_ids, routing_weights, _weights_of(layer), out))


def install() -> None:
    for method, hook in (
        ("Fp8LinearMethod.create_weights", _make_linear),
        ("Fp8LinearMethod.process_weights_after_loading", _load_linear),
        ("Fp8LinearMethod.apply", _apply_linear),
        ("Fp8MoEMethod.create_moe_runner", _make_experts),
        ("Fp8MoEMethod.process_weights_after_loading", _load_experts),
        ("Fp8MoEMethod.apply", _apply_experts),
    ):
        HookRegistry.register(f"sglang.srt.layers.quantization.fp8.{method}", hook, HookType.AROUND)
