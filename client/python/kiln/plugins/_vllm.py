"""vLLM's block-FP8 linear kernels, gated MLPs and Triton experts.

Their methods are wrapped, and no class is replaced: models choose their own fused paths by the
class of a layer's kernel, and would lose them.
"""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeAlias

import torch
from vllm import envs
from vllm.config import get_current_vllm_config
from vllm.model_executor.kernels.linear.fp8.block_base import Fp8BlockLinearKernel, FP8BlockParams
from vllm.model_executor.kernels.linear.fp8.cutlass import CutlassFp8BlockLinearKernel
from vllm.model_executor.kernels.linear.fp8.deep_gemm import DeepGemmFp8BlockLinearKernel
from vllm.model_executor.kernels.linear.fp8.flashinfer import (
    FlashInferFp8DeepGemmDynamicBlockLinearKernel,
)
from vllm.model_executor.layers.activation import SiluAndMul
from vllm.model_executor.layers.fused_moe.activation import MoEActivation
from vllm.model_executor.layers.fused_moe.experts.triton_moe import TritonExperts
from vllm.model_executor.layers.fused_moe.modular_kernel import FusedMoEKernel
from vllm.model_executor.layers.fused_moe.prepare_finalize.no_dp_ep import (
    MoEPrepareAndFinalizeNoDPEPModular,
)
from vllm.model_executor.layers.fusion.quant_activation import QuantizedActivation
from vllm.model_executor.layers.linear import MergedColumnParallelLinear, RowParallelLinear
from vllm.model_executor.layers.quantization.compressed_tensors.schemes import (
    CompressedTensorsW8A8Fp8,
)
from vllm.model_executor.layers.quantization.fp8 import Fp8LinearMethod, Fp8MoEMethod
from vllm.model_executor.layers.quantization.utils.quant_utils import kFp8Dynamic128Sym
from vllm.model_executor.models.deepseek_v2 import DeepseekV2MLP
from vllm.model_executor.models.llama import LlamaMLP
from vllm.model_executor.models.qwen3 import Qwen3MLP
from vllm.model_executor.utils import is_weights_pre_processed
from vllm.utils.deep_gemm import is_deep_gemm_e8m0_used

import kiln.torch_ops  # noqa: F401  (A graph from vLLM's cache uses these without tracing.)
from kiln.plugins._layers import (
    BLOCK,
    OTHER_BLOCKS,
    OTHER_RANKS,
    UNSUMMED,
    Experts,
    Gated,
    Linear,
    accepts,
    accepts_input,
)
from kiln.plugins._loading import announce, loaded, require, stepping_aside, warn_once

Method: TypeAlias = Callable[..., Any]

_PARAMETERS_OF_EXPERTS = list(inspect.signature(FusedMoEKernel.apply).parameters)[1:]
# Each of these is `down_proj(act_fn(gate_up_proj(x)))`, and nothing more.
_GATED_MLPS = (DeepseekV2MLP, LlamaMLP, Qwen3MLP)
# vLLM gives fewer rows than this to FlashInfer, if it has that.
_FIRST_ROWS_OF_DEEP_GEMM = 32

# An MLP finds its first layer here, since each kind of checkpoint keeps the kernel elsewhere.
_announced_by_shape: dict[tuple[int, int], Linear] = {}


class _Activations(QuantizedActivation):  # type: ignore[misc]
    """What `Gated` gave, on its way through the down projection's own `forward`."""


def _announce_linear(kernel: Any, ours: Linear) -> None:
    ours.announce()
    kernel.kiln_announced = _announced_by_shape[ours.n, ours.k] = ours


def _make_linear(theirs: Method, kernel: Any, config: Any) -> None:
    theirs(kernel, config)
    with stepping_aside():
        engine = get_current_vllm_config()
        backends = engine.kernel_config.linear_backend_per_quant or {}
        backend = backends.get("fp8_block_w8a8") or engine.kernel_config.linear_backend
        require(backend == "auto", f"the linear back end is set to {backend}")
        require(not engine.parallel_config.use_ubatching, "microbatches must share the GPU's SMs")
        require(list(kernel.weight_group_shape) == BLOCK, OTHER_BLOCKS)
        require(config.input_dtype == config.out_dtype == torch.bfloat16, "they are not bf16")
        n, k = config.weight_shape
        _announce_linear(kernel, Linear(n, k, 0 if kernel.quant_fp8.use_ue8m0 else None))


