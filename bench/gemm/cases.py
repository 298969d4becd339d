"""Random operands for every family, and an fp64 reference. Shared with the GPU tests."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import Any

import torch

import kiln

BLOCK = 128  # Of FP8 scales, and of contiguous groups.
TOLERANCE = 2e-3
POISON = -24576.0  # Exact in bf16, and far from any result.
GUARD_ROWS = 3


def ceil_div(x: int, y: int) -> int:
    return -(-x // y)


def round_up(x: int, y: int) -> int:
    return ceil_div(x, y) * y


@dataclass(frozen=True)
class Shape:
    dtype: str  # "fp8", "bf16", or "tf32" for HyperConnection.
    m: int  # Masked groups: the capacity of each. Other groups: ignored.
    n: int
    k: int
    layout: str = "nt"
    grouping: str = ""
    group_rows: tuple[int, ...] = ()
    fp32_output: bool = False
    accumulate: bool = False
    splits: int = 0
    transposed_scales: bool = False  # A's row-major and B's column-major.

    def group_starts(self) -> list[int]:
        """The first row of each group, then the number of rows, as if A were one matrix."""
        if self.grouping == "counts":
            heights = [self.m] * len(self.group_rows)
        elif self.grouping in ("index", "prefix-sum"):
            heights = [round_up(rows, BLOCK) for rows in self.group_rows]
        else:
            heights = list(self.group_rows or [self.m])
        return [0, *itertools.accumulate(heights)]

    def expected_m(self) -> int:
        return ceil_div(sum(self.group_rows), max(len(self.group_rows), 1))


def random_matrices(
    batch: int, rows: int, columns: int, dtype: torch.dtype, transposed: bool
) -> torch.Tensor:
    """Lines are padded to TMA's 16 bytes with NaN, which a kernel must never read."""
    lines, length = (columns, rows) if transposed else (rows, columns)
    padded = torch.empty(batch, lines, round_up(length, 16), dtype=dtype, device="cuda")
    for matrix in padded:
        values = torch.randn(matrix.shape, device="cuda")
        # Quantisation spreads a block's values over FP8's whole range.
        values = (values * 128).clamp(-448, 448) if dtype == torch.float8_e4m3fn else values
        values[:, length:] = torch.nan
        matrix.copy_(values)
    return padded[..., :length].mT if transposed else padded[..., :length]


def random_scales(batch: int, rows: int, k: int, column_major: bool) -> torch.Tensor:
    blocks = ceil_div(k, BLOCK)
    size = (batch, blocks, round_up(rows, 4)) if column_major else (batch, rows, blocks)
    scales = (torch.rand(size, device="cuda") + 0.5) / 128
    return scales.mT[:, :rows] if column_major else scales


def dequantise(values: torch.Tensor, scales: torch.Tensor | None, rows: int) -> torch.Tensor:
    if scales is None:
        return values.double()
    full = scales.double().repeat_interleave(rows, 0).repeat_interleave(BLOCK, 1)
    return values.double() * full[: values.shape[0], : values.shape[1]]


