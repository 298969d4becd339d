"""Starts vLLM in this process on a config with random weights, and prints what it measured."""

import argparse
import json
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import torch

BATCHES = (1, 16, 64, 128)
PROMPT_TOKENS, FEW_STEPS, MANY_STEPS = 32, 4, 52
PREFILL_PROMPTS, PREFILL_TOKENS = 8, 1024
ROUNDS = 3


def start(model: str, moe_backend: str) -> Any:
    from vllm import LLM

    return LLM(
        model,
        load_format="dummy",
        skip_tokenizer_init=True,
        max_model_len=2 * PREFILL_TOKENS,
        max_num_seqs=max(BATCHES),
        max_num_batched_tokens=PREFILL_PROMPTS * PREFILL_TOKENS,
        enable_prefix_caching=False,
        # vLLM's own sizing of the cache fails if another process uses the GPU meanwhile.
        kv_cache_memory_bytes=4 << 30,
        gpu_memory_utilization=0.45,
        compilation_config={"mode": 0, "cudagraph_mode": "FULL_DECODE_ONLY"},
        moe_backend=moe_backend,
    )


def fill_weights(model: torch.nn.Module) -> None:
    """Dummy weights make every activation nearly zero, which runs faster and checks nothing."""
    torch.manual_seed(0)
    for name, weights in model.named_parameters():
        if weights.dtype == torch.float8_e4m3fn:
            weights.data.copy_((torch.randn_like(weights, dtype=torch.half) * 128).clamp(-448, 448))
        elif "scale" in name:
            weights.data.fill_(2.0**-13)
        elif weights.dim() == 1:
            weights.data.fill_(1)
        else:
            weights.data.normal_(0, 1 if "embed" in name else 0.02)


def generate(llm: Any, prompts: int, length: int, steps: int) -> list[list[int]]:
    from vllm import SamplingParams

    tokens = torch.randint(10_000, (prompts, length), generator=torch.Generator().manual_seed(0))
    outputs = llm.generate(
        [{"prompt_token_ids": prompt} for prompt in tokens.tolist()],
        SamplingParams(max_tokens=steps, temperature=0, ignore_eos=True, detokenize=False),
        use_tqdm=False,
    )
    return [list(output.outputs[0].token_ids) for output in outputs]


def median_seconds(work: Callable[[], object]) -> float:
    samples = []
    for _ in range(ROUNDS):
        began = time.perf_counter()
        work()
        samples.append(time.perf_counter() - began)
    return statistics.median(samples)


def decode_milliseconds(llm: Any, batch: int) -> float:
    """The difference between two lengths of answer leaves out the prompt."""
    few = median_seconds(lambda: generate(llm, batch, PROMPT_TOKENS, FEW_STEPS))
    many = median_seconds(lambda: generate(llm, batch, PROMPT_TOKENS, MANY_STEPS))
    return (many - few) * 1e3 / (MANY_STEPS - FEW_STEPS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("task", choices=["start", "time", "check"])
    parser.add_argument("--moe-backend", default="auto")
    args = parser.parse_args()

    if args.task == "check":
        from checking import Checker

        checker = Checker()
    llm = start(args.model, args.moe_backend)
    result: dict[str, Any] = {"first_answer": generate(llm, 1, PROMPT_TOKENS, FEW_STEPS)[0]}
    result["ready_at"] = time.time()

    llm.apply_model(fill_weights)
    if args.task == "time":
        result["decode_ms"] = {batch: decode_milliseconds(llm, batch) for batch in BATCHES}
        result["prefill_s"] = median_seconds(
            lambda: generate(llm, PREFILL_PROMPTS, PREFILL_TOKENS, 1)
        )
    if args.task == "check":
        for batch in BATCHES:
            generate(llm, batch, PROMPT_TOKENS, FEW_STEPS)
        generate(llm, PREFILL_PROMPTS, PREFILL_TOKENS, 1)
        result["check"] = checker.summary()
    if stand_in := sys.modules.get("kiln.stand_in"):
        served, forwarded, result["waited_s"] = stand_in.stats()
        result["served"] = served
        result["forwarded"] = {" ".join(key): calls for key, calls in forwarded.items()}
    print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main()
