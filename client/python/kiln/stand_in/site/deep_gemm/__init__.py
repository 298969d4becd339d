"""Kiln under DeepGEMM's names. What Kiln lacks goes to the real DeepGEMM, if one is installed."""

from typing import Any

from deep_gemm import _real
from deep_gemm._gemm import (
    bf16_gemm_nn,
    bf16_gemm_nt,
    bf16_gemm_tn,
    bf16_gemm_tt,
    fp8_gemm_nt,
    m_grouped_bf16_gemm_nt_contiguous,
    m_grouped_bf16_gemm_nt_masked,
    m_grouped_fp8_gemm_nt_contiguous,
    m_grouped_fp8_gemm_nt_masked,
    tf32_hc_prenorm_gemm,
)
from deep_gemm._real import forwarded_calls
from deep_gemm._scales import transform_sf_into_required_layout
from deep_gemm._settings import (
    get_compile_mode,
    get_num_sms,
    get_pdl,
    set_compile_mode,
    set_num_sms,
    set_pdl,
)
from deep_gemm.utils.layout import *
from deep_gemm.utils.math import *

# The release whose interface this follows.
__version__ = "2.6.1+kiln"

# Submodules that we lack, such as `deep_gemm.testing`, are the real one's.
__path__.extend(_real.folders())

fp8_fp4_gemm_nt = fp8_gemm_nt
m_grouped_fp8_fp4_gemm_nt_contiguous = m_grouped_fp8_gemm_nt_contiguous
m_grouped_fp8_fp4_gemm_nt_masked = fp8_m_grouped_gemm_nt_masked = m_grouped_fp8_gemm_nt_masked
bf16_m_grouped_gemm_nt_masked = m_grouped_bf16_gemm_nt_masked

# Engines bind these whatever the model, so they exist even with no DeepGEMM, and fail when called.
_BOUND_BY_ENGINES = (
    "einsum",
    "fp8_einsum",
    "fp8_fp4_mqa_logits",
    "fp8_fp4_paged_mqa_logits",
    "fp8_mqa_logits",
    "fp8_paged_mqa_logits",
    "get_paged_mqa_logits_metadata",
)


def __getattr__(name: str) -> Any:
    return _real.attribute(__name__, name, _BOUND_BY_ENGINES)
