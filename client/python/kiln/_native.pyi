from typing import NewType, TypeAlias

from kiln._arrays import Array

Handle = NewType("Handle", object)
# The client, KILN_LAUNCH_* flags, SM count (0: all), and stream (None: the arrays' current one).
Options: TypeAlias = tuple[Handle, int, int, int | None]

def version() -> str: ...
def create_client(settings: tuple[str | None, str | None, str | None, int, int], /) -> Handle: ...
def destroy_when_unused(client: Handle, /) -> None: ...
def fp8_gemm(
    options: Options, a: Array, a_scales: Array, b: Array, b_scales: Array, d: Array, /
) -> None: ...
def bf16_gemm(options: Options, a: Array, b: Array, d: Array, c: Array | None, /) -> None: ...
def fp8_grouped_gemm(
    options: Options,
    a: Array,
    a_scales: Array,
    b: Array,
    b_scales: Array,
    d: Array,
    groups: Array,
    layout: int,
    expected_m: int,
    /,
) -> None: ...
def bf16_grouped_gemm(
    options: Options, a: Array, b: Array, d: Array, groups: Array, layout: int, expected_m: int, /
) -> None: ...
def hc_prenorm_gemm(
    options: Options, a: Array, b: Array, d: Array, square_sums: Array, /
) -> None: ...
