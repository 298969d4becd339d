"""Prints the results of compare.py as the Markdown tables of docs/performance.md."""

from __future__ import annotations

import argparse
from collections.abc import Iterable
from pathlib import Path
from statistics import geometric_mean

from results import OPTIONS, PEERS, Result, read_suites

Suites = dict[str, list[Result]]

TITLES = {
    "fp8-m1-16": "Dense FP8, M = 1 and 16",
    "fp8-m64-128": "Dense FP8, M = 64 and 128",
    "fp8-m512": "Dense FP8, M = 512",
    "fp8-m4096": "Dense FP8, M = 4096",
    "fp8-narrow": "Dense FP8, N = 512 and 2112, M ≤ 128",
    "fp8-other": "Dense FP8, six other (N, K), M = 16 to 4096",
    "fp8-contiguous": "Grouped FP8, contiguous",
    "fp8-masked": "Grouped FP8, masked",
    "bf16-dense": "Dense BF16",
    "bf16-contiguous": "Grouped BF16, contiguous",
    "bf16-masked": "Grouped BF16, masked",
    "bf16-stacked": "Grouped BF16, stacked",
    "hc-16-splits": "HyperConnection, 16 splits",
    "hc-unsplit-small": "HyperConnection, unsplit, M ≤ 137",
    "hc-unsplit-large": "HyperConnection, unsplit, M ≥ 4096",
}
HEADLINE_SUITES = ("fp8-m1-16", "fp8-m64-128", "fp8-m512", "fp8-m4096")


def markdown(header: list[str], rows: Iterable[list[str]]) -> str:
    head, *body = (f"| {' | '.join(row)} |" for row in (header, *rows))
    return "\n".join([head, "|---" * len(header) + "|", *body])


def times(ratio: float) -> str:
    return f"{ratio:.2f}\N{MULTIPLICATION SIGN}"


def speeds(results: list[Result], contender: str, over: str) -> list[float]:
    return [r.us[over] / r.us[contender] for r in results if {contender, over} <= r.us.keys()]


def against_peers(suites: Suites) -> str:
    def row(suite: str, results: list[Result]) -> list[str]:
        over_peers = (speeds(results, "kiln", over=peer) for peer in PEERS)
        means = [times(geometric_mean(ratios)) if ratios else "" for ratios in over_peers]
        worst = min(filter(None, map(Result.speedup, results)), default=None)
        return [TITLES[suite], str(len(results)), *means, times(worst) if worst else ""]

    overs = [f"Over {name}" for name in PEERS.values()]
    header = ["Suite", "Shapes", *overs, "Worst shape, over its fastest peer"]
    return markdown(header, (row(*suite) for suite in suites.items()))


def against_default(suites: Suites) -> str:
    def cell(ratios: list[float]) -> str:
        if not ratios:
            return ""
        return f"{times(geometric_mean(ratios))} ({min(ratios):.2f} to {max(ratios):.2f})"

    rows = (
        [TITLES[suite], *(cell(speeds(results, option, over="kiln")) for option in OPTIONS)]
        for suite, results in suites.items()
    )
    return markdown(["Suite", *OPTIONS.values()], rows)


def headline(suites: Suites, contenders: list[str], in_tflops: bool) -> str:
    """A row for each (N, K) and a column for each M, with `contenders` in each cell."""

    def figure(result: Result, contender: str) -> str:
        if contender not in result.us:
            return "-"
        us, shape = result.us[contender], result.shape
        if in_tflops:
            return f"{2e-6 * shape['m'] * shape['n'] * shape['k'] / us:,.0f}"
        return f"{us:.1f}" if us < 100 else f"{us:,.0f}"

    cells: dict[str, dict[int, str]] = {}
    for suite in HEADLINE_SUITES:
        for result in suites.get(suite, []):
            if not result.us.keys() & contenders[1:]:
                continue
            row = cells.setdefault("{n}, {k}".format(**result.shape), {})
            row[result.shape["m"]] = " / ".join(figure(result, name) for name in contenders)
    ms = sorted({m for row in cells.values() for m in row})
    rows = ([weights, *(row.get(m, "") for m in ms)] for weights, row in cells.items())
    return markdown(["N, K", *(f"M = {m}" for m in ms)], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="JSON Lines from compare.py --output")
    measured = read_suites(parser.parse_args().results)
    if unknown := sorted(measured.keys() - TITLES.keys()):
        raise SystemExit(f"no table has the suites {unknown}")
    suites = {suite: measured[suite] for suite in TITLES if suite in measured}
    print(
        "Geometric means of Kiln's speed:",
        against_peers(suites),
        "Dense FP8 in microseconds, as Kiln / DeepGEMM / cuBLASLt:",
        headline(suites, ["kiln", "deep_gemm", "cublaslt"], in_tflops=False),
        sep="\n\n",
    )
    if any(OPTIONS.keys() & result.us for results in suites.values() for result in results):
        print(
            "\nSpeed over Kiln's default, as the geometric mean and the range:",
            against_default(suites),
            "Dense FP8 in TFLOPS, as NVRTC with PCH / NVRTC / NVCC:",
            headline(suites, ["kiln", "no-pch", "nvcc"], in_tflops=True),
            sep="\n\n",
        )


if __name__ == "__main__":
    main()
