"""DeepGEMM's process-wide settings, as Kiln's launches need them."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from kiln import InvalidArgumentError
from kiln.stand_in import _engines

GROUP_ALIGNMENT = 128


@dataclass
class Settings:
    has_real: bool = False  # Whether a real DeepGEMM can take what Kiln does not.
    passes_through: bool = False  # Whether it takes everything, as it does on a later GPU.
    sm_count: int = 0  # 0: all.
    pdl: bool = False
    deterministic: bool = False
    compile_mode: int = 0
    group_alignment: int = GROUP_ALIGNMENT
    schedules_are_blank: bool = False  # Whether Kiln has ever made the paged logits' metadata.


current = Settings()
_BATCH_INVARIANT = {"0": False, "1": True}.get(os.getenv("KILN_BATCH_INVARIANT", ""))


def is_batch_invariant() -> bool:
    if current.deterministic:
        return True
    return _engines.may_need_batch_invariance() if _BATCH_INVARIANT is None else _BATCH_INVARIANT


def _all_sms() -> int:
    return int(torch.cuda.get_device_properties(torch.cuda.current_device()).multi_processor_count)


def set_num_sms(num_sms: int) -> None:
    if not 0 <= num_sms <= _all_sms():
        raise InvalidArgumentError(f"num_sms must be from 0 to {_all_sms()}, but is {num_sms}")
    current.sm_count = num_sms


def set_pdl(enabled: bool) -> None:
    current.pdl = bool(enabled)


def use_deterministic_algorithms(enabled: bool) -> None:
    current.deterministic = bool(enabled)


def set_compile_mode(mode: int) -> None:
    """In mode 1 a GEMM that Kiln serves checks its operands and loads kernels, but never runs."""
    if mode not in (0, 1):
        raise InvalidArgumentError(f"the compile mode must be 0 or 1, but is {mode!r}")
    current.compile_mode = mode


def set_mk_alignment_for_contiguous_layout(alignment: int) -> None:
    if alignment < 1:
        raise InvalidArgumentError(f"the alignment must be positive, but is {alignment}")
    current.group_alignment = alignment


SETTERS: tuple[Callable[[Any], None], ...] = (
    set_num_sms,
    set_pdl,
    use_deterministic_algorithms,
    set_compile_mode,
    set_mk_alignment_for_contiguous_layout,
)

GETTERS: dict[str, Callable[..., object]] = {
    "get_num_sms": lambda: current.sm_count or _all_sms(),
    "get_pdl": lambda: current.pdl,
    "get_deterministic_algorithms": lambda: current.deterministic,
    "get_compile_mode": lambda: current.compile_mode,
    "get_mk_alignment_for_contiguous_layout": lambda: current.group_alignment,
    "get_m_alignment_for_contiguous_layout": lambda: current.group_alignment,
    "get_k_alignment_for_contiguous_layout": lambda: current.group_alignment,
    "get_theoretical_mk_alignment_for_contiguous_layout": lambda expected_m=None: GROUP_ALIGNMENT,
}
