"""Times vLLM's decode steps and prefill, stock and under `kiln exec`."""

import argparse
import statistics
import tempfile
from pathlib import Path

from starting import KILN, STOCK, start_vllm


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a folder with a config.json")
    parser.add_argument("--caches", type=Path, help="a folder of warm caches, to start sooner")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name, under in (("stock", STOCK), ("Kiln", KILN)):
            start = start_vllm(under, args.caches or Path(scratch, "caches"), args.model, "time")
            print(name)
            for what, samples in start["milliseconds"].items():
                spread = f"from {min(samples):.2f} to {max(samples):.2f}"
                print(f"  {what:20} {statistics.median(samples):8.2f} ms, {spread}", flush=True)


if __name__ == "__main__":
    main()
