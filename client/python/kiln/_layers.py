"""Whole block-FP8 layers, from BF16 to BF16. Their options are `fp8_gemm`'s."""

from __future__ import annotations

import sys
from typing import Any

from kiln import _native
from kiln._arrays import Array
from kiln._client import Client, options
from kiln._compile import custom_ops, is_tracing
from kiln._errors import InvalidArgumentError
from kiln._op import find_or_open


def _shape(name: str, array: Any, rank: int) -> tuple[int, ...]:
    if array is None:
        raise InvalidArgumentError(f"{name} is missing")
    if not hasattr(array, "shape"):
        kind = type(array).__name__
        raise InvalidArgumentError(f"{name} must be an array with a shape, but its type is {kind}")
    if len(array.shape) != rank:
        raise InvalidArgumentError(f"{name} must have {rank} axes, but has {len(array.shape)}")
    return tuple(array.shape)


def _launch(
    client: Client | None,
    launch: _native.Options,
    problem: tuple[str, str],
    operands: list[Any],
    workspace: Array | None,
) -> None:
    op = find_or_open(*problem, client)
    if workspace is None:
        x, stream = operands[0], launch[3]
        rows, _ = _shape("x", x, 2)
        # The allocator would reuse the memory while another stream's launch still needs it.
        if stream is not None or not hasattr(x, "new_empty"):
            raise InvalidArgumentError("workspace is needed, except on torch's current stream")
        workspace = x.new_empty(op.workspace_bytes(rows), dtype=sys.modules["torch"].uint8)
    _native.launch_op(launch, op._handle, (*operands, workspace), (), 0)


def _if_given(array: Array | None) -> list[Array]:
    return [] if array is None else [array]


def _scales(power_of_two: bool) -> str:
    return "scales=power-of-two" if power_of_two else "scales=plain"


def linear_problem(
    n: int,
    k: int,
    power_of_two_scales: bool,
    bias: bool = False,
    gated: bool = False,
    fp8_out: bool = False,
) -> tuple[str, str]:
    return "linear", (
        f"n={n},k={k},bias={bias:d},gated={gated:d},"
        f"out_dtype={'fp8' if fp8_out else 'bf16'},{_scales(power_of_two_scales)}"
    )


def moe_problem(
    experts: int, hidden: int, width: int, top_k: int, all_experts: int, power_of_two_scales: bool
) -> tuple[str, str]:
    return "moe", (
        f"hidden={hidden},width={width},experts={experts},all_experts={all_experts},"
        f"top_k={top_k},{_scales(power_of_two_scales)}"
    )


def launch_linear(
    client: Client | None,
    launch: _native.Options,
    x: Array,
    weights: Array,
    weight_scales: Array,
    bias: Array | None,
    out: Array,
    out_scales: Array | None,
    workspace: Array | None,
    gated: bool,
    power_of_two_from: int | None,
) -> None:
    """Scales are plain if `x` has fewer rows than `power_of_two_from`, or if that is None."""
    rows, _ = _shape("x", x, 2)
    n, k = _shape("weights", weights, 2)
    power_of_two_scales = power_of_two_from is not None and rows >= power_of_two_from
    problem = linear_problem(
        n, k, power_of_two_scales, bias is not None, gated, out_scales is not None
    )
    operands = [x, weights, weight_scales, *_if_given(bias), out, *_if_given(out_scales)]
    _launch(client, launch, problem, operands, workspace)


def launch_or_trace_linear(
    arguments: tuple[Any, ...],
    pdl: bool,
    constant_weights: bool,
    batch_invariant: bool,
    sm_count: int | None = None,
    stream: int | None = None,
    client: Client | None = None,
) -> None:
    """One graph serves any number of rows, so the op takes the rule for scales, not its outcome."""
    settings = (pdl, constant_weights, batch_invariant, sm_count)
    if is_tracing():
        custom_ops(client, stream).fp8_linear(*arguments, *settings)
    else:
        launch_linear(client, options(client, *settings, stream), *arguments)