class Case:
    """The operands of one launch. `b`, `b_scales` hold `copies` sets of weights to rotate over."""

    def __init__(self, shape: Shape, copies: int = 1, guarded: bool = True) -> None:
        self.shape = shape
        groups = max(len(shape.group_rows), 1)
        masked = shape.grouping == "counts"
        batch, m = (groups, shape.m) if masked else (1, shape.group_starts()[-1])
        fp8, hc = shape.dtype == "fp8", shape.dtype == "tf32"
        a_type = torch.float8_e4m3fn if fp8 else torch.bfloat16
        b_type = torch.float32 if hc else a_type
        a_index = slice(None) if masked else 0
        b_index = slice(None) if shape.grouping else 0

        self.a = random_matrices(batch, m, shape.k, a_type, shape.layout[0] == "t")[a_index]
        self.b = [
            random_matrices(groups, shape.n, shape.k, b_type, shape.layout[1] == "n")[b_index]
            for _ in range(copies)
        ]
        self.a_scales = random_scales(batch, m, shape.k, not shape.transposed_scales)[a_index]
        self.b_scales = [
            random_scales(groups, ceil_div(shape.n, BLOCK), shape.k, shape.transposed_scales)[
                b_index
            ]
            for _ in range(copies)
        ]
        self.groups = self._describe_groups(m)

        d_type = torch.float32 if hc or shape.fp32_output else torch.bfloat16
        guard = GUARD_ROWS if guarded else 0
        size = (shape.splits or batch, m + 2 * guard, round_up(shape.n + guard, 8))
        self.frame = torch.full(size, POISON, dtype=d_type, device="cuda")
        self.d = self.frame[:, guard : guard + m, : shape.n][
            slice(None) if shape.splits else a_index
        ]
        self.c = random_matrices(1, m, shape.n, d_type, False)[0] if shape.accumulate else None
        self.square_sums = torch.full(self.d.shape[:-1], POISON, device="cuda")

    def _describe_groups(self, m: int) -> torch.Tensor:
        rows, starts = self.shape.group_rows, self.shape.group_starts()
        entries = list(rows)
        if self.shape.grouping == "index":
            entries = [-1] * m
            for group, (start, count) in enumerate(zip(starts, rows, strict=False)):
                entries[start : start + count] = [group] * count
        elif self.shape.grouping in ("prefix-sum", "offsets"):
            entries = [start + count for start, count in zip(starts, rows, strict=False)]
        dtype = torch.int64 if self.shape.grouping == "sizes" else torch.int32
        return torch.tensor(entries, dtype=dtype, device="cuda")

    def run(self, copy: int = 0, **options: Any) -> None:
        shape, b = self.shape, self.b[copy]
        grouping: Any = (self.groups, shape.grouping, shape.expected_m())
        if shape.dtype == "tf32":
            kiln.hc_prenorm_gemm(self.a, b, self.d, self.square_sums, **options)
        elif shape.dtype == "bf16" and shape.grouping:
            kiln.bf16_grouped_gemm(self.a, b, self.d, *grouping, **options)
        elif shape.dtype == "bf16":
            kiln.bf16_gemm(self.a, b, self.d, self.c, **options)
        else:
            operands = (self.a, self.a_scales, b, self.b_scales[copy], self.d)
            if shape.grouping:
                kiln.fp8_grouped_gemm(*operands, *grouping, **options)
            else:
                kiln.fp8_gemm(*operands, **options)

    def valid_rows(self, tensor: torch.Tensor) -> list[torch.Tensor]:
        """Each group's rows of a tensor that is laid out like A."""
        counts = self.shape.group_rows or (self.shape.m,)
        if self.shape.grouping == "counts":
            return [tensor[group, :count] for group, count in enumerate(counts)]
        starts = self.shape.group_starts()
        return [tensor[start : start + count] for start, count in zip(starts, counts, strict=False)]

    def result(self) -> torch.Tensor:
        d = self.d.double().sum(0) if self.shape.splits else self.d
        return torch.cat(self.valid_rows(d))

    def reference(self, power: int = 1) -> torch.Tensor:
        """The valid rows of D for the first weights; with `power` 2, each sum's squared terms."""
        fp8 = self.shape.dtype == "fp8"
        weights, scales = self.b[0], self.b_scales[0]
        if not self.shape.grouping:
            weights, scales = weights[None], scales[None]
        products = [
            dequantise(a, a_scales if fp8 else None, 1).pow(power)
            @ dequantise(b, b_scales if fp8 else None, BLOCK).pow(power).T
            for a, a_scales, b, b_scales in zip(
                self.valid_rows(self.a),
                self.valid_rows(self.a_scales),
                weights,
                scales,
                strict=True,
            )
        ]
        product = torch.cat(products)
        return product if self.c is None else product + self.c.double().pow(power)


def relative_error(result: torch.Tensor, reference: torch.Tensor) -> float:
    error = float((result.double() - reference).norm())
    return error / float(reference.norm()) if error else 0.0
