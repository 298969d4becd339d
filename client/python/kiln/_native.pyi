from typing import NewType, TypeAlias

from kiln._arrays import Array

Handle = NewType("Handle", object)
# The client, KILN_LAUNCH_* flags, SM count (0: all), and stream (None: the arrays' current one).
Options: TypeAlias = tuple[Handle, int, int, int | None]

def version() -> str: ...
def create_client(settings: tuple[bytes, str | None, str | None, int, int, bytes], /) -> Handle: ...
def client_stats(client: Handle, /) -> tuple[int, int, int]: ...
def prepare(options: Options, problem: tuple[object, ...], max_m: int, device: int, /) -> None: ...
def announce(options: Options, problem: tuple[object, ...], max_m: int, device: int, /) -> None: ...
def open_op(
    client: Handle, name_and_parameters: tuple[str, str], /
) -> tuple[
    Handle, tuple[object, ...], list[tuple[str, str, int, int]], list[str], tuple[int, int]
]: ...
def launch_op(
    options: Options,
    op: Handle,
    operands: tuple[Array | None, ...],
    scalars: tuple[float, ...],
    expected_m: int,
    /,
) -> None: ...
def report_calls(client: Handle, counts: tuple[tuple[str, str | None, int], ...], /) -> None: ...
def client_socket(client: Handle, /) -> str: ...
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
def compile_module(
    options: Options,
    text_file_name_and_arch: tuple[str, str | None, str | None],
    headers: tuple[tuple[str, str], ...],
    kernels: tuple[str, ...],
    defines: tuple[str, ...],
    compiler_options: tuple[str, ...],
    libraries: tuple[str, ...],
    device: int,
    /,
) -> tuple[
    Handle, list[tuple[str, str, tuple[int, ...], int, int, int]], tuple[str, str, str, bytes]
]: ...
def launch_kernel(
    options: Options,
    module: Handle,
    index: int,
    shape: tuple[tuple[int, ...], tuple[int, ...], tuple[int, ...], int],
    arguments: tuple[bytes | Array, ...],
    device: int,
    /,
) -> None: ...
def encode_tensor_map(
    options: Options, tensor: Array, box: tuple[int, ...], swizzle_bytes: int, /
) -> bytes: ...
def open_session(
    tool: bytes, key: tuple[bytes, ...], look_only: bool, kilnd: bytes, /
) -> Handle: ...

# An offer; else True to ask again, or False to build.
def ask(session: Handle, /) -> bytes | bool: ...
def accept(session: Handle, /) -> None: ...
def finish(session: Handle, result: bytes, label: bytes, arch: bytes, /) -> None: ...
