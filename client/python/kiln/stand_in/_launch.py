"""Launches Kiln's kernels for the stand-in, and decides when one is worth waiting for.

With a real DeepGEMM at hand, a daemon in trouble costs one short wait. After it, no caller waits
again until the daemon has answered in the background. Kernels that are loaded keep running.
"""

import contextlib
import functools
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch

import kiln
from kiln import _native
from kiln._client import FETCH_PLAN, NO_FETCH, options
from kiln._errors import DAEMON_TROUBLE
from kiln.stand_in import _counts
from kiln.stand_in._settings import current, is_batch_invariant

# After this long in silence, the daemon must show that it is alive.
_PATIENCE_SECONDS = 5.0
# A daemon that is alive has this long to compile.
_LONGEST_WAIT_SECONDS = 60.0
_TUNED_CAPABILITY = (9, 0)


class UntunedGpuError(kiln.UnsupportedError):
    """The real DeepGEMM uses this GPU's own tensor cores, and Kiln does not."""


@dataclass
class _Failures:
    """Errors are kept as their makers, since one that is raised again grows its traceback."""

    daemon: Callable[[], Exception] | None = None
    # A daemon that answers reports but no request would cost a long wait again and again.
    daemon_is_stuck: bool = False
    # DeepGEMM keeps a problem once it has it: it has compiled for it, and a batch-invariant row
    # must always come from the same library.
    problems: dict[object, Callable[[], Exception]] = field(default_factory=dict)


_failures = _Failures()
_announced: set[object] = set()
_launchers: dict[tuple[str, str], Callable[..., None]] = {}


@functools.cache
def _client() -> kiln.Client:
    return kiln.Client(timeout=_PATIENCE_SECONDS) if current.has_real else kiln.default_client()


@functools.cache
def _is_left_to_real(device: int) -> bool:
    return current.has_real and torch.cuda.get_device_capability(device) > _TUNED_CAPABILITY


def check_gpu(tensor: torch.Tensor) -> None:
    if tensor.is_cuda and _is_left_to_real(tensor.get_device()):
        current.passes_through = True
        raise UntunedGpuError("Kiln has no tuned kernels for this GPU")


def _daemon_failure() -> Exception | None:
    if _counts.tally.daemon_answers and not _failures.daemon_is_stuck:
        _failures.daemon = None
    return _failures.daemon() if _failures.daemon else None


def check_daemon() -> None:
    """Fails at once if the daemon is known to be in trouble, and DeepGEMM can take over."""
    if current.has_real and (failure := _daemon_failure()):
        raise failure


@contextlib.contextmanager
def _waiting_for_daemon() -> Iterator[None]:
    start = time.monotonic()
    try:
        yield
    except DAEMON_TROUBLE as error:
        _counts.tally.daemon_answers = False
        _failures.daemon = functools.partial(type(error), *error.args)
        raise
    finally:
        _counts.tally.seconds_waited += time.monotonic() - start


def _while_daemon_is_alive(request: Callable[[], None]) -> None:
    deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
    while True:
        try:
            return request()
        except kiln.DeadlineExceededError:
            if not _counts.report(even_if_empty=True):
                raise
            if time.monotonic() >= deadline:
                _failures.daemon_is_stuck = True
                raise


def _fetch(request: Callable[[], None], problem: object) -> None:
    if problem in _failures.problems:
        raise _failures.problems[problem]()
    try:
        check_daemon()
        with _waiting_for_daemon():
            _while_daemon_is_alive(request)
    except kiln.KilnError as error:
        if current.has_real:
            _failures.problems[problem] = functools.partial(type(error), *error.args)
        raise


def _launch(
    kernel: Callable[..., None],
    operands: tuple[Any, ...],
    flags: int,
    on_gpu: torch.Tensor,
    shape: tuple[int, ...],
) -> None:
    invariant, load_only = is_batch_invariant(), current.compile_mode == 1
    handle, settings, sm_count, _ = options(
        _client(), current.pdl, False, invariant, current.sm_count, None, load_only
    )
    flags |= settings
    try:
        return kernel((handle, flags | NO_FETCH, sm_count, None), *operands)
    except kiln.NotPreparedError:
        check_gpu(on_gpu)
    # Compile mode is about to sweep over M. Under batch invariance Kiln serves every M or none.
    if load_only or invariant:
        flags |= FETCH_PLAN
    forms = [(x.dtype, x.stride()[-1:] == (1,)) for x in operands if isinstance(x, torch.Tensor)]
    _fetch(
        lambda: kernel((handle, flags, sm_count, None), *operands),
        problem=(kernel, shape, on_gpu.get_device(), invariant, sm_count, *forms),
    )


def launch(kernel: Callable[..., None], b: torch.Tensor, *operands: Any, flags: int = 0) -> None:
    """Calls a launcher of `_native` under the current settings. `b` is the weights among them."""
    _launch(kernel, operands, flags, b, b.shape)


def _open(family: str, parameters: str) -> None:
    handle = kiln.Op(family, parameters, _client())._handle
    _launchers[family, parameters] = lambda settings, *operands: _native.launch_op(
        settings, handle, operands, (), 0
    )


def launch_op(family: str, parameters: str, *operands: torch.Tensor) -> None:
    """Does the same for any family by name. Its `parameters` say all that fixes its kernels."""
    problem = family, parameters
    if problem not in _launchers:
        check_gpu(operands[0])
        _fetch(lambda: _open(*problem), problem)
    _launch(_launchers[problem], operands, 0, operands[0], ())


def leave_unannounced(n: int, k: int) -> None:
    """Spares the daemon the GEMMs of dense weights that a whole layer will serve."""
    _announced.add((n, k, 1))


def announce(n: int, k: int, groups: int, device: int) -> None:
    """Has the daemon start on the kernels of FP8 weights that an engine is loading."""
    if (n, k, groups) in _announced or _daemon_failure():
        return
    _announced.add((n, k, groups))
    request = functools.partial(
        kiln.prepare,
        n,
        k,
        op="gemm" if groups == 1 else "grouped-contiguous",
        groups=groups,
        group_layout=None if groups == 1 else "prefix-sum",  # As vLLM launches them.
        batch_invariant=is_batch_invariant(),
        sm_count=current.sm_count,
        device=device,
        client=_client(),
        wait=False,
    )
    # Whatever goes wrong here, the first launch finds out and reports.
    with contextlib.suppress(kiln.KilnError), _waiting_for_daemon():
        _while_daemon_is_alive(request)
