import json

import operands
import torch
from processes import KILN, daemon_stats, run

import kiln

MAX_TOKENS, EXPERTS = 24, 4
CONFIG = {
    "hidden_size": 384,
    "num_attention_heads": 6,
    "head_dim": 128,
    "num_experts": 2 * EXPERTS,
    "num_experts_per_tok": 1,
    "moe_intermediate_size": 384,
    "quantization_config": {"quant_method": "fp8", "weight_block_size": [128, 128]},
}


def fp8(of_a, of_b, n, k):
    return (
        operands.empty(torch.float8_e4m3fn, *of_a, k),
        operands.empty(torch.float32, *of_a, k // 128),
        operands.empty(torch.float8_e4m3fn, *of_b, n, k),
        operands.empty(torch.float32, *of_b, n // 128, k // 128),
        operands.empty(torch.bfloat16, *of_a, n),
    )


def test_a_prewarmed_rank_compiles_nothing(folder):
    (folder / "config.json").write_text(json.dumps(CONFIG))
    before = daemon_stats()["compiles"]
    flags = f"--tp 2 --ep 2 --max-tokens {MAX_TOKENS}".split()
    run([KILN, "prewarm", "--model", folder, *flags])
    prewarmed = daemon_stats()["compiles"]
    assert prewarmed > before

    for m in range(1, MAX_TOKENS + 1):
        for n in 1152, 384:
            kiln.fp8_gemm(*fp8([m], [], n, 384))
        for n in 768, 384:
            rows = 128 * min(m, EXPERTS)
            index, counts = (operands.empty(torch.int32, size) for size in (rows, EXPERTS))
            kiln.fp8_grouped_gemm(*fp8([rows], [EXPERTS], n, 384), index, "index")
            kiln.fp8_grouped_gemm(*fp8([rows], [EXPERTS], n, 384), counts, "prefix-sum")
            kiln.fp8_grouped_gemm(*fp8([EXPERTS, 128], [EXPERTS], n, 384), counts, "counts", m)
    assert daemon_stats()["compiles"] == prewarmed


def test_a_rank_prewarmed_for_an_engine_compiles_no_layer(folder):
    sizes = {"num_attention_heads": 1, "hidden_size": 128, "moe_intermediate_size": 128}
    (folder / "config.json").write_text(json.dumps(CONFIG | sizes | {"n_shared_experts": 1}))
    run([KILN, "prewarm", "--model", folder, "--ep", "2", "--max-tokens", "1", "--layers", "vLLM"])
    prewarmed = daemon_stats()["compiles"]

    x, same = operands.empty(torch.bfloat16, 1, 128), {"power_of_two_scales": True}
    for rounding in same, {}:
        for n in 384, 128, 256:
            kiln.fp8_linear(x, *fp8([1], [], n, 128)[2:], **rounding)
        values, scales, *gate_up, _ = fp8([1], [], 256, 128)
        kiln.fp8_linear(x, *gate_up, values, gated=True, out_scales=scales, **rounding)
    kiln.fp8_gemm(*fp8([1], [], 128, 128))
    routing = (operands.empty(dtype, 1, 1) for dtype in (torch.int32, torch.float32))
    gate_up, down = (fp8([1], [EXPERTS], n, 128)[2:4] for n in (256, 128))
    expert_map = operands.empty(torch.int32, 2 * EXPERTS)
    kiln.fp8_moe(x, *routing, *gate_up, *down, x, expert_map=expert_map, **same)
    assert daemon_stats()["compiles"] == prewarmed
