"""DeepGEMM's GEMMs, under its names and keywords.

`compiled_dims` and `expected_m_for_psum_layout` only tune DeepGEMM's speed. `disable_ue8m0_cast`
only chooses how it packs scales, which Kiln reads as the float32 that they are.
"""

from typing import Any, TypeAlias

from torch import Tensor

from deep_gemm._dispatch import (
    Recipe,
    check_recipes,
    check_unknown,
    contiguous_layout,
    launch_options,
    prepare_sweep,
    served,
)
from deep_gemm._settings import current
from kiln import GroupLayout, InvalidArgumentError, UnsupportedError, _native
from kiln._gemm import layout_code

Scaled: TypeAlias = tuple[Tensor, Tensor]


def _grouped(
    a: tuple[Tensor, ...],
    b: tuple[Tensor, ...],
    d: Tensor,
    groups: Tensor | None,
    layout: GroupLayout,
    expected_m: int = 0,
) -> None:
    """`a` and `b` are each a BF16 tensor alone, or an FP8 one and its scales."""
    is_fp8 = len(a) == 2
    if current.compile_mode and b[0].dim() == 3:
        op = "grouped-masked" if layout == "counts" else "grouped-contiguous"
        prepare_sweep(b[0], d, op=op, dtype="fp8" if is_fp8 else "bf16", group_layout=layout)
    launch: Any = _native.fp8_grouped_gemm if is_fp8 else _native.bf16_grouped_gemm
    launch(launch_options(), *a, *b, d, groups, layout_code(layout), expected_m)


@served("fp8_fp4_gemm_nt")
def fp8_gemm_nt(
    a: Scaled,
    b: Scaled,
    d: Tensor,
    c: Tensor | None = None,
    recipe: Recipe = None,
    recipe_a: Recipe = None,
    recipe_b: Recipe = None,
    compiled_dims: str = "nk",
    disable_ue8m0_cast: bool = False,
    **unknown: Any,
) -> None:
    if unknown or recipe or recipe_a or recipe_b:
        check_unknown(unknown)
        check_recipes(recipe, recipe_a, recipe_b)
    if c is not None:
        raise UnsupportedError("Kiln's FP8 GEMM does not add c")
    if current.compile_mode:
        prepare_sweep(b[0], d, dtype="fp8")
    _native.fp8_gemm(launch_options(), a[0], a[1], b[0], b[1], d)


@served("m_grouped_fp8_fp4_gemm_nt_contiguous")
def m_grouped_fp8_gemm_nt_contiguous(
    a: Scaled,
    b: Scaled,
    d: Tensor,
    grouped_layout: Tensor | None = None,
    recipe: Recipe = None,
    recipe_a: Recipe = None,
    recipe_b: Recipe = None,
    compiled_dims: str = "nk",
    disable_ue8m0_cast: bool = False,
    use_psum_layout: bool = False,
    ensure_zero_padding: bool = True,
    expected_m_for_psum_layout: int | None = None,
    *,
    m_indices: Tensor | None = None,
    **unknown: Any,
) -> None:
    check_unknown(unknown)
    check_recipes(recipe, recipe_a, recipe_b)
    groups = m_indices if grouped_layout is None else grouped_layout
    _grouped(a, b, d, groups, contiguous_layout(use_psum_layout, ensure_zero_padding))


@served("fp8_m_grouped_gemm_nt_masked", "m_grouped_fp8_fp4_gemm_nt_masked")
def m_grouped_fp8_gemm_nt_masked(
    a: Scaled,
    b: Scaled,
    d: Tensor,
    masked_m: Tensor,
    expected_m: int,
    recipe: Recipe = None,
    recipe_a: Recipe = None,
    recipe_b: Recipe = None,
    compiled_dims: str = "nk",
    disable_ue8m0_cast: bool = False,
    **unknown: Any,
) -> None:
    check_unknown(unknown)
    check_recipes(recipe, recipe_a, recipe_b)
    _grouped(a, b, d, masked_m, "counts", expected_m)


def _bf16_gemm(layout: str) -> Any:
    def gemm(
        a: Tensor,
        b: Tensor,
        d: Tensor,
        c: Tensor | None = None,
        compiled_dims: str = "nk",
        **unknown: Any,
    ) -> None:
        check_unknown(unknown)
        a = a.t() if layout[0] == "t" else a
        b = b.t() if layout[1] == "n" else b
        if current.compile_mode:
            prepare_sweep(b, d, dtype="bf16", layout=layout, accumulate=c is not None)
        _native.bf16_gemm(launch_options(), a, b, d, c)

    gemm.__name__ = gemm.__qualname__ = f"bf16_gemm_{layout}"
    return served()(gemm)


bf16_gemm_nt, bf16_gemm_nn, bf16_gemm_tn, bf16_gemm_tt = map(_bf16_gemm, ("nt", "nn", "tn", "tt"))


@served()
def m_grouped_bf16_gemm_nt_contiguous(
    a: Tensor,
    b: Tensor,
    d: Tensor,
    grouped_layout: Tensor | None = None,
    compiled_dims: str = "nk",
    use_psum_layout: bool = False,
    ensure_zero_padding: bool = True,
    expected_m_for_psum_layout: int | None = None,
    *,
    m_indices: Tensor | None = None,
    **unknown: Any,
) -> None:
    check_unknown(unknown)
    groups = m_indices if grouped_layout is None else grouped_layout
    _grouped((a,), (b,), d, groups, contiguous_layout(use_psum_layout, ensure_zero_padding))


@served("bf16_m_grouped_gemm_nt_masked")
def m_grouped_bf16_gemm_nt_masked(
    a: Tensor,
    b: Tensor,
    d: Tensor,
    masked_m: Tensor,
    expected_m: int,
    compiled_dims: str = "nk",
    **unknown: Any,
) -> None:
    check_unknown(unknown)
    _grouped((a,), (b,), d, masked_m, "counts", expected_m)


@served()
def tf32_hc_prenorm_gemm(
    a: Tensor, b: Tensor, d: Tensor, sqr_sum: Tensor, num_splits: int | None = None, **unknown: Any
) -> None:
    check_unknown(unknown)
    if d.shape[:-2] != (() if num_splits is None else (num_splits,)):
        raise InvalidArgumentError(f"d's shape {d.shape} does not fit num_splits={num_splits}")
    if current.compile_mode:
        prepare_sweep(b, d, op="hc-prenorm")
    _native.hc_prenorm_gemm(launch_options(), a, b, d, sqr_sum)
