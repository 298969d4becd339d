"""The two layers as both engines need them: with any leading axes, and with a result to return."""

from dataclasses import dataclass, field
from typing import Any

import torch

import kiln
from kiln import _layers
from kiln._client import options
from kiln.plugins import _loading
from kiln.stand_in._launch import leave_unannounced
from kiln.stand_in._settings import is_batch_invariant

BLOCK = [128, 128]
OTHER_BLOCKS = "its blocks must be 128 by 128"
OTHER_RANKS = "its experts send no tokens to other ranks"
UNSUMMED = "the model sums their experts' results itself"
# An engine changes weights only between steps, so a launch may read them as the one before it ends.
_EARLY: dict[str, Any] = {"pdl": True, "constant_weights": True}


# A graph cannot hold a log call. So under torch.compile this runs once, as the call is traced.
@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def declines(cause: str) -> bool:
    _loading.warn_once(cause)
    return False


def accepts(condition: bool, otherwise: str) -> bool:
    """What `require` is to a layer, this is to one call of a layer that Kiln has taken."""
    return condition or declines(otherwise)


def accepts_input(x: object) -> bool:
    is_bf16 = isinstance(x, torch.Tensor) and x.dtype == torch.bfloat16
    return accepts(is_bf16, "their input is quantised already, or is not bf16")


@dataclass(frozen=True)
class Linear:
    n: int
    k: int
    power_of_two_from: int | None  # Scales are plain for fewer rows, or for all if this is None.
    batch_invariant: bool = field(default_factory=is_batch_invariant)

    def plans(self, gated: bool = False) -> list[_loading.Plan]:
        """One for each rounding of scales that a launch may have."""

        def plan(power_of_two: bool, max_m: int | None = None) -> _loading.Plan:
            form = {"gated": gated, "fp8_out": gated}
            problem = _layers.linear_problem(self.n, self.k, power_of_two, **form)
            return _loading.Plan(*problem, self.batch_invariant, max_m)

        if self.power_of_two_from is None:
            return [plan(power_of_two=False)]
        if self.power_of_two_from == 0:
            return [plan(power_of_two=True)]
        return [plan(power_of_two=False, max_m=self.power_of_two_from - 1), plan(power_of_two=True)]

    def announce(self) -> None:
        for plan in self.plans():
            _loading.announce(plan)
        leave_unannounced(self.n, self.k)

    def load(self, weights: torch.Tensor, scales: torch.Tensor) -> None:
        """Fails, naming the cause, unless every launch with these weights will work."""
        for plan in self.plans():
            _loading.load(plan)
        x, out = (weights.new_empty(1, size, dtype=torch.bfloat16) for size in (self.k, self.n))
        self.launch(x, weights, scales, out, load_only=True)

    def launch(
        self,
        x: torch.Tensor,
        weights: torch.Tensor,
        scales: torch.Tensor,
        out: torch.Tensor,
        out_scales: torch.Tensor | None = None,
        *,
        load_only: bool = False,
    ) -> None:
        """With `out_scales`, the layer is gated and gives FP8."""
        gated = out_scales is not None
        arguments = (x, weights, scales, None, out, out_scales, None, gated, self.power_of_two_from)
        if load_only:
            check = options(None, batch_invariant=self.batch_invariant, load_only=True)
            _layers.launch_linear(None, check, *arguments)
        else:
            _layers.launch_or_trace_linear(
                arguments, batch_invariant=self.batch_invariant, **_EARLY
            )

    def __call__(
        self,
        x: torch.Tensor,
        weights: torch.Tensor,
        scales: torch.Tensor,
        bias: torch.Tensor | None,
        x_scales: torch.Tensor | None = None,
    ) -> torch.Tensor:
        """With `x_scales`, x is what `Gated` gave."""
        rows = x.reshape(-1, self.k).contiguous()
        out = rows.new_empty(rows.shape[0], self.n, dtype=torch.bfloat16)
        if x_scales is None:
            self.launch(rows, weights, scales, out)
        else:
            how = {"batch_invariant": self.batch_invariant, **_EARLY}
            kiln.fp8_gemm(rows, x_scales, weights, scales, out, **how)
        # Only the call tells whether this rank adds a bias, which is too late to choose kernels.
        if bias is not None:
            out += bias
        return out.view(*x.shape[:-1], self.n)


