"""Times whole layers beside the bare GEMMs within them, after checking their results."""

import argparse
import functools
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch

sys.path.append(str(Path(__file__).parents[1] / "gemm"))

from cases import TOLERANCE, ceil_div, relative_error
from layers import (
    TOKEN_TOLERANCE,
    Experts,
    exact_linear,
    quantise,
    random_activations,
    random_weights,
    route,
)
from timing import ROTATED_BYTES, Launch, Replay, race

import kiln

Row = tuple[str, dict[str, float]]
Clients = dict[str, kiln.Client]

LINEAR = [(8192, 1536), (7168, 2048), (2624, 6144), (2112, 7168), (4096, 7168), (10240, 5120)]
# Experts, hidden size, an expert's width and top-k.
EXPERTS = [(128, 2048, 768, 8), (256, 7168, 256, 8), (32, 7168, 2048, 1)]
SERVING: dict[str, Any] = {"pdl": True, "constant_weights": True}


def checked(launch: Launch, out: torch.Tensor, exact: torch.Tensor, tolerance: float) -> Launch:
    out.fill_(torch.nan)
    launch(0)
    if not (error := relative_error(out[: len(exact)], exact)) <= tolerance:
        raise SystemExit(f"a layer with the output {list(out.shape)} is wrong by {error:.1e}")
    return launch


def timed(contenders: dict[str, Launch], launches: int, copies: int) -> dict[str, float]:
    return race({name: Replay(launch, launches, copies) for name, launch in contenders.items()})


def race_linear(clients: Clients, m: int, n: int, k: int) -> Row:
    copies = min(ceil_div(ROTATED_BYTES, n * k), 32)
    x, (values, scales) = random_activations(m, k), random_weights(copies, n, k)
    x_fp8, x_scales = quantise(x)
    x_scales = kiln.align_scales(x_scales)
    out, exact = x.new_empty(m, n), exact_linear(x[:64], (values, scales), 0)

    def layer(client: kiln.Client, copy: int) -> None:
        kiln.fp8_linear(x, values[copy], scales[copy], out, client=client, **SERVING)

    def bare(copy: int) -> None:
        kiln.fp8_gemm(x_fp8, x_scales, values[copy], scales[copy], out, **SERVING)

    all_of: dict[str, Launch] = {name: functools.partial(layer, c) for name, c in clients.items()}
    all_of["bare"] = bare
    contenders = {name: checked(launch, out, exact, TOLERANCE) for name, launch in all_of.items()}
    return f"{m} x {n} x {k}", timed(contenders, 32 if m < 512 else 8, copies)


def race_experts(clients: Clients, experts: Experts, top_k: int, tokens: int) -> Row:
    """Each launch has its own routing, so that L2 does not hold the experts that it needs."""
    launches = 16 if tokens <= 8 else 4
    x = random_activations(tokens, experts.hidden)
    routings = [route(tokens, experts.count, top_k) for _ in range(launches)]
    first_ids, first_weights = routings[0]
    out, exact = torch.empty_like(x), experts.exact(x[:2], first_ids[:2], first_weights[:2])
    sizes = [ids.flatten().bincount(minlength=experts.count) for ids, _ in routings]
    rows = tokens * top_k
    inputs = [quantise(random_activations(rows, k)) for k in (experts.hidden, experts.width)]
    outputs = [x.new_empty(rows, n) for n in (2 * experts.width, experts.hidden)]

    def layer(client: kiln.Client, copy: int) -> None:
        experts.run(x, *routings[copy], out, client=client, **SERVING)

    def bare(copy: int) -> None:
        for a, b, d in zip(inputs, (experts.gate_up, experts.down), outputs, strict=True):
            kiln.fp8_grouped_gemm(*a, *b, d, sizes[copy], "sizes", **SERVING)

    contenders = {
        name: checked(functools.partial(layer, client), out, exact, TOKEN_TOLERANCE)
        for name, client in clients.items()
    }
    bare(0)
    name = f"{tokens} tokens, {top_k} of {experts.count} x {experts.hidden} x {experts.width}"
    return name, timed({**contenders, "bare": bare}, launches, launches)


def linear(clients: Clients, rows: list[int] | None) -> Iterator[Row]:
    for n, k in LINEAR:
        yield from (race_linear(clients, m, n, k) for m in rows or (1, 8, 24, 128, 4096))


def moe(clients: Clients, rows: list[int] | None) -> Iterator[Row]:
    for *sizes, top_k in EXPERTS:
        experts = Experts(*sizes)
        for tokens in rows or (1, 8, 64, 256, 1024, 8192):
            yield race_experts(clients, experts, top_k, tokens)


SUITES: dict[str, Callable[[Clients, list[int] | None], Iterator[Row]]] = {
    "linear": linear,
    "moe": moe,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument("--rows", type=int, nargs="+", help="values of M, in place of the usual")
    parser.add_argument("--force-tile", nargs="+", default=[], help="candidates to time as well")
    args = parser.parse_args()
    torch.manual_seed(0)
    forced = {tile: kiln.Client(force_tile=tile) for tile in args.force_tile}
    print(f"{args.suite} on {torch.cuda.get_device_name()}, in microseconds")
    for name, times in SUITES[args.suite]({"layer": kiln.default_client(), **forced}, args.rows):
        cells = "  ".join(f"{contender} {time:7.1f}" for contender, time in times.items())
        print(f"  {name:40} {cells}", flush=True)


if __name__ == "__main__":
    main()
