"""GPU kernels that are compiled once per node, on torch tensors and other DLPack arrays.

Importing this package starts no thread, opens no GPU and does not import torch.
"""

from kiln import _native
from kiln._arrays import Array
from kiln._client import Client
from kiln._errors import (
    CompileError,
    CudaError,
    DeadlineExceededError,
    InvalidArgumentError,
    KilnError,
    NotPreparedError,
    UnavailableError,
    UnsupportedError,
)
from kiln._gemm import (
    GroupLayout,
    bf16_gemm,
    bf16_grouped_gemm,
    fp8_gemm,
    fp8_grouped_gemm,
    hc_prenorm_gemm,
)

__version__ = _native.version()

__all__ = [
    "Array",
    "Client",
    "CompileError",
    "CudaError",
    "DeadlineExceededError",
    "GroupLayout",
    "InvalidArgumentError",
    "KilnError",
    "NotPreparedError",
    "UnavailableError",
    "UnsupportedError",
    "bf16_gemm",
    "bf16_grouped_gemm",
    "fp8_gemm",
    "fp8_grouped_gemm",
    "hc_prenorm_gemm",
]
