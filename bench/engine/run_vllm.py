"""Starts vLLM in this process on a config with random weights, and prints what it measured."""

import argparse
import contextlib
import functools
import json
import math
import os
import sys
import time
import zlib
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import torch

BATCHES = (1, 16, 64, 128)
PROMPT_TOKENS, FEW_STEPS, MANY_STEPS = 32, 4, 52
PREFILL_PROMPTS, PREFILL_TOKENS = 8, 1024
# Each is so many prompts of so many tokens, and gives a row of logits for each prompt.
BATCHES_FOR_LOGITS = ((1, 1), (16, 1), (128, 1), (PREFILL_PROMPTS, PREFILL_TOKENS))
# An indexer scores keys only where there are more of them than it chooses.
LONG_PROMPTS, LONG_TOKENS = 2, 3000
# Two engines of Qwen3-32B fit an 80 GB card with this.
KV_CACHE_BYTES = 3200 << 20
GRAPHS_ALONE = {"mode": 0, "cudagraph_mode": "FULL_DECODE_ONLY"}


def start(model: str, moe_backend: str, linear_backend: str, torch_compile: bool) -> Any:
    from vllm import LLM

    return LLM(
        model,
        load_format="dummy",
        skip_tokenizer_init=True,
        max_model_len=4096,
        max_num_seqs=max(BATCHES),
        max_num_batched_tokens=PREFILL_PROMPTS * PREFILL_TOKENS,
        enable_prefix_caching=False,
        # vLLM's own sizing of the cache fails if another process uses the GPU meanwhile.
        kv_cache_memory_bytes=KV_CACHE_BYTES,
        gpu_memory_utilization=0.25,
        compilation_config={} if torch_compile else GRAPHS_ALONE,
        moe_backend=moe_backend,
        linear_backend=linear_backend,
    )


def fill_weights(model: torch.nn.Module) -> None:
    """Dummy weights make every activation nearly zero, which runs faster and checks nothing."""
    for name, weights in model.named_parameters():
        # Back ends may order the parameters differently.
        torch.manual_seed(zlib.crc32(name.encode()))
        if weights.dtype == torch.float8_e4m3fn:
            for part in weights.data.chunk(8):  # All experts at once would not fit as halves.
                part.copy_(torch.randn_like(part, dtype=torch.half).mul_(128).clamp_(-448, 448))
        elif "scale" in name:
            # They differ, so that a wrong one shows, and are powers of two, as vLLM makes them.
            weights.data.copy_(torch.randint(-14, -12, weights.shape).float().exp2())
        elif weights.dim() == 1:
            weights.data.fill_(1)
        else:
            weights.data.normal_(0, 1 if "embed" in name else 0.02)


def generate(llm: Any, prompts: int, length: int, steps: int) -> None:
    from vllm import SamplingParams

    tokens = torch.randint(10_000, (prompts, length), generator=torch.Generator().manual_seed(0))
    llm.generate(
        [{"prompt_token_ids": prompt} for prompt in tokens.tolist()],
        SamplingParams(max_tokens=steps, temperature=0, ignore_eos=True, detokenize=False),
        use_tqdm=False,
    )


def wall_milliseconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return (time.perf_counter() - began) * 1e3


def gpu_milliseconds(work: Callable[[], object]) -> float:
    """How long any kernel or copy was running. Those that overlap count once."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        work()
    events = (its for its in profile.events() if its.device_type.name == "CUDA")
    busy = latest = 0.0
    for begin, end in sorted((its.time_range.start, its.time_range.end) for its in events):
        busy += max(end - max(begin, latest), 0)
        latest = max(latest, end)
    return busy / 1e3


def fits_kv_cache(llm: Any, prompts: int, tokens: int) -> bool:
    cache = llm.llm_engine.vllm_config.cache_config
    # vLLM keeps one block for padding.
    return bool(prompts * math.ceil(tokens / cache.block_size) < cache.num_gpu_blocks)


def decode_milliseconds(llm: Any, batch: int) -> float:
    """The difference between two lengths of answer leaves out the prompt."""
    # vLLM would preempt requests and compute them again, which is no time of a step.
    if not fits_kv_cache(llm, batch, PROMPT_TOKENS + MANY_STEPS):
        return math.nan
    few = wall_milliseconds(lambda: generate(llm, batch, PROMPT_TOKENS, FEW_STEPS))
    many = wall_milliseconds(lambda: generate(llm, batch, PROMPT_TOKENS, MANY_STEPS))
    return (many - few) / (MANY_STEPS - FEW_STEPS)


def prefill(llm: Any) -> None:
    generate(llm, PREFILL_PROMPTS, PREFILL_TOKENS, 1)


TIMERS: dict[str, Callable[[Any], float]] = {
    **{f"decode at {b}": functools.partial(decode_milliseconds, batch=b) for b in BATCHES},
    "prefill": lambda llm: wall_milliseconds(lambda: prefill(llm)),
    # The profiler slows launches even once it has stopped, so it comes last.
    "prefill's GPU time": lambda llm: gpu_milliseconds(lambda: prefill(llm)),
}


def time_on_request(llm: Any) -> None:
    """Standard input is a socket, on which `Engine.milliseconds` names each timer to run."""
    with Connection(os.dup(sys.stdin.fileno())) as asker, contextlib.suppress(EOFError):
        while True:
            asker.send(TIMERS[asker.recv()](llm))


def first_logits(llm: Any) -> torch.Tensor:
    """Later ones would follow tokens that one run has chosen and another has not."""
    [processor] = llm.apply_model(lambda model: model.logits_processor)
    seen: list[torch.Tensor] = []
    with processor.register_forward_hook(lambda _, __, logits: seen.append(logits.float().cpu())):
        for prompts, length in BATCHES_FOR_LOGITS:
            generate(llm, prompts, length, 1)
    return torch.cat(seen)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("task", choices=["start", "time", "check"])
    parser.add_argument("--moe-backend", default="auto")
    parser.add_argument("--linear-backend", default="auto")
    parser.add_argument("--no-torch-compile", dest="torch_compile", action="store_false")
    parser.add_argument("--logits", type=Path, help="save some here")
    args = parser.parse_args()

    if args.task == "check":
        from checking import Checker

        checker = Checker()
    llm = start(args.model, args.moe_backend, args.linear_backend, args.torch_compile)
    generate(llm, 1, PROMPT_TOKENS, FEW_STEPS)
    result: dict[str, Any] = {"ready_at": time.time()}

    if args.task != "start" or args.logits:
        llm.apply_model(fill_weights)
    if args.logits:
        torch.save(first_logits(llm), args.logits)
    if args.task == "time":
        time_on_request(llm)
    if args.task == "check":
        for batch in BATCHES:
            generate(llm, batch, PROMPT_TOKENS, FEW_STEPS)
        generate(llm, LONG_PROMPTS, LONG_TOKENS, FEW_STEPS)
        result["check"] = checker.summary()
    if stand_in := sys.modules.get("kiln.stand_in"):
        served, forwarded, result["waited_s"] = stand_in.stats()
        result["served"] = served
        result["forwarded"] = {" ".join(key): calls for key, calls in forwarded.items()}
    if loading := sys.modules.get("kiln.plugins._loading"):
        result["kiln_layers"] = len(loading.loaded)
    print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main()
