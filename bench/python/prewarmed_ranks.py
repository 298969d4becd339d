"""Prewarms DeepSeek-V3 at TP8 from cold, then fails if eight ranks still miss a kernel.

    python bench/python/prewarmed_ranks.py

Each rank makes 10,000 calls through the stand-in, on random problems at random M.
"""

import json
import random
import subprocess
import sys
import time

import peers

RANKS, CALLS, MAX_M = 8, 10_000, 4096


def run_rank(seed: int, problems: str) -> None:
    import calls
    import torch

    rng = random.Random(seed)
    callers = [calls.caller(problem, MAX_M) for problem in json.loads(problems)]
    for _ in range(CALLS):
        # Uniform in the logarithm, because plans change most often at small M.
        rng.choice(callers)(round(MAX_M ** rng.random()))
    torch.cuda.synchronize()


def main() -> int:
    with peers.cold_daemon():
        start = time.perf_counter()
        peers.prewarm_deepseek_v3("--max-tokens", str(MAX_M))
        seconds, before = time.perf_counter() - start, peers.kiln_json("stats")
        print(f"cold prewarm: {before['compiles']} kernels in {seconds:.2f} s", flush=True)

        problems = json.dumps(peers.prewarm_deepseek_v3("--dry-run")["problems"])
        ranks = [
            subprocess.Popen(
                [sys.executable, __file__, str(rank), problems], env=peers.with_stand_in()
            )
            for rank in range(RANKS)
        ]
        failures = sum(rank.wait() != 0 for rank in ranks)
        after = peers.kiln_json("stats")
    # The daemon also compiles ahead for larger M, but no call waits for that.
    misses, hits = (after[count] - before[count] for count in ("misses", "hits"))
    print(f"{RANKS} ranks x {CALLS} calls: {misses} misses, {hits} hits, {failures} failed")
    return 1 if misses or failures or not hits else 0


if __name__ == "__main__":
    if len(sys.argv) > 1:
        run_rank(int(sys.argv[1]), sys.argv[2])
    else:
        sys.exit(main())
