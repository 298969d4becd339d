"""Times the indexer's logits and the batched product against DeepGEMM, after checking results."""

import argparse
import functools
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch

sys.path.append(str(Path(__file__).parents[1] / "gemm"))

import rivals
from cases import TOLERANCE, dequantise, relative_error
from indexer import Paged, Ragged, random_fp8, worst_error
from results import Result, report
from timing import Launch, race_launches, rotated_copies

import kiln

Row = tuple[str, dict[str, float]]

RAGGED = [(2048, 8192), (4096, 32768), (512, 131072)]  # Rows and keys.
PAGED = [(1, 1, 32768), (8, 1, 8192), (64, 1, 8192), (64, 2, 32768), (256, 1, 4096), (64, 4, 8192)]
BATCHED_N, BATCHED_K = 1024, 4096


def timed(ours: Launch, theirs: Launch, launches: int, copies: int) -> dict[str, float]:
    return race_launches({"kiln": ours, "deep_gemm": theirs}, launches, copies)


def check_logits(case: Ragged | Paged, theirs: torch.Tensor) -> None:
    case.run()
    for name, logits in (("kiln", case.logits), ("deep_gemm", theirs)):
        for row in (0, len(logits) // 2, len(logits) - 1):
            if not (error := worst_error(case, logits, row)) <= 1:
                raise SystemExit(f"{name} is wrong in row {row}, by {error:.1f} times the bound")


def race_ragged(deep_gemm: Any, heads: int, rows: int, keys: int) -> Row:
    ends = torch.arange(keys - rows + 1, keys + 1, dtype=torch.int32, device="cuda")
    case = Ragged(torch.zeros_like(ends), ends, keys, heads)

    def theirs(copy: int) -> Any:
        kv = (case.keys, case.scales)
        return deep_gemm.fp8_fp4_mqa_logits(
            (case.q, None), kv, case.weights, case.starts, ends, max_seqlen_k=keys
        )

    check_logits(case, theirs(0))
    return f"{heads} heads, {rows} x {keys}", timed(lambda _: case.run(pdl=True), theirs, 2, 1)


def race_paged(deep_gemm: Any, heads: int, lengths: torch.Tensor, name: str) -> Row:
    """DeepGEMM's schedule is made once, outside the timing, as engines share it between layers."""
    copies = rotated_copies(int(lengths[:, 0].sum()) * 132)
    case = Paged(lengths, heads, copies=copies)
    case.tables.masked_fill_(case.tables >= len(case.cache), 0)  # DeepGEMM may follow junk.
    # For four tokens, two of its blocks share each slot.
    slots = deep_gemm.get_num_sms() // (2 if lengths.shape[1] == 4 else 1)
    schedule = deep_gemm.get_paged_mqa_logits_metadata(lengths, 64, slots)

    def theirs(copy: int) -> Any:
        operands = ((case.q, None), case.cache, case.weights, lengths, case.tables[copy])
        return deep_gemm.fp8_fp4_paged_mqa_logits(*operands, schedule, case.logits.shape[1])

    check_logits(case, theirs(0))
    return f"{heads} heads, {name}", timed(
        functools.partial(case.run, pdl=True), theirs, 32, copies
    )


def race_batched(deep_gemm: Any, groups: int, tokens: int) -> Row:
    copies = rotated_copies(groups * BATCHED_N * BATCHED_K)
    a = random_fp8(tokens, groups, BATCHED_K)
    # Engines hand DeepGEMM the scales in this order, which spares it a transposing kernel.
    a_scales = kiln.align_scales(torch.rand(groups, tokens, BATCHED_K // 128, device="cuda"))
    a_scales = a_scales.transpose(0, 1)
    b = [random_fp8(groups, BATCHED_N, BATCHED_K) for _ in range(copies)]
    b_scales = torch.rand(groups, BATCHED_N // 128, BATCHED_K // 128, device="cuda")
    d = torch.empty(tokens, groups, BATCHED_N, dtype=torch.bfloat16, device="cuda")
    op = kiln.op("batched", n=BATCHED_N, k=BATCHED_K, groups=groups)

    def ours(copy: int) -> None:
        op(a, a_scales, b[copy], b_scales, d, pdl=True)

    def theirs(copy: int) -> None:
        deep_gemm.fp8_einsum("bhr,hdr->bhd", (a, a_scales), (b[copy], b_scales), d)

    last = dequantise(a[:, -1], a_scales[:, -1], 1) @ dequantise(b[0][-1], b_scales[-1], 128).T
    for launch in (ours, theirs):
        d.zero_()
        launch(0)
        if not relative_error(d[:, -1], last) <= TOLERANCE:
            raise SystemExit(f"{launch.__name__} is wrong for {tokens} tokens of {groups} groups")
    return f"{groups} groups, {tokens} tokens", timed(
        ours, theirs, 32 if tokens < 512 else 8, copies
    )


def ragged(deep_gemm: Any) -> Iterator[Row]:
    return (race_ragged(deep_gemm, heads, *size) for heads in (64, 32) for size in RAGGED)


def paged(deep_gemm: Any) -> Iterator[Row]:
    for requests, tokens, length in PAGED:
        lengths = torch.full((requests, tokens), length, dtype=torch.int32, device="cuda")
        yield race_paged(deep_gemm, 64, lengths, f"{requests} x {tokens} x {length}")
    lengths = torch.full((64, 1), 1024, dtype=torch.int32, device="cuda")
    lengths[20] *= 100
    yield race_paged(deep_gemm, 64, lengths, "64 x 1 x 1024, and one 100 times as long")


def batched(deep_gemm: Any, tokens: tuple[int, ...]) -> Iterator[Row]:
    return (race_batched(deep_gemm, groups, count) for groups in (1, 8) for count in tokens)


SUITES: dict[str, Callable[[Any], Iterator[Row]]] = {
    "ragged": ragged,
    "paged": paged,
    "batched-decode": functools.partial(batched, tokens=(1, 16, 128)),
    "batched-prefill": functools.partial(batched, tokens=(4096,)),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", default=list(SUITES), help=", ".join(SUITES))
    arguments = parser.parse_args()
    torch.manual_seed(0)
    deep_gemm = rivals.import_deep_gemm()
    card = torch.cuda.get_device_name()
    for suite in arguments.suites:
        rows = SUITES[suite](deep_gemm)
        report(((f"{name:52}", Result(suite, card, {}, times)) for name, times in rows), None)


if __name__ == "__main__":
    main()