def _make_flashinfer_linear(theirs: Method, kernel: Any, config: Any) -> None:
    """It holds a DeepGEMM kernel, which has the weights. FlashInfer's own scales are plain."""
    theirs(kernel, config)
    ours = getattr(kernel.fallback, "kiln_announced", None)
    if ours is None or ours.power_of_two_from is None:
        return
    # A row's result would depend on its batch, so vLLM's deterministic mode avoids FlashInfer too.
    if ours.batch_invariant or envs.VLLM_BATCH_INVARIANT:
        return
    with stepping_aside():
        ours = dataclasses.replace(ours, power_of_two_from=_FIRST_ROWS_OF_DEEP_GEMM)
        _announce_linear(kernel.fallback, ours)


def _load_linear(theirs: Method, kernel: Any, layer: Any) -> None:
    theirs(kernel, layer)
    layer.kiln_linear = layer.kiln_gated = None
    # The weights of an einsum pass through here too, but are never applied.
    if not hasattr(kernel, "kiln_announced") or getattr(layer, "is_bmm", False):
        return
    with stepping_aside():
        weights = kernel._get_layer_params(layer)
        kernel.kiln_announced.load(weights.weight, weights.block_scale)
        layer.kiln_linear = kernel.kiln_announced
        # Otherwise vLLM would warm up DeepGEMM's kernels for this layer, at every M.
        layer.deep_gemm_warmup_provider = None
        if getattr(layer, "kiln_feeds_swiglu", False):
            gated = Gated(layer.kiln_linear)
            gated.load(weights.weight, weights.block_scale)
            layer.kiln_gated = gated


def _report_unseen_linear(theirs: Method, method: Any, layer: Any) -> None:
    theirs(method, layer)
    if not method.weight_block_size or hasattr(layer, "kiln_linear"):
        return
    if is_weights_pre_processed():
        warn_once("their weights came pre-processed")
    else:
        warn_once(f"vLLM gave them to {type(method.fp8_linear).__name__}")


def _apply_linear(
    theirs: Method, kernel: Any, layer: Any, x: Any, bias: Any = None, **more: Any
) -> Any:
    ours = getattr(layer, "kiln_linear", None)
    if ours is None or not (isinstance(x, _Activations) or accepts_input(x)):
        return theirs(kernel, layer, x, bias, **more)
    weights = kernel._get_layer_params(layer)
    if isinstance(x, _Activations):
        return ours(x.data, weights.weight, weights.block_scale, bias, x.scale)
    return ours(x, weights.weight, weights.block_scale, bias)


def _make_mlp(theirs: Method, mlp: Any, *args: Any, **kwargs: Any) -> None:
    theirs(mlp, *args, **kwargs)
    with stepping_aside():
        layer = mlp.gate_up_proj
        ours = _announced_by_shape.get((layer.output_size_per_partition, layer.input_size))
        if ours is not None and ours.n % (2 * BLOCK[0]) == 0 and layer.bias is None:
            Gated(ours).announce()
            layer.kiln_feeds_swiglu = True


def _is_whole(mlp: Any) -> bool:
    # LoRA's wrappers show their layers' attributes, but must see gate, up and BF16 activations.
    return (
        type(mlp.gate_up_proj) is MergedColumnParallelLinear
        and type(mlp.act_fn) is SiluAndMul
        and type(mlp.down_proj) is RowParallelLinear
        and getattr(mlp.gate_up_proj, "kiln_gated", None) is not None
        and getattr(mlp.down_proj, "kiln_linear", None) is not None
    )


def _apply_mlp(theirs: Method, mlp: Any, x: Any) -> Any:
    if not _is_whole(mlp) or not accepts_input(x) or x.ndim != 2:
        return theirs(mlp, x)
    weights = FP8BlockParams.from_layer(mlp.gate_up_proj)
    values, scales = mlp.gate_up_proj.kiln_gated(x, weights.weight, weights.block_scale)
    return mlp.down_proj(_Activations(values, scales, x.dtype, values.shape, kFp8Dynamic128Sym))[0]


