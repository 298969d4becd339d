"""`deep_gemm.utils`."""

from typing import Any

from deep_gemm import _real
from deep_gemm.utils.layout import *
from deep_gemm.utils.math import *

__path__.extend(_real.folders("utils"))


def __getattr__(name: str) -> Any:
    return _real.attribute(__name__, name)
