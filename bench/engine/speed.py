"""Times vLLM's decode steps and prefill, stock and under `kiln exec`.

A GPU's speed drifts with its load, so the two engines take turns, and both must fit in its memory.
A batch that their KV caches cannot hold is not timed, and shows as nan.
"""

import contextlib
import os
import statistics
import tempfile
from pathlib import Path

from run_vllm import TIMERS
from starting import KILN, STOCK, Engine, engine_parser


def time_in_turn(engines: list[Engine], timer: str, rounds: int) -> list[tuple[float, ...]]:
    """Returns each engine's times. An extra round comes first, and takes any compiles."""
    _, *turns = ([its.milliseconds(timer) for its in engines] for _ in range(1 + rounds))
    return list(zip(*turns, strict=True))


def with_spread(times: tuple[float, ...]) -> str:
    median = statistics.median(times)
    return f"{median:8.2f} ±{(max(times) - min(times)) / 2 / median:5.1%}"


def main() -> None:
    parser = engine_parser(__doc__)
    parser.add_argument("--caches", type=Path, help="a folder of warm caches, to start sooner")
    parser.add_argument("--rounds", type=int, default=7)
    args = parser.parse_args()
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    # Stock would first compile DeepGEMM's kernels for every batch size, which takes minutes.
    os.environ["VLLM_DEEP_GEMM_WARMUP"] = "skip"

    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as running:
        caches, engines = args.caches or Path(scratch, "caches"), []
        for under in (STOCK, KILN):
            engines.append(Engine(under, caches, args.model, "time", *args.mode))
            running.callback(engines[-1].finish)
        times = {timer: time_in_turn(engines, timer, args.rounds) for timer in TIMERS}

    print(f"{'ms':20} {'stock':>15} {'with Kiln':>15}  gain")
    for timer, (stock, kiln) in times.items():
        gain = statistics.median(stock) / statistics.median(kiln)
        print(f"{timer:20} {with_spread(stock)} {with_spread(kiln)} {gain:5.2f}")


if __name__ == "__main__":
    main()
