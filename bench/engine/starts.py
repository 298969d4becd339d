"""Times vLLM's starts until the first answer: cold, warm, and on a new node that was given caches.

Stock is given a copy of its cache folders, at the same paths. Kiln is given a bundle alone, and the
exit status is 1 if any GPU code is compiled then.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).parents[1] / "python"))

import peers
from starting import KILN, STOCK, engine_parser, start_vllm


def megabytes(path: Path) -> float:
    return sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file()) / 1e6


def report(title: str, start: dict[str, Any]) -> None:
    print(f"{title:32} {start['ready_s']:6.1f} s, compilers seen: {start['compilers']}", flush=True)


def stock(caches: Path, *arguments: str) -> int:
    for title in ("stock, cold", "stock, warm"):
        report(title, start_vllm(STOCK, caches, *arguments))
    original = caches.rename(caches.with_name("original"))
    shutil.copytree(original, caches)
    report(f"stock, a copy of {megabytes(caches):.1f} MB", start_vllm(STOCK, caches, *arguments))
    return 0


def with_kiln(caches: Path, *arguments: str) -> int:
    bundle = caches.with_name("engine.kiln")
    with peers.cold_daemon():
        for title in ("Kiln, cold", "Kiln, warm"):
            report(title, start_vllm(KILN, caches, *arguments))
        subprocess.run(["kiln", "export", bundle], check=True)
    empty = caches.with_name("empty")
    with peers.cold_daemon():
        subprocess.run(["kiln", "import", bundle], check=True)
        start = start_vllm(KILN, empty, *arguments)
        stats = peers.kiln_json("stats")
    report(f"Kiln, a bundle of {megabytes(bundle):.1f} MB", start)
    print({name: stats[name] for name in ("compiles", "commands", "command_hits")})
    # The driver keeps there whatever it has compiled from PTX.
    by_driver = megabytes(empty / "CUDA_CACHE_PATH")
    print(f"the driver compiled {by_driver:.1f} MB")
    compiled = start["compilers"] or stats["compiles"] or stats["commands"] or by_driver
    return 1 if compiled or not stats["command_hits"] else 0


def main() -> int:
    parser = engine_parser(__doc__)
    parser.add_argument("contender", choices=["stock", "kiln"])
    parser.add_argument("--keep", type=Path, help="a new folder to leave the caches and logs in")
    args = parser.parse_args()
    if args.keep and args.keep.exists():
        parser.error(f"{args.keep} exists, so the first start would not be cold")
    with tempfile.TemporaryDirectory() as scratch:
        measure = stock if args.contender == "stock" else with_kiln
        return measure(Path(args.keep or scratch, "caches"), args.model, "start", *args.mode)


if __name__ == "__main__":
    sys.exit(main())
