"""What compare.py measures, as it is stored. Needs no GPU."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass
from pathlib import Path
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
    shape: dict[str, Any]  # The fields of a cases.Shape.
    us: dict[str, float]  # For a launch, by contender: "kiln", a peer or an option.

    def __post_init__(self) -> None:
        if "kiln" not in self.us:
            raise ValueError("it has no time for kiln")

    def speedup(self) -> float | None:
        """Over the fastest peer."""
        fastest = min((self.us[peer] for peer in PEERS if peer in self.us), default=None)
        return fastest / self.us["kiln"] if fastest else None

    def append_to(self, path: Path) -> None:
        with path.open("a") as output:
            print(json.dumps(asdict(self)), file=output)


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