def launch_moe(client: Client | None, launch: _native.Options, *arguments: Any) -> None:
    *operands, workspace, power_of_two_scales = arguments
    _, ids, _, gate_up, _, down, _, _, expert_map = operands
    experts, hidden, width = _shape("down", down, 3)
    if (shape := _shape("gate_up", gate_up, 3)) != (experts, 2 * width, hidden):
        raise InvalidArgumentError(
            f"gate_up and down must be [E, 2 I, H] and [E, H, I], but are {list(shape)} and "
            f"{[experts, hidden, width]}"
        )
    all_experts = 0 if expert_map is None else _shape("expert_map", expert_map, 1)[0]
    if expert_map is not None and all_experts == 0:
        raise InvalidArgumentError("expert_map is empty")
    top_k = _shape("ids", ids, 2)[1]
    problem = moe_problem(experts, hidden, width, top_k, all_experts, power_of_two_scales)
    _launch(client, launch, problem, operands, workspace)


def fp8_linear(
    x: Array,
    weights: Array,
    weight_scales: Array,
    out: Array,
    *,
    bias: Array | None = None,
    gated: bool = False,
    out_scales: Array | None = None,
    power_of_two_scales: bool = False,
    workspace: Array | None = None,
    pdl: bool = False,
    constant_weights: bool = False,
    batch_invariant: bool = False,
    sm_count: int | None = None,
    stream: int | None = None,
    client: Client | None = None,
) -> None:
    """Quantises `x` in blocks of 1 x 128, and computes `out = x @ weights.T + bias`.

    Args:
        x: bfloat16 [M, K], where K is a multiple of 128.
        weights: float8_e4m3fn [N, K].
        weight_scales: float32 [ceil(N/128), K/128], with any strides.
        out: bfloat16 [M, N], or [M, N/2] if `gated`.
        bias: bfloat16 [N].
        gated: The weights are gate and then up, and `out` is `silu(gate) * up`.
        out_scales: float32 [M, N/256]. With it, a gated layer's `out` is float8_e4m3fn.
        power_of_two_scales: Round each scale up to a power of two.
        workspace: uint8, as long as `Op.workspace_bytes` says. Default: from torch's allocator.
    """
    operands = (x, weights, weight_scales, bias, out, out_scales, workspace)
    arguments = (*operands, gated, 0 if power_of_two_scales else None)
    launch_or_trace_linear(
        arguments, pdl, constant_weights, batch_invariant, sm_count, stream, client
    )


def fp8_moe(
    x: Array,
    ids: Array,
    routing_weights: Array,
    gate_up: Array,
    gate_up_scales: Array,
    down: Array,
    down_scales: Array,
    out: Array,
    *,
    expert_map: Array | None = None,
    power_of_two_scales: bool = False,
    workspace: Array | None = None,
    pdl: bool = False,
    constant_weights: bool = False,
    batch_invariant: bool = False,
    sm_count: int | None = None,
    stream: int | None = None,
    client: Client | None = None,
) -> None:
    """Sends each token through its experts' gated MLPs, and adds up their weighted results.

    Args:
        x: bfloat16 [M, H].
        ids: int32 [M, top_k]. An id that names no expert here, such as -1, adds nothing.
        routing_weights: float32 [M, top_k].
        gate_up: float8_e4m3fn [E, 2 I, H], each expert's gate and then its up.
        gate_up_scales: float32 [E, 2 I/128, H/128].
        down: float8_e4m3fn [E, H, I].
        down_scales: float32 [E, H/128, I/128].
        out: bfloat16 [M, H], which may be `x`.
        expert_map: int32, with the expert here for each id, or -1.
        power_of_two_scales: As for `fp8_linear`.
        workspace: As for `fp8_linear`.
    """
    weights = (gate_up, gate_up_scales, down, down_scales)
    arguments = (x, ids, routing_weights, *weights, out, expert_map, workspace, power_of_two_scales)
    settings = (pdl, constant_weights, batch_invariant, sm_count)
    if is_tracing():
        custom_ops(client, stream).fp8_moe(*arguments, *settings)
    else:
        launch_moe(client, options(client, *settings, stream), *arguments)
