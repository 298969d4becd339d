"""Estimates how well the cost models choose tiles for weights that they were not fitted to.

It deals the (N, K) of a calibration record into folds, and has `kiln calibrate` fit to all folds
but one and judge by that one. It needs the `kiln` command, and no GPU.
"""

import argparse
import json
import lzma
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

SHIPPED = Path(__file__).parents[2] / "kernels/calibration/h100.jsonl.xz"

Line = dict[str, Any]


def weights_of(measurement: Line) -> tuple[str, int, int]:
    shape = measurement["key"]["shape"]
    return measurement["cost_model"], int(shape["n"]), int(shape["k"])


def judge(lines: list[Line], held_out: set[tuple[str, int, int]]) -> dict[str, Line]:
    """Returns each model's results on the held-out weights, after a fit to the others."""
    with tempfile.TemporaryDirectory() as folder:
        record = Path(folder, "record.jsonl")
        with record.open("w") as out:
            for line in lines:
                role = {"held_out": weights_of(line) in held_out} if "key" in line else {}
                print(json.dumps(line | role), file=out)
        files = ["--record", str(record), "--report", f"{folder}/report.html"]
        printed = subprocess.check_output(
            ["kiln", "calibrate", "--json", "--fit-only", "--refresh-features", *files]
        )
    return {model["name"]: model["held_out"] for model in json.loads(printed)["cost_models"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("record", type=Path, nargs="?", default=SHIPPED, help="plain, or .xz")
    parser.add_argument("--folds", type=int, choices=range(2, 21), default=5, metavar="2..20")
    arguments = parser.parse_args()

    data = arguments.record.read_bytes()
    text = lzma.decompress(data) if arguments.record.suffix == ".xz" else data
    lines = [json.loads(line) for line in text.splitlines()]
    # Dealing them in order gives every fold narrow and wide weights of every model.
    weights = sorted({weights_of(line) for line in lines if "key" in line})
    results = defaultdict(list)
    for fold in range(arguments.folds):
        for name, result in judge(lines, set(weights[fold :: arguments.folds])).items():
            results[name].append(result)

    print("| Model | (N, K) | Shapes | Of them, with every candidate | Mean regret | Worst |")
    print("|---|---|---|---|---|---|")
    for name, folds in sorted(results.items()):
        shapes = sum(fold["shapes"] for fold in folds)
        mean = sum(fold["regret_after"]["mean"] * fold["shapes"] for fold in folds) / shapes
        worst = max(fold["regret_after"]["worst"] for fold in folds)
        pairs = sum(model == name for model, _, _ in weights)
        in_full = sum(fold["exhaustive_shapes"] for fold in folds)
        print(f"| `{name}` | {pairs} | {shapes:,} | {in_full:,} | {mean:.1%} | {worst:.0%} |")


if __name__ == "__main__":
    main()
