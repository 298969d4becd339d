"""Times whole layers against vLLM's and FlashInfer's, after checking each result."""

import argparse
import functools
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch

sys.path.append(str(Path(__file__).parents[1] / "gemm"))

import engine_layers
from cases import TOLERANCE, relative_error
from layers import (
    GATED_TOLERANCE,
    TOKEN_TOLERANCE,
    Experts,
    exact_linear,
    random_activations,
    random_weights,
    route,
)
from results import Result, report
from suites import OTHER
from timing import race_launches, rotated_copies

import kiln

Layer = Callable[[int], torch.Tensor]  # Takes the number of a copy of its operands.
Row = tuple[dict[str, int], dict[str, float]]  # The sizes, and each contender's microseconds.

LINEAR = [(8192, 1536), (7168, 2048), (2624, 6144), (2112, 7168), (4096, 7168), (10240, 5120)]
GATED = [(51200, 5120), (4608, 7168), (7168, 8192)]
ROWS = {"1-24": (1, 8, 24), "64-128": (64, 128), "4096": (4096,)}
# Experts, hidden size, an expert's width and top-k.
EXPERTS = [(128, 2048, 768, 8), (256, 7168, 256, 8), (32, 7168, 2048, 1)]
OTHER_EXPERTS = [(128, 4096, 384, 8), (512, 2048, 512, 10), (8, 4096, 3584, 2)]
TOKENS = {"1": (1,), "8-1024": (8, 64, 256, 1024), "8192": (8192,)}

# A rival may round an activation to the other FP8 beside it, or round again before SwiGLU.
RIVAL_TOLERANCE = 2e-2
# The plug-ins launch with these.
SERVING: dict[str, Any] = {"pdl": True, "constant_weights": True}


def check(name: str, layer: Layer, exact: torch.Tensor, tolerance: float) -> None:
    out = layer(0)
    if not (error := relative_error(out[: len(exact)], exact)) <= tolerance:
        raise SystemExit(f"{name}'s output {list(out.shape)} is wrong by {error:.1e}")
    # The allocator would otherwise hand the next contender a right answer.
    out.fill_(torch.nan)


def race_linear(m: int, n: int, k: int, gated: bool) -> Row:
    copies = rotated_copies(n * k)
    x, (values, scales) = random_activations(m, k), random_weights(copies, n, k)
    exact = exact_linear(x[:64], (values, scales), 0, gated)

    def ours(copy: int) -> torch.Tensor:
        out = x.new_empty(m, exact.shape[1])
        kiln.fp8_linear(x, values[copy], scales[copy], out, gated=gated, **SERVING)
        return out

    def theirs(layer: engine_layers.Linear, copy: int) -> torch.Tensor:
        return layer(x, values[copy], scales[copy])

    check("kiln", ours, exact, GATED_TOLERANCE if gated else TOLERANCE)
    layers: dict[str, Layer] = {"kiln": ours}
    for name, layer in engine_layers.linear_layers(m, gated).items():
        layers[name] = functools.partial(theirs, layer)
        check(name, layers[name], exact, RIVAL_TOLERANCE)
    return {"m": m, "n": n, "k": k}, race_launches(layers, 32 if m < 512 else 8, copies)


def race_experts(experts: Experts, top_k: int, tokens: int, skew: float) -> Row:
    """Each launch has its own routing, so that L2 does not hold the experts that it needs."""
    launches = 16 if tokens <= 8 else 4
    x = random_activations(tokens, experts.hidden)
    routings = []
    for _ in range(launches):
        ids, weights = route(tokens, experts.count, top_k, skew)
        routings.append((torch.randperm(experts.count, device="cuda").int()[ids], weights))
    exact = experts.exact(x[:2], routings[0][0][:2], routings[0][1][:2])

    def ours(copy: int) -> torch.Tensor:
        out = torch.empty_like(x)
        experts.run(x, *routings[copy], out, **SERVING)
        return out

    layers: dict[str, Layer] = {
        "kiln": ours,
        "triton": lambda copy: engine_layers.triton_experts(experts, x, *routings[copy]),
    }
    for name, layer in layers.items():
        check(name, layer, exact, TOKEN_TOLERANCE)
    sizes = {"experts": experts.count, "hidden": experts.hidden, "width": experts.width}
    return {"tokens": tokens, **sizes, "top_k": top_k}, race_launches(layers, launches, launches)


def linear(shapes: list[tuple[int, int]], rows: tuple[int, ...], gated: bool) -> Iterator[Row]:
    return (race_linear(m, n, k, gated) for n, k in shapes for m in rows)


def moe(
    shapes: list[tuple[int, int, int, int]], tokens: tuple[int, ...], skew: float
) -> Iterator[Row]:
    for *sizes, top_k in shapes:
        experts = Experts(*sizes)
        yield from (race_experts(experts, top_k, count, skew) for count in tokens)


SUITES = {
    **{f"linear-m{name}": linear(LINEAR, rows, False) for name, rows in ROWS.items()},
    **{f"linear-other-m{name}": linear(OTHER, rows, False) for name, rows in ROWS.items()},
    "gated": linear(GATED, (1, 128, 4096), True),
    **{f"moe-{name}": moe(EXPERTS, tokens, 0) for name, tokens in TOKENS.items()},
    **{f"moe-skewed-{name}": moe(EXPERTS, tokens, 1) for name, tokens in TOKENS.items()},
    **{f"moe-other-{name}": moe(OTHER_EXPERTS, tokens, 0) for name, tokens in TOKENS.items()},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", default=list(SUITES), help=", ".join(SUITES))
    parser.add_argument("--output", type=Path, help="append the results here, as JSON Lines")
    arguments = parser.parse_args()

    # Every contender then quantises with plain scales, as the reference does.
    os.environ["VLLM_USE_DEEP_GEMM_E8M0"] = "0"
    torch.manual_seed(0)
    card = torch.cuda.get_device_name()
    for suite in arguments.suites:
        labelled = (
            ("".join(f"{size:6}" for size in sizes.values()), Result(suite, card, sizes, times))
            for sizes, times in SUITES[suite]
        )
        report(labelled, arguments.output)


if __name__ == "__main__":
    main()
