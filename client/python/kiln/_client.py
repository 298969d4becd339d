"""Clients: a daemon to ask, and the kernels loaded from it."""

from __future__ import annotations

import math
import os
from typing import Literal, NamedTuple

from kiln import _native, _programs
from kiln._errors import InvalidArgumentError

_MISS_POLICIES = {"wait": 0, "fail": 1}
_LONGEST_TIMEOUT_MS = 2**31 - 1

# KILN_LAUNCH_*
_PDL, _CONSTANT_WEIGHTS, _BATCH_INVARIANT, _LOAD_ONLY = 1, 2, 4, 8
ZERO_PADDING, NO_FETCH, FETCH_PLAN = 16, 32, 64


class ClientStats(NamedTuple):
    """Counts since a client was created."""

    rpcs: int
    """Calls to the daemon."""
    module_loads: int
    """Cubins loaded, over all GPUs."""
    launch_misses: int
    """Launches that found no kernel loaded: what `prepare` lacked."""


class Client:
    """Fetches kernels from a daemon and keeps them loaded. Safe across threads and `fork`.

    Calls that name no client share one with the default settings. Creating a client touches
    neither the daemon nor CUDA.

    Args:
        socket: The daemon's socket. Default: `$KILN_SOCKET`, else the node's service, else
            a private daemon that starts when needed, unless `$KILN_NO_AUTOSTART` is set.
        compiler: "nvrtc" (the default), "nvrtc-no-pch" or "nvcc".
        force_tile: For development, the candidate to run. Default: `$KILN_FORCE_TILE`.
        timeout: The longest wait on the daemon, in seconds.
        miss_policy: What a launch does when its kernel is not loaded: "wait" fetches it, and
            "fail" raises `NotPreparedError` at once.
    """

    def __init__(
        self,
        socket: str | os.PathLike[str] | None = None,
        compiler: str | None = None,
        force_tile: str | None = None,
        timeout: float = 60.0,
        miss_policy: Literal["wait", "fail"] = "wait",
    ) -> None:
        if not timeout > 0:
            raise InvalidArgumentError(f"timeout must be above 0 seconds, but is {timeout!r}")
        if miss_policy not in _MISS_POLICIES:
            raise InvalidArgumentError(
                f"miss_policy must be 'wait' or 'fail', but is {miss_policy!r}"
            )
        self._handle: _native.Handle | None = _native.create_client(
            (
                os.fsencode(socket or ""),
                compiler,
                force_tile,
                math.ceil(min(timeout * 1000, _LONGEST_TIMEOUT_MS)),
                _MISS_POLICIES[miss_policy],
                os.fsencode(_programs.find("kilnd")),
            )
        )

    @property
    def socket(self) -> str:
        """Where the client looks for its daemon."""
        return _native.client_socket(options(self)[0])

    def stats(self) -> ClientStats:
        """What the client has asked for and loaded so far."""
        return ClientStats(*_native.client_stats(options(self)[0]))

    def close(self) -> None:
        """Unloads the client's kernels. No queued launch or CUDA graph may still use them.

        Garbage collection never does this, because it cannot see the graphs.
        """
        handle, self._handle = self._handle, None
        if handle is not None:
            _native.destroy_when_unused(handle)


_default: list[Client] = []


def default_client() -> Client:
    """The client of every call that names none."""
    # Racing threads each append and all take the first, so there is no lock for `fork` to strand.
    if not _default:
        _default.append(Client())
    return _default[0]


def options(
    client: Client | None,
    pdl: bool = False,
    constant_weights: bool = False,
    batch_invariant: bool = False,
    sm_count: int | None = None,
    stream: int | None = None,
    load_only: bool = False,
) -> _native.Options:
    """Packs a launch's keywords as the extension takes them."""
    handle = (client or default_client())._handle
    if handle is None:
        raise InvalidArgumentError("client is closed")
    flags = (
        (_PDL if pdl else 0)
        | (_CONSTANT_WEIGHTS if constant_weights else 0)
        | (_BATCH_INVARIANT if batch_invariant else 0)
        | (_LOAD_ONLY if load_only else 0)
    )
    return handle, flags, sm_count or 0, stream
