"""Your own CUDA kernels, compiled and cached by the daemon."""

from __future__ import annotations

import struct
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from kiln import _native
from kiln._arrays import Array, current_device, torch_stream
from kiln._client import Client
from kiln._client import options as call_options
from kiln._errors import InvalidArgumentError

Extents: TypeAlias = int | Sequence[int]

_FLOAT_FORMATS = {4: "f", 8: "d"}
_LARGEST_EXTENT = 2**31 - 1


def _extents(name: str, given: Extents, least: int = 1) -> tuple[int, ...]:
    axes = tuple(given) if isinstance(given, Sequence) else (given,)
    if not 1 <= len(axes) <= 3 or not all(least <= axis <= _LARGEST_EXTENT for axis in axes):
        raise InvalidArgumentError(
            f"{name} must be 1 to 3 numbers from {least} to {_LARGEST_EXTENT}, but is {given}"
        )
    # To libkiln only a zero in the first place means "none".
    return (0, 0, 0) if 0 in axes else (*axes, 1, 1)[:3]


def _pack(index: int, value: Any, size: int) -> bytes | Array:
    """A parameter's bytes, or an array whose address the extension will take."""
    try:
        if isinstance(value, int):
            return value.to_bytes(size, sys.byteorder, signed=value < 0)
        if isinstance(value, float):
            return struct.pack(_FLOAT_FORMATS[size], value)
        if value is None:
            return struct.pack("P", 0)
        return value if hasattr(value, "__dlpack__") else bytes(memoryview(value))
    except (KeyError, OverflowError, TypeError):
        raise InvalidArgumentError(
            f"argument {index + 1} must be an array, a number or bytes that fit its parameter of "
            f"{size} bytes, but is {value!r:.80}"
        ) from None


class _Loaded(NamedTuple):
    module: _native.Handle
    client: Client | None
    index_in_module: int


@dataclass(frozen=True)
class Kernel:
    """One `__global__` function of a `Module`."""

    name: str
    """As `compile` was given it, else the lowered name."""
    lowered_name: str
    parameter_bytes: tuple[int, ...]
    registers: int
    spill_bytes: int
    static_shared_bytes: int
    _loaded: _Loaded = field(repr=False)

    def launch(
        self,
        *arguments: object,
        grid: Extents,
        block: Extents,
        cluster: Extents | None = None,
        shared_bytes: int = 0,
        pdl: bool = False,
        stream: int | None = None,
    ) -> None:
        """Queues the kernel on its arrays' GPU, or on the current one if it takes none.

        Args:
            arguments: An array of any dtype passes its address, and None a null pointer. An int or
                a float takes its parameter's size; a cubin does not say which of the two is wanted,
                so write `2.0` for a float. Anything else passes its bytes: a `tensor_map`, a
                ctypes structure, a NumPy scalar.
            grid: In blocks. An empty grid launches nothing.
            block: In threads.
            cluster: In blocks.
            shared_bytes: Of dynamic shared memory.
            pdl: Programmatic dependent launch. The kernel must itself wait for its predecessor.
            stream: A CUDA stream's address. Default: torch's current stream.
        """
        if len(arguments) != len(self.parameter_bytes):
            raise InvalidArgumentError(
                f"{self.name} takes {len(self.parameter_bytes)} arguments, not {len(arguments)}"
            )
        if not 0 <= shared_bytes <= _LARGEST_EXTENT:
            raise InvalidArgumentError(f"shared_bytes must be a size, but is {shared_bytes}")
        shape = (
            _extents("grid", grid, least=0),
            _extents("block", block),
            (0, 0, 0) if cluster is None else _extents("cluster", cluster),
            shared_bytes,
        )
        packed = tuple(map(_pack, range(len(arguments)), arguments, self.parameter_bytes))
        device = -1
        # No array says where to run, as when all memory is behind tensor maps.
        if all(isinstance(argument, bytes) for argument in packed):
            device = current_device()
            if stream is None and device >= 0:
                stream = torch_stream(device)
        module, client, index = self._loaded
        launch = call_options(client, pdl, stream=stream)
        _native.launch_kernel(launch, module, index, shape, packed, device)


@dataclass(frozen=True)
class Module:
    """A compiled source. Its code stays loaded, and graphs valid, until its client is closed."""

    kernels: tuple[Kernel, ...]
    log: str
    """The compiler's warnings."""
    compiler: str
    """The back end that built it, such as "nvrtc" or "nvcc"."""
    arch: str
    cubin: bytes = field(repr=False)

    def kernel(self, name: str | None = None) -> Kernel:
        """Finds a kernel by either of its names. With no name, the module's only one."""
        found = [k for k in self.kernels if name in (None, k.name, k.lowered_name)]
        if not found or (name is None and len(found) > 1):
            names = ", ".join(repr(kernel.name) for kernel in self.kernels)
            raise InvalidArgumentError(f"name must be one of {names}, but is {name!r}")
        return found[0]


def _strings(given: Sequence[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given)


def compile(
    source: str,
    *,
    kernels: Sequence[str] = (),
    headers: Mapping[str, str] | None = None,
    defines: Sequence[str] | Mapping[str, object] = (),
    options: Sequence[str] = (),
    libraries: Sequence[str] = (),
    file_name: str | None = None,
    arch: str | None = None,
    device: int | None = None,
    client: Client | None = None,
) -> Module:
    """Compiles CUDA C++ for a GPU, once per node, and loads it there.

    Args:
        source: The text.
        kernels: Names, such as "reduce<float, 256>". Default: every kernel that is no template.
        headers: Their text, by the name that an `#include` spells.
        defines: "NAME" and "NAME=VALUE" strings, or values by name.
        options: Such as "--use_fast_math".
        libraries: Header libraries that the daemon's operator has registered.
        file_name: For diagnostics.
        arch: A target such as "sm_100a", in place of `device`. Compiling then needs no GPU or
            driver, and the first launch loads the module.
        device: The GPU's index. Default: the current one.
        client: Default: the one that the process shares.

    Raises:
        CompileError: With the compiler's log.
    """
    if isinstance(defines, Mapping):
        defines = [f"{n}={int(v) if isinstance(v, bool) else v}" for n, v in defines.items()]
    if arch and device is not None:
        raise InvalidArgumentError("give arch or device, not both")
    if device is None:
        device = -1 if arch else current_device()
    module, described, about = _native.compile_module(
        call_options(client),
        (source, file_name, arch or None),
        tuple((headers or {}).items()),
        _strings(kernels),
        _strings(defines),
        _strings(options),
        _strings(libraries),
        device,
    )
    loaded = (Kernel(*info, _Loaded(module, client, i)) for i, info in enumerate(described))
    return Module(tuple(loaded), *about)


def tensor_map(tensor: Array, box: Sequence[int], swizzle_bytes: int = 0) -> bytes:
    """The argument for a `const __grid_constant__ CUtensorMap` parameter.

    It holds the tensor's address, but does not keep the tensor alive.

    Args:
        tensor: Contiguous in its last axis, and of a dtype that the built-in kernels take.
        box: The extent of one copy along each axis, in the tensor's order.
        swizzle_bytes: 0, 32, 64 or 128.
    """
    return _native.encode_tensor_map(call_options(None), tensor, tuple(box), swizzle_bytes)
