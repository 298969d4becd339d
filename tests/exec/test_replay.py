"""Records, bundles, pins and eviction."""

import shutil
import sys
from pathlib import Path

from nodes import kernel, write


def build(node, image, value):
    """Compiles as a JIT does: from generated files, which it deletes, and an installed header."""
    packages = write(image / "site-packages", {"jit/include/value.h": f"#define VALUE {value}\n"})
    source = '#include "config.inc"\n#include <value.h>\n' + kernel("VALUE + OFFSET")
    work = write(image / "work", {"k.cu": source, "config.inc": "#define OFFSET 1000\n"})
    node.exec("nvcc", "-ptx", work / "k.cu", "-o", "k.ptx", f"-I{packages}/jit/include")
    shutil.rmtree(work)
    return (node.folder / "k.ptx").read_text()


def test_a_new_image_rebuilds_the_records_of_a_bundle_with_its_own_packages(new_node, folder):
    old, new = new_node(), new_node()
    assert "1111" in build(old, folder / "old", 111)
    old.kiln("export", folder / "old.kiln")
    new.kiln("import", folder / "old.kiln")
    shutil.rmtree(folder / "old")

    python = {"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin"}
    failed = new.kiln("prewarm", "--history", status=1, **python)
    assert "nvcc k.cu: nvcc failed" in failed.stderr and "value.h" in failed.stderr
    assert new.json("prewarm", "--history", "--without-nvcc")["shapes"] == 0

    packages = write(folder / "new/site-packages", {"jit/include/value.h": "#define VALUE 222\n"})
    assert new.json("prewarm", "--history", "--pin", PYTHONPATH=packages, **python)["compiled"] == 1
    before = new.compiles()
    assert "1222" in build(new, folder / "new", 222)
    assert new.compiles() == before
    assert all(entry["pinned"] for entry in new.json("ls")["entries"])


def test_misses_are_in_the_order_of_their_compiles_whatever_was_used_since(node):
    names = [f"k{i}.cu" for i in range(5)]
    write(node.folder, dict.fromkeys(names, kernel("1")))
    for name in (*names, *reversed(names)):
        node.exec("nvcc", "-ptx", name, "-o", "out")
    assert node.compiles() == len(names)
    assert [miss["source"] for miss in node.json("explain", "--misses")["misses"]] == names[::-1]


def test_an_imported_record_is_no_miss(node):
    write(node.folder, {"k.cu": "__global__ void k() {}\n"})
    node.exec("nvcc", "-ptx", "k.cu", "-o", "out")
    compiled = node.json("explain", "--misses")["misses"]
    node.kiln("export", "own.kiln")
    node.kiln("import", "own.kiln")
    assert len(compiled) == 1 and node.json("explain", "--misses")["misses"] == compiled


def test_a_record_outlasts_eviction_but_not_an_erasure(node, folder):
    build(node, folder, 111)
    node.kiln("gc", "--max-size", "1")
    assert node.stats()["entries"] == 0
    assert node.json("prewarm", "--history", "--pin")["compiled"] == 1

    node.kiln("gc", "--all")
    build(node, folder, 111)
    assert node.compiles() == 2
    assert node.json("prewarm", "--history")["shapes"] == 0
    assert not any(
        b"define OFFSET" in file.read_bytes() for file in node.folder.glob("state/*.db*")
    )


def test_a_mounted_bundle_serves_every_variant(new_node, folder):
    source = new_node()
    for value in (111, 222):
        build(source, folder, value)
    source.kiln("export", folder / "both.kiln")
    target = new_node("--bundle", folder / "both.kiln")
    for value in (111, 222):
        assert f"1{value}" in build(target, folder / "elsewhere", value)
    assert target.compiles() == 2
