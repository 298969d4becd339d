"""Gives each call to Kiln or to the real DeepGEMM, and counts it."""

import functools
import logging
from collections.abc import Callable
from typing import Any, TypeAlias

from torch.compiler import is_compiling

import kiln
from kiln.stand_in._counts import tally
from kiln.stand_in._launch import UntunedGpuError
from kiln.stand_in._settings import current

Function: TypeAlias = Callable[..., Any]

log = logging.getLogger("kiln.deep_gemm")

# These reasons concern every function alike, so each is logged once in all.
_GENERAL_REASONS: dict[type[Exception], str] = {
    UntunedGpuError: "gpu",
    kiln.UnavailableError: "daemon-unavailable",
    kiln.DeadlineExceededError: "daemon-timeout",
    kiln.LimitExceededError: "daemon-limit",
    kiln.CompileError: "compile-failed",
}
_REASONS = {**_GENERAL_REASONS, kiln.UnsupportedError: "unsupported", kiln.CudaError: "cuda-error"}

_logged: set[str] = set()


def _note_forwarded(name: str, reason: str, why: object) -> None:
    tally.calls[name, reason] += 1
    is_general = reason in _GENERAL_REASONS.values()
    topic = reason if is_general else name
    if topic not in _logged:
        _logged.add(topic)
        subject = "Kiln leaves calls" if is_general else f"deep_gemm.{name} goes"
        log.warning("%s to the real DeepGEMM: %s", subject, why)


def served_or_forwarded(ours: Function, theirs: Function) -> Function:
    """Looks like `theirs`, and hands it the call as it was made unless `ours` takes it."""
    name = ours.__name__

    @functools.wraps(theirs)
    def call(*args: Any, **kwargs: Any) -> Any:
        # DeepGEMM's functions may be operators that torch.compile can trace, and ours are not.
        if is_compiling():
            return theirs(*args, **kwargs)
        if current.passes_through:
            tally.calls[name, "gpu"] += 1
            return theirs(*args, **kwargs)
        try:
            result = ours(*args, **kwargs)
        # Kiln fails before it writes, and a call that it cannot even read may suit DeepGEMM.
        except Exception as error:
            _note_forwarded(name, _REASONS.get(type(error), "operands"), error)
        else:
            tally.calls[name, None] += 1
            return result
        return theirs(*args, **kwargs)

    return call


def forwarded(name: str, theirs: Function) -> Function:
    """Counts the calls of a kernel that Kiln lacks."""

    @functools.wraps(theirs)
    def call(*args: Any, **kwargs: Any) -> Any:
        if not is_compiling():
            _note_forwarded(name, "no-kernel", "Kiln has no such kernel")
        return theirs(*args, **kwargs)

    return call


def served(ours: Function) -> Function:
    """For a process with no real DeepGEMM, where a call that Kiln refuses is an error."""
    name = ours.__name__

    @functools.wraps(ours)
    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            result = ours(*args, **kwargs)
        except kiln.KilnError as error:
            raise type(error)(
                f"deep_gemm.{name}: {error} (Kiln stands in for DeepGEMM, "
                "which is not installed to take this call)"
            ) from None
        tally.calls[name, None] += 1
        return result

    return call
