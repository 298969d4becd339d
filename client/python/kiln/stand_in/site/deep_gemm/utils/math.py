"""`deep_gemm.utils.math`."""

from typing import Any

from deep_gemm import _real
from kiln._fp8 import ceil_div

__all__ = ["align", "ceil_div"]


def align(count: int, size: int) -> int:
    return ceil_div(count, size) * size


def __getattr__(name: str) -> Any:
    return _real.attribute(__name__, name)
