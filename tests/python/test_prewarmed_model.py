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