@dataclass(frozen=True)
class Gated:
    """An MLP's first layer, with the SwiGLU and the quantising that would follow it."""

    gate_up: Linear

    def plans(self) -> list[_loading.Plan]:
        """Its own, and that of the down projection's bare product."""
        down = f"n={self.gate_up.k},k={self.gate_up.n // 2}"
        own = self.gate_up.plans(gated=True)
        return [*own, _loading.Plan("gemm", down, self.gate_up.batch_invariant)]

    def announce(self) -> None:
        for plan in self.plans():
            _loading.announce(plan)

    def load(self, weights: torch.Tensor, scales: torch.Tensor) -> None:
        """Fails, naming the cause, unless every launch with these weights will work."""
        for plan in self.plans():
            _loading.load(plan)
        x = weights.new_empty(1, self.gate_up.k, dtype=torch.bfloat16)
        self.gate_up.launch(x, weights, scales, *self._outputs(x), load_only=True)

    def _outputs(self, rows: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        m, width = rows.shape[0], self.gate_up.n // 2
        values = rows.new_empty(m, width, dtype=torch.float8_e4m3fn)
        # The product reads a column of scales at a time.
        return values, rows.new_empty(width // BLOCK[1], m, dtype=torch.float32).T

    def __call__(
        self, rows: torch.Tensor, weights: torch.Tensor, scales: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        out, out_scales = self._outputs(rows)
        self.gate_up.launch(rows.contiguous(), weights, scales, out, out_scales)
        return out, out_scales


@dataclass(frozen=True)
class Experts:
    """Its `weights` are gate_up, its scales, down and its scales."""

    experts: int
    hidden: int
    width: int
    top_k: int
    all_experts: int  # The length of the expert map, or 0 if there is none.
    power_of_two_scales: bool

    def plan(self) -> _loading.Plan:
        # The expert layer is batch-invariant without being asked.
        return _loading.Plan(*_layers.moe_problem(**vars(self)), batch_invariant=False)

    def load(self, weights: tuple[torch.Tensor, ...], expert_map: torch.Tensor | None) -> None:
        """Fails, naming the cause, unless every launch with these weights will work."""
        _loading.load(self.plan())
        x = weights[0].new_empty(1, self.hidden, dtype=torch.bfloat16)
        routing = (x.new_empty(1, self.top_k, dtype=its) for its in (torch.int32, torch.float32))
        operands = (x, *routing, *weights, x, expert_map, None)
        _layers.launch_moe(None, options(None, load_only=True), *operands, self.power_of_two_scales)

    def takes(self, x: object, ids: torch.Tensor, down: torch.Tensor) -> bool:
        """An engine may give a loaded layer other experts, which need other kernels."""
        is_as_loaded = ids.shape[1] == self.top_k and down.shape[0] == self.experts
        return accepts_input(x) and accepts(is_as_loaded, "their experts have changed since load")

    def __call__(
        self,
        x: torch.Tensor,
        ids: torch.Tensor,
        routing_weights: torch.Tensor,
        weights: tuple[torch.Tensor, ...],
        out: torch.Tensor,
        expert_map: torch.Tensor | None = None,
    ) -> torch.Tensor:
        gate_up, gate_up_scales, down, down_scales = weights
        kiln.fp8_moe(
            x.contiguous(),
            ids.to(torch.int32).contiguous(),
            routing_weights.float().contiguous(),
            gate_up,
            gate_up_scales,
            down,
            down_scales,
            out,
            expert_map=expert_map,
            power_of_two_scales=self.power_of_two_scales,
            **_EARLY,
        )
        return out
