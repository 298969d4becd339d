"""Decides, while a model loads, which of its layers Kiln takes.

A layer is announced when the engine makes it, so that its kernels compile while the weights are
read. It is taken once all of them are loaded. So serving never needs the daemon, and a compiled
graph needs no way back to the engine's own kernels.
"""

import contextlib
import functools
import logging
from collections.abc import Iterator
from typing import NamedTuple

import torch

import kiln
from kiln._errors import DAEMON_TROUBLE

_HOPPER = (9, 0)
# An announcement waits for no compile, so a daemon that takes this long is in trouble.
_PATIENCE_SECONDS = 10.0

_log = logging.getLogger("kiln.layers")
_causes: set[str] = set()
_daemon_trouble: list[str] = []


class Plan(NamedTuple):
    """The kernels of one problem, for up to `max_m` tokens, or for any number."""

    family: str
    parameters: str
    batch_invariant: bool
    max_m: int | None = None


loaded: set[Plan] = set()


def warn_once(cause: str) -> None:
    if cause not in _causes:
        _causes.add(cause)
        _log.warning("Kiln leaves layers to the engine: %s", cause)


@contextlib.contextmanager
def stepping_aside() -> Iterator[None]:
    """Whatever goes wrong within leaves the layer to the engine."""
    try:
        yield
    except Exception as error:
        if isinstance(error, DAEMON_TROUBLE):
            _daemon_trouble.append(str(error))
        warn_once(str(error))


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise kiln.UnsupportedError(otherwise)


def _prepare(plan: Plan, device: int, client: kiln.Client | None, wait: bool) -> None:
    op = kiln.Op(plan.family, plan.parameters, client)
    op.prepare(plan.max_m, batch_invariant=plan.batch_invariant, device=device, wait=wait)


def _check_daemon() -> None:
    if _daemon_trouble:
        raise kiln.UnavailableError(_daemon_trouble[0])


@functools.cache
def _announce(plan: Plan, device: int) -> None:
    require(torch.cuda.get_device_capability(device) == _HOPPER, "its own run only on Hopper")
    _check_daemon()
    with contextlib.closing(kiln.Client(timeout=_PATIENCE_SECONDS)) as client:
        _prepare(plan, device, client, wait=False)


@functools.cache
def _load(plan: Plan, device: int) -> None:
    _announce(plan, device)
    _check_daemon()
    # The default client launches, so it must be the one that loads.
    _prepare(plan, device, client=None, wait=True)


def announce(plan: Plan) -> None:
    _announce(plan, torch.cuda.current_device())


def load(plan: Plan) -> None:
    _load(plan, torch.cuda.current_device())
    loaded.add(plan)
