"""How the extension reads arrays that lack DLPack's C exchange table. Never imports torch."""

import sys
from typing import Any, Protocol

from kiln._errors import InvalidArgumentError

# DLPack's numbers.
_CPU, _CUDA, _CUDA_MANAGED = 1, 2, 13
_LEGACY_DEFAULT_STREAM = 1
_TYPE_CODE_AND_BITS = {
    "torch.float8_e4m3fn": (10, 8),
    "torch.bfloat16": (4, 16),
    "torch.float32": (2, 32),
    "torch.int32": (0, 32),
    "torch.int64": (0, 64),
    "torch.uint8": (1, 8),
}


class Array(Protocol):
    """A torch tensor, or any other array on a CUDA device that speaks DLPack."""

    def __dlpack_device__(self) -> tuple[Any, int]: ...


def _is_torch(array: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(array, torch.Tensor)


def exchange_capsule(array_type: type) -> object:
    return getattr(array_type, "__dlpack_c_exchange_api__", None)


def current_device() -> int:
    """Torch's current GPU if it has opened one, else -1 for that of the current context."""
    torch = sys.modules.get("torch")
    return int(torch.cuda.current_device()) if torch and torch.cuda.is_initialized() else -1


def torch_stream(device: int) -> int:
    return int(sys.modules["torch"]._C._cuda_getCurrentRawStream(device))


def current_stream(array: Any) -> int:
    """Torch's current stream for a tensor, and the default stream for any other array."""
    return torch_stream(array.get_device()) if _is_torch(array) and array.is_cuda else 0


def export(name: str, array: Any, stream: int) -> object:
    """A DLPack capsule whose content is ready on `stream`, or the same fields as a tuple."""
    if _is_torch(array):
        # Tensor.__dlpack__ is slow, refuses parameters, and before 2.9 refuses FP8.
        return (
            array.data_ptr(),
            _CUDA if array.is_cuda else _CPU,
            array.get_device(),
            _TYPE_CODE_AND_BITS.get(str(array.dtype), (0, 0)),
            array.shape,
            array.stride(),
        )
    if not hasattr(array, "__dlpack__") or not hasattr(array, "__dlpack_device__"):
        raise InvalidArgumentError(
            f"{name} must be a torch tensor or a DLPack array, but {show(array, 'type')}"
        )
    if array.__dlpack_device__()[0] not in (_CUDA, _CUDA_MANAGED):
        raise InvalidArgumentError(f"{name} must be on a CUDA device, but {show(array, 'device')}")
    stream = stream or _LEGACY_DEFAULT_STREAM
    try:
        return array.__dlpack__(stream=stream, max_version=(1, 1), copy=False)
    except TypeError:  # The producer predates DLPack 1.
        return array.__dlpack__(stream=stream)


def show(array: object, attribute: str) -> str:
    """The end of an error message, such as "its dtype is torch.float16"."""
    value = type(array).__name__ if attribute == "type" else getattr(array, attribute, "another")
    return f"its {attribute} is {value}"
