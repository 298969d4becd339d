"""The real, unpatched JITs. A package that is not installed is skipped.

KILN_TEST_RANKS=8 starts the slow ones eight times at once too.
"""

import importlib.machinery
import json
import os
import shutil
import sys
from pathlib import Path

import pytest
from nodes import finish, install_toolkit

SEARCHED = [f"{sys.prefix}/engines", *sys.path, f"{sys.prefix}/engine-needs"]
SLOW_RANKS = int(os.getenv("KILN_TEST_RANKS", "2"))


def package_folder(name):
    spec = importlib.machinery.PathFinder.find_spec(name, SEARCHED)
    if spec is None:
        pytest.skip(f"{name} is not installed")
    return Path(spec.origin).parent


def link_or_copy(source, target):
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


def digests(process):
    return json.loads(finish(process).stdout.splitlines()[-1])


@pytest.mark.parametrize(
    ("jit", "packages", "sources", "ranks"),
    [
        ("deep_gemm", ["vllm"], 1, 8),
        ("triton", ["triton"], 1, SLOW_RANKS),
        ("sglang", ["sglang", "tvm_ffi"], 1, SLOW_RANKS),
        ("tilelang", ["tilelang", "tvm_ffi"], 1, SLOW_RANKS),
        ("flashinfer", ["flashinfer", "tvm_ffi"], 3, SLOW_RANKS),
    ],
)
def test_a_fleet_compiles_once_and_a_bundle_serves_another_install(
    new_node, fleet, folder, jit, packages, sources, ranks
):
    installed = [package_folder(name) for name in packages]
    path = os.pathsep.join(SEARCHED)
    nodes = [new_node(*fleet, PYTHONPATH=path) for _ in range(2)]
    started = [nodes[i % 2].start_workload(jit, folder / f"cache{i}") for i in range(ranks)]
    first, *others = [digests(rank) for rank in started]
    assert first and others == [first] * (ranks - 1)
    assert sum(node.stats()["commands"] for node in nodes) == sources
    assert nodes[0].compiles() == (0 if jit == "triton" else sources)

    moved = folder / "other/site-packages"
    for package in installed:
        shutil.copytree(package, moved / package.name, copy_function=link_or_copy)
    empty = new_node(PYTHONPATH=f"{moved}:{path}", CUDA_HOME=install_toolkit(folder / "other/cuda"))
    nodes[0].kiln("export", folder / "all.kiln")
    empty.kiln("import", folder / "all.kiln")
    before = empty.compiles()
    assert digests(empty.start_workload(jit, folder / "other/cache")) == first
    stats = empty.stats()
    assert (empty.compiles(), stats["commands"], stats["command_hits"]) == (before, 0, sources)

    # A replay comes to the keys that the JIT itself asked for.
    replayed = empty.json("prewarm", "--history")
    assert (replayed["compiled"], replayed["cached"]) == (0, 0 if jit == "triton" else sources)


def test_deep_gemm_compiles_through_nvrtc_when_asked(node):
    package_folder("vllm")
    how = {"PYTHONPATH": os.pathsep.join(SEARCHED), "KILN_DEEP_GEMM_NVRTC": 1}
    assert "1 by NVRTC" in finish(node.start_workload("deep_gemm", "cache", **how)).stderr
    assert (node.compiles(), node.stats()["compiles"]) == (0, 1)
    [cubin] = node.folder.glob("cache/*/kernel.cubin")
    assert b"sm90_fp8_gemm_1d2d_impl" in cubin.read_bytes()
