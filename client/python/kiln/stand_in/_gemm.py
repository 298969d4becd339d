"""DeepGEMM's GEMMs, under its names and keywords.

`compiled_dims` and `expected_m_for_psum_layout` only tune DeepGEMM's speed. `disable_ue8m0_cast`
only chooses how it packs scales, which Kiln reads as the float32 that they are.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

from torch import Tensor

from kiln import GroupLayout, InvalidArgumentError, UnsupportedError, _native
from kiln._client import ZERO_PADDING
from kiln._gemm import layout_code
from kiln.stand_in._keywords import Recipe, check_recipes, check_unknown
from kiln.stand_in._launch import launch
from kiln.stand_in._settings import GROUP_ALIGNMENT, current

Scaled: TypeAlias = tuple[Tensor, Tensor]
# A BF16 tensor alone, or an FP8 one and its scales.
Operand: TypeAlias = tuple[Tensor, ...]


def _grouped(
    a: Operand,
    b: Operand,
    d: Tensor,
    groups: Tensor | None,
    layout: GroupLayout,
    expected_m: int = 0,
    flags: int = 0,
) -> None:
    kernel = _native.fp8_grouped_gemm if len(a) == 2 else _native.bf16_grouped_gemm
    launch(kernel, b[0], *a, *b, d, groups, layout_code(layout), expected_m, flags=flags)


def _contiguous(
    a: Operand, b: Operand, d: Tensor, groups: Tensor | None, prefix_sums: bool, zeroes: bool
) -> None:
    # Indices spell out where each group starts, so there any multiple of our alignment will do.
    alignment = current.group_alignment
    if alignment % GROUP_ALIGNMENT or (prefix_sums and alignment != GROUP_ALIGNMENT):
        raise UnsupportedError(f"groups must be aligned to {GROUP_ALIGNMENT}, not {alignment}")
    # DeepGEMM writes the padding too, and only with prefix sums can a caller say that it need not.
    flags = ZERO_PADDING if zeroes or not prefix_sums else 0
    _grouped(a, b, d, groups, "prefix-sum" if prefix_sums else "index", flags=flags)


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
    launch(_native.fp8_gemm, b[0], a[0], a[1], b[0], b[1], d)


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
    _contiguous(a, b, d, groups, use_psum_layout, ensure_zero_padding)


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


def bf16_gemm_nt(
    a: Tensor,
    b: Tensor,
    d: Tensor,
    c: Tensor | None = None,
    compiled_dims: str = "nk",
    **unknown: Any,
) -> None:
    check_unknown(unknown)
    launch(_native.bf16_gemm, b, a, b, d, c)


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
    _contiguous((a,), (b,), d, groups, use_psum_layout, ensure_zero_padding)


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


def tf32_hc_prenorm_gemm(
    a: Tensor, b: Tensor, d: Tensor, sqr_sum: Tensor, num_splits: int | None = None, **unknown: Any
) -> None:
    check_unknown(unknown)
    if d.shape[:-2] != (() if num_splits is None else (num_splits,)):
        raise InvalidArgumentError(f"d's shape {d.shape} does not fit num_splits={num_splits}")
    launch(_native.hc_prenorm_gemm, b, a, b, d, sqr_sum)


def _transposed(operand: Tensor | Scaled) -> Tensor | Operand:
    return operand.mT if isinstance(operand, Tensor) else tuple(part.mT for part in operand)


def _in_layout(gemm_nt: Callable[..., None], layout: str) -> Callable[..., None]:
    """The same GEMM for A given as [K, M] ("t" first) or B given as [K, N] ("n" second)."""

    def gemm(a: Any, b: Any, *args: Any, **kwargs: Any) -> None:
        a = _transposed(a) if layout[0] == "t" else a
        b = _transposed(b) if layout[1] == "n" else b
        gemm_nt(a, b, *args, **kwargs)

    gemm.__name__ = gemm.__qualname__ = gemm_nt.__name__.replace("_nt", f"_{layout}")
    return gemm


GEMMS: tuple[Callable[..., None], ...] = (
    fp8_gemm_nt,
    bf16_gemm_nt,
    *(_in_layout(gemm, to) for gemm in (fp8_gemm_nt, bf16_gemm_nt) for to in ("nn", "tn", "tt")),
    m_grouped_fp8_gemm_nt_contiguous,
    m_grouped_bf16_gemm_nt_contiguous,
    _in_layout(m_grouped_fp8_gemm_nt_contiguous, "nn"),
    _in_layout(m_grouped_bf16_gemm_nt_contiguous, "nn"),
    m_grouped_fp8_gemm_nt_masked,
    m_grouped_bf16_gemm_nt_masked,
    tf32_hc_prenorm_gemm,
)
