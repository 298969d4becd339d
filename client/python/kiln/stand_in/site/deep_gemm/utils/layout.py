"""`deep_gemm.utils.layout`."""

from typing import Any

from deep_gemm import _real
from deep_gemm._settings import (
    get_mk_alignment_for_contiguous_layout,
    get_theoretical_mk_alignment_for_contiguous_layout,
    set_mk_alignment_for_contiguous_layout,
)
from kiln import align_scales as get_mn_major_tma_aligned_tensor
from kiln._fp8 import tma_aligned_size as get_tma_aligned_size

get_m_alignment_for_contiguous_layout = get_mk_alignment_for_contiguous_layout
get_k_alignment_for_contiguous_layout = get_mk_alignment_for_contiguous_layout
get_mn_major_tma_aligned_packed_ue8m0_tensor = _real.forwarder(
    "get_mn_major_tma_aligned_packed_ue8m0_tensor"
)

__all__ = [
    "get_k_alignment_for_contiguous_layout",
    "get_m_alignment_for_contiguous_layout",
    "get_mk_alignment_for_contiguous_layout",
    "get_mn_major_tma_aligned_packed_ue8m0_tensor",
    "get_mn_major_tma_aligned_tensor",
    "get_theoretical_mk_alignment_for_contiguous_layout",
    "get_tma_aligned_size",
    "set_mk_alignment_for_contiguous_layout",
]


def __getattr__(name: str) -> Any:
    return _real.attribute(__name__, name)
