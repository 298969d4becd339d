"""DeepGEMM's process-wide settings."""

from dataclasses import dataclass

import torch

from deep_gemm import _real
from kiln import InvalidArgumentError

GROUP_ALIGNMENT = 128


@dataclass
class Settings:
    sm_count: int = 0  # 0: all.
    pdl: bool = False
    compile_mode: int = 0
    group_alignment: int = GROUP_ALIGNMENT


current = Settings()


def _all_sms() -> int:
    return int(torch.cuda.get_device_properties(torch.cuda.current_device()).multi_processor_count)


def get_num_sms() -> int:
    return current.sm_count or _all_sms()


def set_num_sms(num_sms: int) -> None:
    if not 0 <= num_sms <= _all_sms():
        raise InvalidArgumentError(f"num_sms must be from 0 to {_all_sms()}, but is {num_sms}")
    current.sm_count = num_sms
    _real.mirror("set_num_sms", num_sms)


def get_pdl() -> bool:
    return current.pdl


def set_pdl(enabled: bool) -> None:
    current.pdl = bool(enabled)
    _real.mirror("set_pdl", current.pdl)


def get_compile_mode() -> int:
    return current.compile_mode


def set_compile_mode(mode: int) -> None:
    """In mode 1 a GEMM checks its operands and loads its kernels, but launches nothing."""
    if mode not in (0, 1):
        raise InvalidArgumentError(f"the compile mode must be 0 or 1, but is {mode!r}")
    current.compile_mode = mode
    _real.mirror("set_compile_mode", mode)


def get_mk_alignment_for_contiguous_layout() -> int:
    return current.group_alignment


def set_mk_alignment_for_contiguous_layout(alignment: int) -> None:
    if alignment < 1:
        raise InvalidArgumentError(f"the alignment must be positive, but is {alignment}")
    current.group_alignment = alignment
    _real.mirror("set_mk_alignment_for_contiguous_layout", alignment)


def get_theoretical_mk_alignment_for_contiguous_layout(expected_m: int | None = None) -> int:
    return GROUP_ALIGNMENT
