"""Random operands of the indexer's logits, and an fp64 reference. Shared with the GPU tests."""

from dataclasses import dataclass
from typing import Any

import torch
from cases import POISON, ceil_div, round_up

import kiln

GUARD_ROWS = 2
JUNK_PAGE = 2**31 - 1


def random_fp8(*shape: int) -> torch.Tensor:
    return (torch.randn(shape, device="cuda", dtype=torch.half)).to(torch.float8_e4m3fn)


def guarded(rows: int, columns: int, dtype: torch.dtype) -> tuple[torch.Tensor, torch.Tensor]:
    """A poisoned frame, and the logits inside it."""
    size = (rows + 2 * GUARD_ROWS, round_up(columns + 1, 256))
    frame = torch.full(size, POISON, dtype=dtype, device="cuda")
    return frame, frame[GUARD_ROWS : GUARD_ROWS + rows, :columns]


def exact_row(
    q: torch.Tensor, weights: torch.Tensor, keys: torch.Tensor, scales: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """One row's logits, and for each the size of its terms, to which its error is in proportion."""
    q, weights, keys, scales = (x.double() for x in (q, weights, keys, scales))
    logits = (keys @ q.T).relu() @ weights * scales
    return logits, (keys.square() @ q.square().T @ weights.square()).sqrt() * scales.abs()


@dataclass
class Ragged:
    starts: torch.Tensor
    ends: torch.Tensor
    key_count: int
    heads: int = 64
    head_dim: int = 128
    form: str = "compressed"
    dtype: torch.dtype = torch.float32

    def __post_init__(self) -> None:
        rows = len(self.starts)
        self.q = random_fp8(rows, self.heads, self.head_dim)
        self.weights = torch.randn(rows, self.heads, device="cuda")
        self.keys = random_fp8(self.key_count, self.head_dim)
        self.scales = torch.rand(self.key_count, device="cuda") + 0.5
        self.frame, self.logits = guarded(rows, self.key_count, self.dtype)
        out_dtype = str(self.dtype).removeprefix("torch.")
        sizes = {"heads": self.heads, "head_dim": self.head_dim}
        self.op = kiln.op("mqa-logits", client=None, form=self.form, out_dtype=out_dtype, **sizes)

    def run(self, **options: Any) -> None:
        operands = (self.q, self.keys, self.scales, self.weights, self.starts, self.ends)
        self.op(*operands, self.logits, **options)

    def reference(self, row: int) -> tuple[int, torch.Tensor, torch.Tensor]:
        """The column of a row's first logit, and the result of `exact_row`."""
        start, end = (int(x[row].clamp(0, self.key_count)) for x in (self.starts, self.ends))
        exact = exact_row(
            self.q[row], self.weights[row], self.keys[start:end], self.scales[start:end]
        )
        return 0 if self.form == "compressed" else start, *exact


@dataclass
class Paged:
    """Pages are shuffled, and the block table holds junk past each request's length."""

    lengths: torch.Tensor  # It has a row for each request and a column for each of its tokens.
    heads: int = 64
    head_dim: int = 128
    page_size: int = 64
    page_gap: int = 0
    dtype: torch.dtype = torch.float32
    copies: int = 1  # Each has its own pages, so that L2 cannot hold those of the next launch.

    def __post_init__(self) -> None:
        requests, tokens = self.lengths.shape
        self.q = random_fp8(requests, tokens, self.heads, self.head_dim)
        self.weights = torch.randn(requests * tokens, self.heads, device="cuda")
        longest = max(int(self.lengths.max()), 1)
        self.frame, self.logits = guarded(requests * tokens, longest, self.dtype)

        places = torch.arange(ceil_div(longest, self.page_size) + 1, device="cuda")
        used = (places * self.page_size < self.lengths.amax(1, keepdim=True)).repeat(
            self.copies, 1, 1
        )
        pages = int(used.sum())
        self.tables = torch.full(used.shape, JUNK_PAGE, dtype=torch.int32, device="cuda")
        self.tables[used] = torch.randperm(pages, dtype=torch.int32, device="cuda")

        key_bytes = self.page_size * self.head_dim
        page_bytes = key_bytes + 4 * self.page_size
        size = (pages + 1, page_bytes + self.page_gap)
        memory = torch.empty(size, dtype=torch.uint8, device="cuda")[:, :page_bytes]
        self.cache = memory.view(-1, self.page_size, 1, self.head_dim + 4)
        self.keys = memory[:, :key_bytes].view(torch.float8_e4m3fn)
        self.keys.copy_(random_fp8(*self.keys.shape))
        self.scales = memory[:, key_bytes:].view(torch.float32).uniform_(0.5, 1.5)
        self.op = kiln.op(
            "paged-mqa-logits",
            heads=self.heads,
            head_dim=self.head_dim,
            page_size=self.page_size,
            next_n=tokens,
            out_dtype=str(self.dtype).removeprefix("torch."),
        )

    def run(self, copy: int = 0, **options: Any) -> None:
        operands = (self.q, self.cache, self.weights, self.lengths, self.tables[copy])
        self.op(*operands, self.logits, **options)

    def reference(self, row: int) -> tuple[int, torch.Tensor, torch.Tensor]:
        """As `Ragged.reference`, for the first copy."""
        request, token = divmod(row, self.lengths.shape[1])
        length = int(self.lengths[request, token])
        pages = self.tables[0, request, : ceil_div(length, self.page_size)].long()
        keys = self.keys.view(torch.uint8)[pages].view(torch.float8_e4m3fn)
        keys, scales = keys.reshape(-1, self.head_dim), self.scales[pages].flatten()
        return 0, *exact_row(
            self.q[request, token], self.weights[row], keys[:length], scales[:length]
        )


def worst_error(case: Ragged | Paged, logits: torch.Tensor, row: int) -> float:
    """As a share of the bound of docs/sparse-attention.md, so that 1 is the most that is right."""
    first, exact, size = case.reference(row)
    rounding = 2.0**-8 if logits.dtype == torch.bfloat16 else 0
    error = (logits[row, first : first + len(exact)].double() - exact).abs()
    share = (error / (2.0**-8 * size + rounding * exact.abs())).nan_to_num(torch.inf)
    return float(share.max()) if len(exact) else 0.0
