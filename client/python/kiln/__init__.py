"""GPU kernels that are compiled once per node, on torch tensors and other DLPack arrays.

Importing this package starts no thread, opens no GPU and does not import torch.
"""

from kiln import _native
from kiln._arrays import Array
from kiln._client import Client, ClientStats, default_client
from kiln._errors import (
    CompileError,
    CudaError,
    DeadlineExceededError,
    InvalidArgumentError,
    KilnError,
    LimitExceededError,
    NotPreparedError,
    UnavailableError,
    UnsupportedError,
)
from kiln._fp8 import align_scales, dequantize, quantize_activations, quantize_weights
from kiln._gemm import (
    GroupLayout,
    bf16_gemm,
    bf16_grouped_gemm,
    fp8_gemm,
    fp8_grouped_gemm,
    hc_prenorm_gemm,
)
from kiln._layers import fp8_linear, fp8_moe
from kiln._op import Op, Operand, op
from kiln._own_kernels import Kernel, Module, compile, tensor_map
from kiln._prepare import prepare

__version__ = _native.version()

__all__ = [
    "Array",
    "Client",
    "ClientStats",
    "CompileError",
    "CudaError",
    "DeadlineExceededError",
    "GroupLayout",
    "InvalidArgumentError",
    "Kernel",
    "KilnError",
    "LimitExceededError",
    "Module",
    "NotPreparedError",
    "Op",
    "Operand",
    "UnavailableError",
    "UnsupportedError",
    "align_scales",
    "bf16_gemm",
    "bf16_grouped_gemm",
    "compile",
    "default_client",
    "dequantize",
    "fp8_gemm",
    "fp8_grouped_gemm",
    "fp8_linear",
    "fp8_moe",
    "hc_prenorm_gemm",
    "op",
    "prepare",
    "quantize_activations",
    "quantize_weights",
    "tensor_map",
]
