"""A DeepSeek-style block (latent attention, routing, experts) written against `deep_gemm`.

    kiln-deep-gemm python examples/moe_block.py

Prefill packs tokens into contiguous groups; decode uses masked groups inside a CUDA graph. Both
are compared with the same block in plain PyTorch, and the exit status says whether they match.
"""

import sys
from collections.abc import Callable
from typing import TypeAlias

import deep_gemm
import torch
from torch import Tensor
from torch.nn import functional

from kiln import dequantize, quantize_activations, quantize_weights

HIDDEN, HEADS, Q_RANK, KV_RANK, NOPE, ROPE, VALUE = 2048, 16, 768, 512, 128, 64, 128
EXPERTS, TOP_K, EXPERT_WIDTH = 16, 4, 512
# The precision of e4m3. Each GEMM's output is quantised for the next, so a difference in the last
# bit can move a value by a whole FP8 step. A wrong row, expert or scale costs several times more.
TOLERANCE = 2**-4

Fp8: TypeAlias = tuple[Tensor, Tensor]
Linear: TypeAlias = Callable[[Tensor, Fp8], Tensor]


def random_weights(*shape: int) -> Fp8:
    return quantize_weights(torch.randn(shape) * shape[-1] ** -0.5)


def output_for(x: Tensor, weights: Fp8) -> Tensor:
    return x.new_empty(*x.shape[:-1], weights[0].shape[-2], dtype=torch.bfloat16)


def linear(x: Tensor, weights: Fp8) -> Tensor:
    y = output_for(x, weights)
    deep_gemm.fp8_gemm_nt(quantize_activations(x), weights, y)
    return y


def plain_linear(x: Tensor, weights: Fp8) -> Tensor:
    return (dequantize(*quantize_activations(x)) @ dequantize(*weights).T).bfloat16()


def norm(x: Tensor) -> Tensor:
    return functional.rms_norm(x, x.shape[-1:], eps=1e-6)


def gated_mlp(x: Tensor, weights: tuple[Fp8, Fp8], project: Linear) -> Tensor:
    gate, up = project(x, weights[0]).chunk(2, -1)
    return project(functional.silu(gate) * up, weights[1])


class Attention:
    """Causal latent attention within the batch, with no position encoding or cache."""

    def __init__(self) -> None:
        self.down = random_weights(Q_RANK + KV_RANK + ROPE, HIDDEN)
        self.q_up = random_weights(HEADS * (NOPE + ROPE), Q_RANK)
        self.kv_up = random_weights(HEADS * (NOPE + VALUE), KV_RANK)
        self.out = random_weights(HIDDEN, HEADS * VALUE)

    def __call__(self, x: Tensor, project: Linear) -> Tensor:
        q, kv, shared_k = project(norm(x), self.down).split_with_sizes([Q_RANK, KV_RANK, ROPE], -1)
        q = project(norm(q), self.q_up).view(len(x), HEADS, -1).transpose(0, 1)
        kv = project(norm(kv), self.kv_up).view(len(x), HEADS, -1).transpose(0, 1)
        k = torch.cat((kv[..., :NOPE], shared_k.expand(HEADS, -1, -1)), -1)
        mixed = functional.scaled_dot_product_attention(q, k, kv[..., NOPE:], is_causal=True)
        return project(mixed.transpose(0, 1).flatten(1), self.out)


