"""The kernel families. Each function checks its operands, queues one kernel and returns."""

from typing import Literal, TypeAlias

from kiln import _native
from kiln._arrays import Array
from kiln._client import Client, options
from kiln._compile import custom_ops, is_tracing
from kiln._errors import InvalidArgumentError

GroupLayout: TypeAlias = Literal["index", "prefix-sum", "counts", "sizes", "offsets"]

# kiln_group_layout
_GROUP_LAYOUTS = {"index": 1, "prefix-sum": 2, "counts": 3, "sizes": 4, "offsets": 5}


def layout_code(layout: str) -> int:
    if layout not in _GROUP_LAYOUTS:
        names = ", ".join(map(repr, _GROUP_LAYOUTS))
        raise InvalidArgumentError(f"layout must be one of {names}, but is {layout!r}")
    return _GROUP_LAYOUTS[layout]


def fp8_gemm(
    a: Array,
    a_scales: Array,
    b: Array,
    b_scales: Array,
    d: Array,
    *,
    pdl: bool = False,
    constant_weights: bool = False,
    batch_invariant: bool = False,
    sm_count: int | None = None,
    stream: int | None = None,
    client: Client | None = None,
) -> None:
    """Computes `d = a @ b.T` in FP8 with block scales. Every family takes these keywords.

    Args:
        a: float8_e4m3fn [M, K].
        a_scales: float32 [M, ceil(K/128)], with any strides.
        b: float8_e4m3fn [N, K].
        b_scales: float32 [ceil(N/128), ceil(K/128)], with any strides.
        d: bfloat16 [M, N], contiguous in N.
        pdl: Start while the stream's previous kernel drains (programmatic dependent launch).
        constant_weights: Promise that no kernel still running writes `b` or its scales, so that
            under `pdl` they can be read early.
        batch_invariant: Make each row's result independent of M.
        sm_count: The multiprocessors to use. Default: all.
        stream: A CUDA stream's address. Default: torch's current stream for torch tensors.
        client: Default: the one that the process shares.
    """
    if is_tracing():
        custom_ops(client, stream).fp8_gemm(
            a, a_scales, b, b_scales, d, pdl, constant_weights, batch_invariant, sm_count
        )
        return
    launch = options(client, pdl, constant_weights, batch_invariant, sm_count, stream)
    _native.fp8_gemm(launch, a, a_scales, b, b_scales, d)


def bf16_gemm(
    a: Array,
    b: Array,
    d: Array,
    c: Array | None = None,
    *,
    pdl: bool = False,
    constant_weights: bool = False,
    batch_invariant: bool = False,
    sm_count: int | None = None,
    stream: int | None = None,
    client: Client | None = None,
) -> None:
    """Computes `d = a @ b.T + c`. The keywords are those of `fp8_gemm`.

    Args:
        a: bfloat16 [M, K], contiguous along either axis.
        b: bfloat16 [N, K], contiguous along either axis.
        d: bfloat16 or float32 [M, N], contiguous in N.
        c: Like `d`, and may be `d` itself.
    """
    if is_tracing():
        custom_ops(client, stream).bf16_gemm(
            a, b, d, c, pdl, constant_weights, batch_invariant, sm_count
        )
        return
    launch = options(client, pdl, constant_weights, batch_invariant, sm_count, stream)
    _native.bf16_gemm(launch, a, b, d, c)


def fp8_grouped_gemm(
    a: Array,
    a_scales: Array,
    b: Array,
    b_scales: Array,
    d: Array,
    groups: Array,
    layout: GroupLayout,
    expected_m: int = 0,
    *,
    pdl: bool = False,
    constant_weights: bool = False,
    batch_invariant: bool = False,
    sm_count: int | None = None,
    stream: int | None = None,
    client: Client | None = None,
) -> None:
    """Multiplies each group of rows by its own matrix of `b` [G, N, K], with no host sync.

    Operands and keywords are those of `fp8_gemm`, with a leading G on `b` and `b_scales`. Rows of
    `d` outside every group are left as they are. `layout` says what `groups` holds:

    - "index": int32 [M], each row's group, or -1 for padding. Groups start at multiples of 128.
    - "prefix-sum": int32 [G] end rows. A group starts at the previous end rounded up to 128.
    - "counts": int32 [G] valid rows. `a`, `a_scales` and `d` gain a leading G, and `expected_m`
      hints at the usual count.
    - "sizes": int64 [G] rows of each group, stacked with no padding.
    - "offsets": int32 [G] end rows, stacked with no padding.
    """
    if is_tracing():
        custom_ops(client, stream).fp8_grouped_gemm(
            a,
            a_scales,
            b,
            b_scales,
            d,
            groups,
            layout,
            expected_m,
            pdl,
            constant_weights,
            batch_invariant,
            sm_count,
        )
        return
    launch = options(client, pdl, constant_weights, batch_invariant, sm_count, stream)
    code = layout_code(layout)
    _native.fp8_grouped_gemm(launch, a, a_scales, b, b_scales, d, groups, code, expected_m)


def bf16_grouped_gemm(
    a: Array,
    b: Array,
    d: Array,
    groups: Array,
    layout: GroupLayout,
    expected_m: int = 0,
    *,
    pdl: bool = False,
    constant_weights: bool = False,
    batch_invariant: bool = False,
    sm_count: int | None = None,
    stream: int | None = None,
    client: Client | None = None,
) -> None:
    """`fp8_grouped_gemm` on bfloat16 operands, which have no scales."""
    if is_tracing():
        custom_ops(client, stream).bf16_grouped_gemm(
            a, b, d, groups, layout, expected_m, pdl, constant_weights, batch_invariant, sm_count
        )
        return
    launch = options(client, pdl, constant_weights, batch_invariant, sm_count, stream)
    _native.bf16_grouped_gemm(launch, a, b, d, groups, layout_code(layout), expected_m)


def hc_prenorm_gemm(
    a: Array,
    b: Array,
    d: Array,
    square_sums: Array,
    *,
    pdl: bool = False,
    constant_weights: bool = False,
    batch_invariant: bool = False,
    sm_count: int | None = None,
    stream: int | None = None,
    client: Client | None = None,
) -> None:
    """HyperConnection pre-norm: `d = a @ b.T` in TF32, and each row's sum of squares.

    With a leading S on both outputs, they hold S partial sums over K. A new S compiles nothing.
    The keywords are those of `fp8_gemm`.

    Args:
        a: bfloat16 [M, K].
        b: float32 [N, K].
        d: float32 [M, N] or [S, M, N].
        square_sums: float32 [M] or [S, M].
    """
    if is_tracing():
        custom_ops(client, stream).hc_prenorm_gemm(
            a, b, d, square_sums, pdl, constant_weights, batch_invariant, sm_count
        )
        return
    launch = options(client, pdl, constant_weights, batch_invariant, sm_count, stream)
    _native.hc_prenorm_gemm(launch, a, b, d, square_sums)
