"""The two layers as both engines need them: with any leading axes, and with a result to return."""

from dataclasses import dataclass, field

import torch

import kiln
from kiln import _layers
from kiln._client import options
from kiln.plugins import _loading
from kiln.stand_in._settings import is_batch_invariant

BLOCK = [128, 128]


def is_bf16(x: object) -> bool:
    """False also for activations that a fused kernel of the engine's has quantised already."""
    return isinstance(x, torch.Tensor) and x.dtype == torch.bfloat16


@dataclass(frozen=True)
class Linear:
    n: int
    k: int
    power_of_two_scales: bool
    batch_invariant: bool = field(default_factory=is_batch_invariant)

    def plan(self) -> _loading.Plan:
        problem = _layers.linear_problem(self.n, self.k, self.power_of_two_scales)
        return _loading.Plan(*problem, self.batch_invariant)

    def load(self, weights: torch.Tensor, scales: torch.Tensor) -> None:
        """Fails, naming the cause, unless every launch with these weights will work."""
        _loading.load(self.plan())
        x, out = (weights.new_empty(1, size, dtype=torch.bfloat16) for size in (self.k, self.n))
        check = options(None, batch_invariant=self.batch_invariant, load_only=True)
        operands = (x, weights, scales, None, out, None, None)
        _layers.launch_linear(None, check, *operands, False, self.power_of_two_scales)

    def __call__(
        self,
        x: torch.Tensor,
        weights: torch.Tensor,
        scales: torch.Tensor,
        bias: torch.Tensor | None,
    ) -> torch.Tensor:
        rows = x.reshape(-1, self.k).contiguous()
        out = rows.new_empty(rows.shape[0], self.n)
        kiln.fp8_linear(
            rows,
            weights,
            scales,
            out,
            power_of_two_scales=self.power_of_two_scales,
            batch_invariant=self.batch_invariant,
            pdl=True,
        )
        # Only the call tells whether this rank adds a bias, which is too late to choose kernels.
        if bias is not None:
            out += bias
        return out.view(*x.shape[:-1], self.n)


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
        return is_bf16(x) and ids.shape[1] == self.top_k and down.shape[0] == self.experts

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
            pdl=True,
        )
        return out