class Experts:
    """Routed experts and a shared one, three ways."""

    def __init__(self) -> None:
        self.router = torch.randn(HIDDEN, EXPERTS) * HIDDEN**-0.5
        self.shared = random_weights(2 * EXPERT_WIDTH, HIDDEN), random_weights(HIDDEN, EXPERT_WIDTH)
        self.routed = (
            random_weights(EXPERTS, 2 * EXPERT_WIDTH, HIDDEN),
            random_weights(EXPERTS, HIDDEN, EXPERT_WIDTH),
        )

    def route(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Each pick's weight, expert and place in that expert's queue; each queue's length."""
        scores, experts = (x.float() @ self.router).sigmoid().topk(TOP_K)
        picked = (experts[..., None] == torch.arange(EXPERTS)).sum(1)
        places = (picked.cumsum(0) - 1).gather(1, experts)
        return scores / scores.sum(-1, keepdim=True), experts, places, picked.sum(0)

    def combine(self, x: Tensor, weights: Tensor, outputs: Tensor, project: Linear) -> Tensor:
        return (weights[..., None] * outputs).sum(1) + gated_mlp(x, self.shared, project)

    def contiguous(self, x: Tensor) -> Tensor:
        weights, experts, places, counts = self.route(x)
        alignment = deep_gemm.get_mk_alignment_for_contiguous_layout()
        padded = (counts + alignment - 1) // alignment * alignment
        rows = (padded.cumsum(0) - padded)[experts] + places
        packed = x.new_zeros(int(padded.sum()), HIDDEN)
        packed[rows] = x[:, None]
        indices = torch.full((len(packed),), -1, dtype=torch.int32)
        indices[rows] = experts.int()

        def project(a: Tensor, b: Fp8) -> Tensor:
            d = output_for(a, b)
            deep_gemm.m_grouped_fp8_gemm_nt_contiguous(quantize_activations(a), b, d, indices)
            return d

        return self.combine(x, weights, gated_mlp(packed, self.routed, project)[rows], linear)

    def masked(self, x: Tensor) -> Tensor:
        """No shape depends on the routing, so a CUDA graph can hold this."""
        weights, experts, places, counts = self.route(x)
        queues = x.new_zeros(EXPERTS, len(x), HIDDEN)
        queues[experts, places] = x[:, None]
        expected = max(1, len(x) * TOP_K // EXPERTS)

        def project(a: Tensor, b: Fp8) -> Tensor:
            d = output_for(a, b)
            operand = quantize_activations(a)
            deep_gemm.fp8_m_grouped_gemm_nt_masked(operand, b, d, counts.int(), expected)
            return d

        outputs = gated_mlp(queues, self.routed, project)[experts, places]
        return self.combine(x, weights, outputs, linear)

    def plain(self, x: Tensor) -> Tensor:
        weights, experts, _, _ = self.route(x)
        (w13, w13_scales), (w2, w2_scales) = self.routed
        outputs = x.new_zeros(len(x), TOP_K, HIDDEN)
        for e in range(EXPERTS):
            tokens, picks = torch.where(experts == e)
            expert = (w13[e], w13_scales[e]), (w2[e], w2_scales[e])
            outputs[tokens, picks] = gated_mlp(x[tokens], expert, plain_linear)
        return self.combine(x, weights, outputs, plain_linear)


def matches(name: str, result: Tensor, reference: Tensor) -> bool:
    """Token by token, so that one wrong token cannot hide among the rest."""
    difference = result.float() - reference.float()
    error = float((difference.norm(dim=-1) / reference.float().norm(dim=-1)).max())
    print(f"{name:<28} worst token's relative error {error:.1e}")
    return error <= TOLERANCE


def main() -> int:
    torch.manual_seed(0)
    torch.set_default_device("cuda")
    print(f"deep_gemm {deep_gemm.__version__}")
    attention, experts = Attention(), Experts()

    def block(x: Tensor, mix: Callable[[Tensor], Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        attended = attention(x, linear)
        expert_input = norm(x + attended)
        return attended, expert_input, mix(expert_input)

    def check(name: str, x: Tensor, attended: Tensor, expert_input: Tensor, mixed: Tensor) -> bool:
        attention_matches = matches(f"{name}: attention", attended, attention(x, plain_linear))
        return matches(f"{name}: experts", mixed, experts.plain(expert_input)) and attention_matches

    prompt = torch.randn(1000, HIDDEN, dtype=torch.bfloat16)
    results = [check("prefill", prompt, *block(prompt, experts.contiguous))]

    batch = torch.randn(32, HIDDEN, dtype=torch.bfloat16)
    block(batch, experts.masked)  # PyTorch sets up its own libraries outside a capture.
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        outputs = block(batch, experts.masked)
    for step in range(3):
        batch.normal_()
        graph.replay()
        results.append(check(f"decode step {step}", batch, *outputs))

    print("matches" if all(results) else "DIFFERS")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
