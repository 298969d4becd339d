"""Counts the calls that Kiln served and forwarded, and tells the daemon in the background."""

import atexit
import os
import threading
import time
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from kiln import Client, KilnError, UnsupportedError, _native, default_client
from kiln._client import options

# A function's name, and why its calls were forwarded, or None for those that Kiln served.
Key: TypeAlias = tuple[str, str | None]

_REPORT_EVERY_SECONDS = 2.0
_REPORT_TIMEOUT_SECONDS = 2.0


class Stats(NamedTuple):
    """What the stand-in has done in this process."""

    served: dict[str, int]
    """Calls that Kiln took, by function."""
    forwarded: dict[tuple[str, str], int]
    """Calls that went to the real DeepGEMM, by function and reason."""
    seconds_waited: float
    """The time that callers spent waiting for the daemon and loading kernels."""


class _Calls(dict[Key, int]):
    def __missing__(self, key: Key) -> int:
        # Only a process that makes calls gets a thread, and counting them needs no further test.
        if not self:
            threading.Thread(target=_keep_reporting, name="kiln-counts", daemon=True).start()
        return 0


@dataclass
class Tally:
    calls: _Calls = field(default_factory=_Calls)
    seconds_waited: float = 0.0
    daemon_answers: bool = True  # As far as the last exchange showed.
    reported: Counter[Key] = field(default_factory=Counter)
    reporting: threading.Lock = field(default_factory=threading.Lock)  # Guards `reported`.
    client: Client | None = None


tally = Tally()


def report(even_if_empty: bool = False) -> bool:
    """Sends the daemon the counts that it lacks. Returns whether it answered."""
    with tally.reporting:
        news = Counter(dict(tally.calls)) - tally.reported
        if not news and not even_if_empty:
            return False
        # A client that names its socket never starts a private daemon.
        tally.client = tally.client or Client(
            default_client().socket, timeout=_REPORT_TIMEOUT_SECONDS
        )
        try:
            counts = tuple((*key, calls) for key, calls in news.items())
            _native.report_calls(options(tally.client)[0], counts)
        except UnsupportedError:
            pass  # The daemon is there, but takes no reports.
        except KilnError:
            tally.daemon_answers = False
            return False
        tally.reported += news
        tally.daemon_answers = True
        return True


def _keep_reporting() -> None:
    while True:
        time.sleep(_REPORT_EVERY_SECONDS)
        report()


def stats() -> Stats:
    """What the stand-in has done in this process so far."""
    calls = dict(tally.calls).items()
    return Stats(
        {name: count for (name, reason), count in calls if reason is None},
        {(name, reason): count for (name, reason), count in calls if reason is not None},
        tally.seconds_waited,
    )


def forwarded_calls() -> dict[str, int]:
    """How many calls of each function have gone to the real DeepGEMM."""
    totals: Counter[str] = Counter()
    for (name, _), count in stats().forwarded.items():
        totals[name] += count
    return dict(totals)


atexit.register(lambda: tally.daemon_answers and report())
# A child has neither its parent's thread nor its calls.
os.register_at_fork(after_in_child=lambda: vars(tally).update(vars(Tally())))
