"""Importing this registers `torch.ops.kiln.launch`, for any family, and an op for each short form.

Kiln's functions do so themselves under `torch.compile`. Import it to load an exported program.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch

from kiln import _layers, _native
from kiln._client import options
from kiln._gemm import layout_code
from kiln._op import find_or_open

_library: Any = torch.library.Library("kiln", "DEF")  # type: ignore[no-untyped-call]
_OPTIONS = "bool pdl, bool constant_weights, bool batch_invariant, int? sm_count"
_FP8_INPUTS = "Tensor a, Tensor a_scales, Tensor b, Tensor b_scales"
_GROUPS = "Tensor groups, str layout, SymInt expected_m"


def _define(name: str, operands: str, launch: Callable[..., None]) -> None:
    """`launch` takes the packed options, then the `operands` of the schema."""

    def run(*arguments: Any) -> None:
        launch(options(None, *arguments[-4:]), *arguments[:-4])

    # A major-ness is part of the problem, so the compiler must not choose other strides.
    strides = getattr(torch.Tag, "needs_exact_strides", torch.Tag.needs_fixed_stride_order)
    _library.define(f"{name}({operands}, {_OPTIONS}) -> ()", tags=(strides,))
    # For every device, so that a tensor on the CPU gets Kiln's own error.
    _library.impl(name, run, "CompositeExplicitAutograd")
    torch.library.register_fake(f"kiln::{name}", lambda *arguments: None, lib=_library)


def _grouped(launch: Callable[..., None]) -> Callable[..., None]:
    return lambda *arguments: launch(*arguments[:-2], layout_code(arguments[-2]), arguments[-1])


def _launch(
    launch: _native.Options,
    name: str,
    parameters: str,
    operands: list[torch.Tensor | None],
    outputs: list[torch.Tensor],
    output_places: list[int],
    scalars: list[float],
    expected_m: int,
) -> None:
    written = dict(zip(output_places, outputs, strict=True))
    arrays = tuple(written.get(place, operand) for place, operand in enumerate(operands))
    op = find_or_open(name, parameters)
    _native.launch_op(launch, op._handle, arrays, tuple(scalars), expected_m)


_define(
    "launch",
    "str name, str parameters, Tensor?[] operands, Tensor(d!)[] outputs, int[] output_places, "
    "float[] scalars, SymInt expected_m",
    _launch,
)
_define("fp8_gemm", f"{_FP8_INPUTS}, Tensor(d!) d", _native.fp8_gemm)
_define("bf16_gemm", "Tensor a, Tensor b, Tensor(d!) d, Tensor? c", _native.bf16_gemm)
_define(
    "fp8_grouped_gemm",
    f"{_FP8_INPUTS}, Tensor(d!) d, {_GROUPS}",
    _grouped(_native.fp8_grouped_gemm),
)
_define(
    "bf16_grouped_gemm",
    f"Tensor a, Tensor b, Tensor(d!) d, {_GROUPS}",
    _grouped(_native.bf16_grouped_gemm),
)
_define(
    "hc_prenorm_gemm",
    "Tensor a, Tensor b, Tensor(d!) d, Tensor(s!) square_sums",
    _native.hc_prenorm_gemm,
)
_define(
    "fp8_linear",
    "Tensor x, Tensor weights, Tensor weight_scales, Tensor? bias, Tensor(d!) out, "
    "Tensor(s!)? out_scales, Tensor(w!)? workspace, bool gated, int? power_of_two_from",
    functools.partial(_layers.launch_linear, None),
)
_define(
    "fp8_moe",
    "Tensor x, Tensor ids, Tensor routing_weights, Tensor gate_up, Tensor gate_up_scales, "
    "Tensor down, Tensor down_scales, Tensor(d!) out, Tensor? expert_map, Tensor(w!)? workspace, "
    "bool power_of_two_scales",
    functools.partial(_layers.launch_moe, None),
)
