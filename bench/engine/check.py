"""Runs vLLM with each call that Kiln's `deep_gemm` serves repeated in the real DeepGEMM.

The exit status is 1 if a result differs, or if a call was forwarded and so compared with itself.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from starting import UNCOMPILED, start_vllm

# The plug-in would take the linear layers before they reach `deep_gemm`.
STAND_IN = ("kiln", "exec", "--without=layers", "--")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a folder with a config.json")
    parser.add_argument("--moe-backend", default="auto", help="as vLLM takes it")
    parser.add_argument("--caches", type=Path, help="a folder of warm caches, to start sooner")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        caches = args.caches or Path(scratch, "caches")
        flags = (UNCOMPILED, "--moe-backend", args.moe_backend)
        start = start_vllm(STAND_IN, caches, args.model, "check", *flags)
    for name in ("served", "forwarded", "check"):
        print(f"{name:10} {start[name]}")
    compared = start["check"]["compared"]
    return 0 if compared and not start["check"]["differing"] and not start["forwarded"] else 1


if __name__ == "__main__":
    sys.exit(main())