def _experts_of(layer: Any) -> Experts:
    config = layer.moe_config
    require(config.moe_backend == "auto", f"the experts' back end is set to {config.moe_backend}")
    require(not config.is_lora_enabled, "its experts take no LoRA")
    require(not config.has_bias, "its experts take no bias")
    require(config.in_dtype == torch.bfloat16, "they are not bf16")
    require(layer.activation == MoEActivation.SILU, "its experts' activation is SwiGLU")
    require(not layer.apply_router_weight_on_input, "its experts weigh their results, not inputs")
    parallel = config.moe_parallel_config
    require(not parallel.use_all2all_kernels, OTHER_RANKS)
    experts, hidden, width = layer.w2_weight.shape
    all_experts = 0 if layer.expert_map is None else len(layer.expert_map)
    top_k = config.experts_per_token
    return Experts(experts, hidden, width, top_k, all_experts, is_deep_gemm_e8m0_used())


def _make_experts(theirs: Method, method: Any, layer: Any, *args: Any, **kwargs: Any) -> None:
    theirs(method, layer, *args, **kwargs)
    if method.moe_block_shape:
        with stepping_aside():
            require(list(method.moe_block_shape) == BLOCK, OTHER_BLOCKS)
            require(method.experts_cls is TritonExperts, "its experts replace only Triton's")
            announce(_experts_of(layer).plan())


def _load_experts(theirs: Method, triton: Any, layer: Any) -> None:
    theirs(triton, layer)
    is_block_fp8 = triton.quant_config.use_fp8_w8a8 and list(triton.block_shape or ()) == BLOCK
    if type(triton) is not TritonExperts or not is_block_fp8:
        return
    with stepping_aside():
        ours = _experts_of(layer)
        require(triton.activation_config.clamp_limit is None, "its experts' SwiGLU has no limit")
        weights = (layer.w13_weight, triton.w1_scale, layer.w2_weight, triton.w2_scale)
        ours.load(weights, layer.expert_map)
        triton.kiln_experts = ours


def _apply_experts(theirs: Method, kernel: Any, *args: Any, **kwargs: Any) -> Any:
    triton = kernel.fused_experts
    ours = getattr(triton, "kiln_experts", None)
    if ours is None:
        return theirs(kernel, *args, **kwargs)
    call = dict(zip(_PARAMETERS_OF_EXPERTS, args, strict=False), **kwargs)
    x, ids = call["hidden_states"], call["topk_ids"]
    is_local = type(kernel.prepare_finalize) is MoEPrepareAndFinalizeNoDPEPModular
    if not (
        accepts(is_local, OTHER_RANKS)
        and accepts(triton.post_gemm2_hook is None and not triton.defer_finalize, UNSUMMED)
        and ours.takes(x, ids, call["w2"])
    ):
        return theirs(kernel, *args, **kwargs)
    weights = (call["w1"], triton.w1_scale, call["w2"], triton.w2_scale)
    return ours(x, ids, call["topk_weights"], weights, x.new_empty(x.shape), call["expert_map"])


def _wrap(owner: type, name: str, hook: Method) -> None:
    theirs = getattr(owner, name)

    @functools.wraps(theirs)
    def call(*args: Any, **kwargs: Any) -> Any:
        return hook(theirs, *args, **kwargs)

    setattr(owner, name, call)


def install() -> None:
    # These key vLLM's compiled graphs, which must hold just the layers that this process has taken.
    envs.environment_variables["KILN_LOADED_LAYERS"] = lambda: str(sorted(map(str, loaded)))
    for kernel in (DeepGemmFp8BlockLinearKernel, CutlassFp8BlockLinearKernel):
        _wrap(kernel, "__init__", _make_linear)
        _wrap(kernel, "process_weights_after_loading", _load_linear)
    _wrap(FlashInferFp8DeepGemmDynamicBlockLinearKernel, "__init__", _make_flashinfer_linear)
    for method in (Fp8LinearMethod, CompressedTensorsW8A8Fp8):
        _wrap(method, "process_weights_after_loading", _report_unseen_linear)
    _wrap(Fp8BlockLinearKernel, "apply_weights", _apply_linear)
    for mlp in _GATED_MLPS:
        _wrap(mlp, "__init__", _make_mlp)
        _wrap(mlp, "forward", _apply_mlp)
    _wrap(Fp8MoEMethod, "create_weights", _make_experts)
    _wrap(TritonExperts, "process_weights_after_loading", _load_experts)
    _wrap(FusedMoEKernel, "apply", _apply_experts)
