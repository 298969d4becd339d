"""Decides whether Kiln or the real DeepGEMM takes a call, and with which launch options."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeAlias, TypeVar, cast

import torch

import kiln
from deep_gemm import _real
from deep_gemm._settings import GROUP_ALIGNMENT, current
from kiln import InvalidArgumentError, UnsupportedError, _native
from kiln._client import options

_P = ParamSpec("_P")
_R = TypeVar("_R")
Recipe: TypeAlias = tuple[int, ...] | None

_prepared: set[tuple[object, ...]] = set()


def served(*aliases: str, launches: bool = True) -> Callable[[Callable[_P, _R]], Callable[_P, _R]]:
    """Hands the call, as it was made, to the real DeepGEMM if Kiln refuses it.

    Kiln refuses before it launches, so nothing has been written by then.
    """

    def decorate(function: Callable[_P, _R]) -> Callable[_P, _R]:
        names = (function.__name__, *aliases)

        @functools.wraps(function)
        def call(*args: _P.args, **kwargs: _P.kwargs) -> _R:
            try:
                return function(*args, **kwargs)
            except (InvalidArgumentError, UnsupportedError) as refusal:
                if _real.find() is None:
                    raise type(refusal)(
                        f"deep_gemm.{names[0]}: {refusal} (Kiln stands in for DeepGEMM, "
                        "which is not installed to take this call)"
                    ) from None
                reason = str(refusal)
            # Only SGLang's fork can compile without launching.
            if launches and current.compile_mode and _real.lookup("set_compile_mode") is None:
                return cast(_R, None)
            return cast(_R, _real.forward(names, reason, args, kwargs))

        return call

    return decorate


def launch_options() -> _native.Options:
    return options(
        None, current.pdl, False, False, current.sm_count, None, current.compile_mode == 1
    )


def prepare_sweep(b: torch.Tensor, d: torch.Tensor, **problem: Any) -> None:
    """A sweep over M follows, so fetch the whole plan in one call, compiled in parallel."""
    key = (b.shape, b.get_device(), d.dtype, current.sm_count, *problem.values())
    if key in _prepared:
        return
    *groups, n, k = b.shape
    kiln.prepare(
        n,
        k,
        groups=groups[0] if groups else 1,
        out_dtype="fp32" if d.dtype == torch.float32 else "bf16",
        sm_count=current.sm_count,
        device=b.get_device(),
        **problem,
    )
    _prepared.add(key)


def check_recipes(recipe: Recipe, recipe_a: Recipe, recipe_b: Recipe) -> None:
    for name, given, ours in (
        ("recipe", recipe, (1, 128, 128)),
        ("recipe_a", recipe_a, (1, 128)),
        ("recipe_b", recipe_b, (128, 128)),
    ):
        if given is not None and tuple(given) != ours:
            raise UnsupportedError(f"{name} must be {ours}, but is {given}")


def check_unknown(keywords: dict[str, Any]) -> None:
    """Refuses every keyword that Kiln does not know to leave the result alone."""
    for name, value in keywords.items():
        switched_off = name in ("enable_overlap", "signal") and (value is None or value is False)
        if name != "max_block_n" and not switched_off:
            raise UnsupportedError(f"Kiln does not implement the keyword {name}")


def contiguous_layout(use_psum_layout: bool, ensure_zero_padding: bool) -> kiln.GroupLayout:
    # Indices spell out where each group starts, so there any multiple of our alignment will do.
    alignment = current.group_alignment
    if alignment % GROUP_ALIGNMENT or (use_psum_layout and alignment != GROUP_ALIGNMENT):
        raise UnsupportedError(f"groups must be aligned to {GROUP_ALIGNMENT}, not {alignment}")
    if not use_psum_layout:
        return "index"
    # DeepGEMM honours this keyword only there.
    if ensure_zero_padding and torch.cuda.get_device_capability()[0] == 10:
        raise UnsupportedError("Kiln leaves padding rows alone: pass ensure_zero_padding=False")
    return "prefix-sum"
