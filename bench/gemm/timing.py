"""Times launches inside CUDA graphs, so that no host cost counts."""

from __future__ import annotations

import functools
import statistics
from collections.abc import Callable, Mapping
from typing import Any, Protocol

import torch
from cases import Shape, ceil_div

Launch = Callable[[int], object]  # Takes the number of a copy of the weights.

ROTATED_BYTES = 256 << 20  # As a model's layers do, and more than L2 holds.
ELEMENT_BYTES = {"fp8": 1, "bf16": 2, "tf32": 4}


def rotated_copies(bytes_of_one: int) -> int:
    return min(ceil_div(ROTATED_BYTES, bytes_of_one), 32)


def weight_copies(shape: Shape) -> int:
    size = max(len(shape.group_rows), 1) * shape.n * shape.k * ELEMENT_BYTES[shape.dtype]
    return rotated_copies(size)


def launches_per_graph(shape: Shape) -> int:
    if shape.grouping:
        return 4
    return 64 if shape.m <= 128 else 32 if shape.m <= 512 else 8


class Timed(Protocol):
    def microseconds(self) -> float: ...


class Replay:
    def __init__(self, launch: Launch, launches: int, copies: int) -> None:
        self._launches = launches
        self._graph = torch.cuda.CUDAGraph()
        with torch.cuda.stream(torch.cuda.Stream()):  # type: ignore[no-untyped-call]
            self._graph.capture_begin()
            for index in range(launches):
                launch(index % copies)
            self._graph.capture_end()

    def microseconds(self) -> float:
        """Of one launch, in the replay that follows a warming one."""
        timer: Any = functools.partial(torch.cuda.Event, enable_timing=True)
        start, end = (timer() for _ in range(2))
        self._graph.replay()
        start.record()
        self._graph.replay()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) * 1e3 / self._launches


def race(replays: Mapping[str, Timed], rounds: int = 7) -> dict[str, float]:
    """Median microseconds. Contenders alternate, and take turns to go first."""
    names = list(replays)
    samples: dict[str, list[float]] = {name: [] for name in names}
    for turn in range(rounds):
        first = turn % len(names)
        for name in names[first:] + names[:first]:
            samples[name].append(replays[name].microseconds())
    return {name: statistics.median(times) for name, times in samples.items()}


def race_launches(contenders: Mapping[str, Launch], launches: int, copies: int) -> dict[str, float]:
    return race({name: Replay(launch, launches, copies) for name, launch in contenders.items()})
