"""Times Kiln's planned kernels against their peers, all in one run, after checking each result."""

from __future__ import annotations

import argparse
import dataclasses
import functools
from pathlib import Path
from typing import Any

import rivals
import torch
from cases import POISON, TOLERANCE, Case, Shape, relative_error
from results import OPTIONS, Result, report
from suites import SUITES
from timing import Replay, launches_per_graph, race, weight_copies

import kiln


@functools.cache
def kiln_options(column: str) -> dict[str, Any]:
    options: dict[str, dict[str, Any]] = {
        "kiln": {},
        "constant": {"constant_weights": True},
        "nvcc": {"client": kiln.Client(compiler="nvcc")},
        "no-pch": {"client": kiln.Client(compiler="nvrtc-no-pch")},
        "mma": {"client": kiln.Client(force_tile="mma")},
    }
    return {"pdl": True, **options[column]}


def measure(shape: Shape, columns: list[str], deep_gemm: Any) -> dict[str, float]:
    copies = weight_copies(shape)
    case = Case(shape, copies, guarded=False)
    contenders: dict[str, rivals.Contender | None] = {
        column: rivals.Contender(functools.partial(case.run, **kiln_options(column)), case.result)
        for column in columns
    }
    contenders["deep_gemm"] = rivals.deep_gemm(case, deep_gemm)
    contenders["cublaslt"] = rivals.cublaslt(case)
    contenders["grouped_mm"] = rivals.grouped_mm(case)

    reference = case.reference()
    replays = {}
    for name, contender in contenders.items():
        if contender is None:
            continue
        case.frame.fill_(POISON)
        contender.launch(0)
        error = relative_error(contender.result(), reference)
        if not error <= TOLERANCE:
            raise SystemExit(f"{name} is wrong on {shape}: relative error {error:.2e}")
        replays[name] = Replay(contender.launch, launches_per_graph(shape), copies)
    return race(replays, rounds=5 if shape.grouping else 7)


def describe(shape: Shape) -> str:
    rows = f"{len(shape.group_rows)}x{shape.expected_m()}" if shape.grouping else str(shape.m)
    return f"{rows:>8} {shape.n:>6} {shape.k:>6}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", default=list(SUITES), help=", ".join(SUITES))
    parser.add_argument("--also", action="append", default=[], choices=OPTIONS)
    parser.add_argument("--output", type=Path, help="append the results here, as JSON Lines")
    arguments = parser.parse_args()

    torch.manual_seed(0)
    deep_gemm = rivals.import_deep_gemm()
    card = torch.cuda.get_device_name()

    def run(suite: str, shape: Shape) -> tuple[str, Result]:
        times = measure(shape, ["kiln", *arguments.also], deep_gemm)
        return describe(shape), Result(suite, card, dataclasses.asdict(shape), times)

    for suite in arguments.suites:
        report((run(suite, shape) for shape in SUITES[suite]), arguments.output)


if __name__ == "__main__":
    main()
