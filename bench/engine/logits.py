"""Compares vLLM's logits with stock's: under `kiln exec`, and with another back end of its own.

Through many FP8 layers any change of rounding grows to the same size, so the two distances are
alike and noisy. The exit status is 1 if Kiln's is the greater by over two standard errors.
"""

import sys
import tempfile
from pathlib import Path

import torch
from run_vllm import BATCHES_FOR_LOGITS
from starting import KILN, STOCK, engine_parser, start_vllm

OTHER_BACK_ENDS = {"experts": "--moe-backend=deep_gemm", "linear": "--linear-backend=cutlass"}


def main() -> int:
    parser = engine_parser(__doc__)
    parser.add_argument("layers", choices=OTHER_BACK_ENDS, help="which get another back end")
    parser.add_argument("--caches", type=Path, help="a folder of warm caches, to start sooner")
    args = parser.parse_args()

    def logits(under: tuple[str, ...], *flags: str) -> torch.Tensor:
        caches, saved = args.caches or Path(scratch, "caches"), Path(scratch, "logits")
        start_vllm(under, caches, args.model, "start", "--logits", saved, *args.mode, *flags)
        rows: torch.Tensor = torch.load(saved)
        return rows

    other = OTHER_BACK_ENDS[args.layers]
    with tempfile.TemporaryDirectory() as scratch:
        stock, *changed = logits(STOCK), logits(KILN), logits(STOCK, other)
    ours, theirs = ((rows - stock).norm(dim=1) / stock.norm(dim=1) for rows in changed)
    standard_error = (ours - theirs).std() / len(stock) ** 0.5
    print(f"mean relative distance of {len(stock)} rows from stock's:")
    print(f"  Kiln {ours.mean():.4f}, {other} {theirs.mean():.4f}")
    print(f"  the standard error of their difference is {standard_error:.5f}")
    batches = torch.split(torch.stack([ours, theirs]), [size for size, _ in BATCHES_FOR_LOGITS], 1)
    for (prompts, length), distances in zip(BATCHES_FOR_LOGITS, batches, strict=True):
        kilns, others = distances.mean(dim=1)
        print(f"  batch {prompts}, length {length}: Kiln {kilns:.4f}, {other} {others:.4f}")
    return 0 if ours.mean() - theirs.mean() <= 2 * standard_error else 1


if __name__ == "__main__":
    sys.exit(main())
