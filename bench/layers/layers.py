"""Random operands of whole layers, and an fp64 reference. Shared with the GPU tests."""

from dataclasses import dataclass
from typing import Any

import torch
from cases import BLOCK, ceil_div, dequantise

import kiln

Scaled = tuple[torch.Tensor, torch.Tensor]

GATED_TOLERANCE = 3e-3
# The least error can round an expert's largest activation to the next FP8, up to an eighth away.
TOKEN_TOLERANCE = 0.1


def quantise(x: torch.Tensor, power_of_two: bool = False) -> Scaled:
    """As the engines do, with true divisions in fp32."""
    blocks = x.float().reshape(len(x), x.shape[1] // BLOCK, BLOCK)
    largest = blocks.abs().amax(-1, keepdim=True).clamp(min=1e-10)
    scales = largest / torch.full_like(largest, 448)
    if power_of_two:
        scales = scales.double().log2().ceil().exp2().float()
    values = (blocks / scales).clamp(-448, 448).to(torch.float8_e4m3fn)
    return values.flatten(-2), scales[..., 0]


def random_activations(rows: int, columns: int) -> torch.Tensor:
    """Neighbouring blocks differ in size, so that a wrong scale shows."""
    sizes = torch.rand(rows, columns // BLOCK, device="cuda").mul(3).sub(2).exp2()
    return (
        torch.randn(rows, columns, device="cuda") * sizes.repeat_interleave(BLOCK, 1)
    ).bfloat16()


def random_weights(count: int, n: int, k: int) -> Scaled:
    """Each of `count` matrices keeps the size of its input."""
    values = torch.randn(count, n, k, device="cuda", dtype=torch.half).mul_(128).clamp_(-448, 448)
    scales = torch.rand(count, ceil_div(n, BLOCK), k // BLOCK, device="cuda") + 0.5
    return values.to(torch.float8_e4m3fn), scales / (128 * k**0.5)


def swiglu(gate_up: torch.Tensor) -> torch.Tensor:
    gate, up = gate_up.chunk(2, -1)
    return torch.nn.functional.silu(gate) * up


def exact_linear(
    x: torch.Tensor, weights: Scaled, index: int, gated: bool = False, power_of_two: bool = False
) -> torch.Tensor:
    matrix = dequantise(weights[0][index], weights[1][index], BLOCK)
    product: torch.Tensor = dequantise(*quantise(x, power_of_two), 1) @ matrix.T
    return swiglu(product) if gated else product


@dataclass
class Experts:
    count: int
    hidden: int
    width: int

    def __post_init__(self) -> None:
        self.gate_up = random_weights(self.count, 2 * self.width, self.hidden)
        self.down = random_weights(self.count, self.hidden, self.width)

    def run(
        self,
        x: torch.Tensor,
        ids: torch.Tensor,
        weights: torch.Tensor,
        out: torch.Tensor,
        **options: Any,
    ) -> None:
        kiln.fp8_moe(x, ids, weights, *self.gate_up, *self.down, out, **options)

    def exact(
        self, x: torch.Tensor, ids: torch.Tensor, weights: torch.Tensor, power_of_two: bool = False
    ) -> torch.Tensor:
        """`ids` name the experts here. Each step of SwiGLU is rounded to BF16."""
        out = torch.zeros_like(x, dtype=torch.double)
        for expert in set(ids.flatten().tolist()) & set(range(self.count)):
            tokens, choices = torch.where(ids == expert)
            gate_up = exact_linear(x[tokens], self.gate_up, expert, False, power_of_two)
            results = exact_linear(
                swiglu(gate_up.bfloat16()), self.down, expert, False, power_of_two
            )
            out.index_add_(0, tokens, results * weights[tokens, choices, None])
        return out


def route(tokens: int, experts: int, top_k: int, skew: float = 0) -> Scaled:
    """Distinct ids, and their weights. With `skew`, the first experts are the more popular."""
    popularity = torch.arange(1, experts + 1, device="cuda").log() * -skew
    noise = -torch.empty(tokens, experts, device="cuda").exponential_().log()
    ids = (popularity + noise).topk(top_k).indices.int()
    return ids, torch.rand(tokens, top_k, device="cuda").softmax(-1)
