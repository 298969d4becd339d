"""Runs each of the stand-in's kernels through the real DeepGEMM as well, and compares the two.

The findings stay on the GPU, so the check is captured in the engine's graphs and repeats in every
replay.
"""

import functools
import re
from collections.abc import Callable
from typing import Any

import deep_gemm
import torch

# Each library may be this far from the exact product, most of which is the rounding to bf16.
TOLERANCE = 2e-3
GROUP_ALIGNMENT = 128
_GEMM = re.compile(r"\w*(fp8|bf16|fp8_fp4)_\w*gemm_[nt][nt]\w*")


def defined_rows(name: str, d: torch.Tensor, groups: Any, prefix_sums: bool) -> torch.Tensor:
    """Which rows of `d` belong to a group. What the others hold is each library's own affair."""
    rows = torch.arange(d.shape[-2], device=d.device)
    if "m_grouped" not in name:
        return rows >= 0
    if "masked" in name:
        return torch.lt(rows, groups[:, None])
    if not prefix_sums:
        return torch.ge(groups, 0)
    ends = groups[:, None]
    starts = torch.cat([ends[:1] * 0, -(-ends[:-1] // GROUP_ALIGNMENT) * GROUP_ALIGNMENT])
    return torch.any((starts <= rows) & (rows < ends), dim=0)


def relative_difference(ours: torch.Tensor, theirs: torch.Tensor, rows: torch.Tensor) -> Any:
    """Infinite if only one has a NaN. Engines warm up on whatever was in memory."""
    differs = rows[..., None] & (ours != theirs) & ~(ours.isnan() & theirs.isnan())
    norm = functools.partial(torch.linalg.vector_norm, dtype=torch.float32)
    error = norm(torch.where(differs, ours - theirs, 0))
    size = norm(torch.where(rows[..., None] & theirs.isfinite(), theirs, 0))
    return torch.where(error == 0, 0, error / size).nan_to_num(torch.inf, torch.inf)


class Checker:
    """Create it before the engine looks up `deep_gemm`'s functions."""

    def __init__(self) -> None:
        if deep_gemm.__version__.endswith("+kiln"):
            raise SystemExit("the checking mode needs a real DeepGEMM")
        self._worst = torch.zeros((), device="cuda")
        self._compared = torch.zeros((), dtype=torch.int64, device="cuda")
        self._differing = torch.zeros_like(self._compared)
        for name, function in list(vars(deep_gemm).items()):
            if name == "tf32_hc_prenorm_gemm":
                setattr(deep_gemm, name, self._checked_prenorm(function))
            elif name == "fp8_einsum":
                setattr(deep_gemm, name, self._checked_einsum(function))
            elif name in ("fp8_fp4_mqa_logits", "fp8_fp4_paged_mqa_logits"):
                setattr(deep_gemm, name, self._checked_logits(function, "paged" in name))
            elif _GEMM.fullmatch(name) and not name.startswith("k_grouped"):
                setattr(deep_gemm, name, self._checked(name, function))

    def _checked(self, name: str, stand_in: Any) -> Callable[..., None]:
        @functools.wraps(stand_in)
        def call(a: Any, b: Any, d: torch.Tensor, *args: Any, **kwargs: Any) -> None:
            theirs = d.clone()
            stand_in.__wrapped__(a, b, theirs, *args, **kwargs)
            stand_in(a, b, d, *args, **kwargs)
            named = (kwargs.get(key) for key in ("grouped_layout", "m_indices", "masked_m"))
            groups = next((value for value in (*args, *named) if value is not None), None)
            rows = defined_rows(name, d, groups, kwargs.get("use_psum_layout", False))
            self._compare(d, theirs, rows)

        return call

    def _checked_prenorm(self, stand_in: Any) -> Callable[..., None]:
        @functools.wraps(stand_in)
        def call(a: Any, b: Any, d: Any, sqr_sum: Any, *args: Any, **kwargs: Any) -> None:
            their_d, their_sums = d.clone(), sqr_sum.clone()
            stand_in.__wrapped__(a, b, their_d, their_sums, *args, **kwargs)
            stand_in(a, b, d, sqr_sum, *args, **kwargs)
            rows = torch.ones(len(a), dtype=torch.bool, device=d.device)
            for pair in ((d, their_d), (sqr_sum[..., None], their_sums[..., None])):
                # Each library cuts K into partial sums its own way.
                ours, theirs = (x.sum(0) if d.dim() == 3 else x for x in pair)
                self._compare(ours, theirs, rows)

        return call

    def _checked_einsum(self, stand_in: Any) -> Callable[..., None]:
        @functools.wraps(stand_in)
        def call(expr: str, a: Any, b: Any, d: torch.Tensor, *args: Any, **kwargs: Any) -> None:
            theirs = d.clone()
            stand_in.__wrapped__(expr, a, b, theirs, *args, **kwargs)
            stand_in(expr, a, b, d, *args, **kwargs)
            self._compare(d, theirs, d.new_ones(d.shape[:-1], dtype=torch.bool))

        return call

    def _checked_logits(self, stand_in: Any, is_paged: bool) -> Callable[..., torch.Tensor]:
        """vLLM passes the operands in order, and each row's logits start at its first column."""

        @functools.wraps(stand_in)
        def call(*args: Any, **kwargs: Any) -> torch.Tensor:
            theirs = stand_in.__wrapped__(*args, **kwargs)
            ours: torch.Tensor = stand_in(*args, **kwargs)
            lengths = args[3].flatten() if is_paged else args[4] - args[3]
            defined = torch.arange(ours.shape[1], device=ours.device) < lengths[:, None]
            self._compare(ours.where(defined, 0), theirs.where(defined, 0), lengths > 0)
            return ours

        return call

    def _compare(self, ours: torch.Tensor, theirs: torch.Tensor, rows: torch.Tensor) -> None:
        difference = relative_difference(ours, theirs, rows)
        torch.maximum(self._worst, difference, out=self._worst)
        self._compared.add_(1)
        self._differing.add_(difference > TOLERANCE)

    def summary(self) -> dict[str, float]:
        return {
            "compared": self._compared.item(),
            "differing": self._differing.item(),
            "worst": self._worst.item(),
        }
