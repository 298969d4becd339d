"""What the stand-in can tell of the inference engine that it runs under."""

import sys
from operator import attrgetter

# An engine is running, and not merely installed, once it has imported its wrapper of DeepGEMM.
_VLLM = "vllm.utils.deep_gemm"
_SGLANG = "sglang.srt.layers.deep_gemm_wrapper"

_sglang_flag = attrgetter("envs.SGLANG_ENABLE_DETERMINISTIC_INFERENCE")


def is_running() -> bool:
    return _VLLM in sys.modules or _SGLANG in sys.modules


def is_vllm() -> bool:
    return _VLLM in sys.modules and _SGLANG not in sys.modules


def _vllm_is_deterministic() -> bool:
    return bool(sys.modules["vllm.envs"].VLLM_BATCH_INVARIANT)


def _sglang_is_deterministic() -> bool:
    # A library user can switch the mode on without the server's flag.
    mode = sys.modules.get("sglang.srt.batch_invariant_ops.batch_invariant_ops")
    return bool(
        _sglang_flag(sys.modules["sglang.srt.environ"]).get()
        or (mode and mode.is_batch_invariant_mode_enabled())
    )


def may_need_batch_invariance() -> bool:
    """False only under an engine that is known not to have asked for determinism.

    DeepGEMM's rows do not depend on M, and engines rely on that without telling it.
    """
    vllm, sglang = _VLLM in sys.modules, _SGLANG in sys.modules
    try:
        return (
            not (vllm or sglang)
            or (vllm and _vllm_is_deterministic())
            or (sglang and _sglang_is_deterministic())
        )
    except (AttributeError, KeyError):  # This version keeps the setting elsewhere.
        return True
