"""`deep_gemm.utils.math`."""

from deep_gemm import align, ceil_div
