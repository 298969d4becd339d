"""What a race measures, as it is printed and stored. Needs no GPU."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import geometric_mean
from typing import Any

PEERS = {"deep_gemm": "DeepGEMM", "cublaslt": "cuBLASLt", "grouped_mm": "`torch._grouped_mm`"}
# Other ways to run Kiln, which `--also` times beside the default.
OPTIONS = {
    "constant": "Constant weights",
    "nvcc": "NVCC",
    "no-pch": "NVRTC, no PCH",
    "mma": "`mma.sync`",
}


@dataclass(frozen=True)
class Result:
    suite: str
    card: str
    shape: dict[str, Any]  # For a GEMM, the fields of a cases.Shape.
    us: dict[str, float]  # For a launch, by contender: "kiln", a peer or an option.

    def __post_init__(self) -> None:
        if "kiln" not in self.us:
            raise ValueError("it has no time for kiln")

    def speedup(self) -> float | None:
        """Over the fastest peer."""
        peers = self.us.keys() - OPTIONS.keys() - {"kiln"}
        fastest = min((self.us[peer] for peer in peers), default=None)
        return fastest / self.us["kiln"] if fastest else None

    def append_to(self, path: Path) -> None:
        with path.open("a") as output:
            print(json.dumps(asdict(self)), file=output)


def report(suite: Iterable[tuple[str, Result]], output: Path | None) -> None:
    """Prints each result beside its label as it comes, and then the suite's mean."""
    speedups = []
    for number, (label, result) in enumerate(suite):
        if number == 0:
            print(f"{result.suite} on {result.card}, in microseconds a launch")
        cells = "  ".join(f"{name} {time:.2f}" for name, time in result.us.items())
        if (ratio := result.speedup()) is not None:
            speedups.append(ratio)
            cells += f"  {ratio:.2f}x"
        print(f"  {label}  {cells}", flush=True)
        if output:
            result.append_to(output)
    if speedups:
        mean = geometric_mean(speedups)
        print(f"  {mean:.3f}x the fastest peer (geometric mean), at worst {min(speedups):.2f}x")


def median_run(runs: list[Result]) -> Result:
    """Of the runs with the latest one's contenders. Of two in the middle, the worse for Kiln."""
    alike = [run for run in runs if run.us.keys() == runs[-1].us.keys()]
    ranked = sorted(alike, key=lambda run: run.speedup() or 1 / run.us["kiln"])
    return ranked[(len(ranked) - 1) // 2]


def read_suites(path: Path) -> dict[str, list[Result]]:
    """The results of one card, by suite: for each shape, its median run."""
    suites: dict[str, dict[str, list[Result]]] = {}
    cards = set()
    try:
        lines = path.read_text().splitlines()
    except OSError as error:
        raise SystemExit(error) from None
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            result = Result(**json.loads(line))
        except (TypeError, ValueError) as error:
            raise SystemExit(f"{path}, line {number}: not a result: {error}") from None
        suites.setdefault(result.suite, {}).setdefault(str(result.shape), []).append(result)
        cards.add(result.card)
    if len(cards) != 1:
        raise SystemExit(f"{path} must hold the results of one card, but has {sorted(cards)}")
    return {suite: list(map(median_run, shapes.values())) for suite, shapes in suites.items()}
