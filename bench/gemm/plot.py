"""Draws the results of a race: each shape's speed over its fastest peer, by suite."""

from __future__ import annotations

import argparse
import statistics
from pathlib import Path

from matplotlib.figure import Figure
from results import read_suites


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="JSON Lines from a race's --output")
    parser.add_argument("picture", type=Path)
    arguments = parser.parse_args()

    suites = read_suites(arguments.results)
    speedups = {
        suite: ratios
        for suite, results in suites.items()
        if (ratios := [ratio for result in results if (ratio := result.speedup())])
    }

    figure = Figure(figsize=(8, 5), layout="constrained")
    axes = figure.subplots()
    for row, ratios in enumerate(speedups.values()):
        axes.plot(ratios, [row] * len(ratios), "o", color="C0", alpha=0.45)
        axes.plot(statistics.geometric_mean(ratios), row, "|", color="black", markersize=16)
    axes.axvline(1, color="grey", linewidth=1)
    axes.set_xscale("log")
    least, most = axes.get_xlim()
    ticks = [tick for tick in (0.8, 0.9, 1, 1.2, 1.5, 2, 3, 5, 7) if least <= tick <= most]
    axes.set_xticks(ticks, [f"{tick}x" for tick in ticks])
    axes.minorticks_off()
    axes.set_yticks(range(len(speedups)), list(speedups))
    axes.invert_yaxis()
    axes.set_xlabel("Kiln's speed over the fastest peer: each shape, and the geometric mean")
    axes.set_title(next(iter(suites.values()))[0].card)
    try:
        figure.savefig(arguments.picture, dpi=110)
    except (OSError, ValueError) as error:
        raise SystemExit(error) from None


if __name__ == "__main__":
    main()
