"""One exception for each status of the C ABI."""


class KilnError(RuntimeError):
    """The base of everything that Kiln raises."""


class InvalidArgumentError(KilnError, ValueError):
    """An operand or option breaks a rule. The message names both."""


class UnsupportedError(KilnError):
    """This GPU, driver, toolkit or version of Kiln cannot do it."""


class UnavailableError(KilnError):
    """No daemon answers."""


class DeadlineExceededError(KilnError):
    """The daemon did not answer within the client's timeout."""


class NotPreparedError(KilnError):
    """The miss policy is "fail", and no loaded kernel serves this launch."""


class CompileError(KilnError):
    """A kernel did not compile. The message holds the compiler's log."""


class CudaError(KilnError):
    """The CUDA driver is missing, or one of its calls failed."""


class LimitExceededError(KilnError):
    """The daemon's queue is full, or a compile passed its memory limit."""


# These are no fault of the call, and another library could take it.
DAEMON_TROUBLE = (UnavailableError, DeadlineExceededError, LimitExceededError, CompileError)

_BY_STATUS: dict[int, type[KilnError]] = {
    1: InvalidArgumentError,
    2: UnsupportedError,
    3: UnavailableError,
    4: DeadlineExceededError,
    5: NotPreparedError,
    6: CompileError,
    7: CudaError,
    9: LimitExceededError,
}


def class_of(status: int) -> type[KilnError]:
    """The exception that the extension raises for a `kiln_status`."""
    return _BY_STATUS.get(status, KilnError)
