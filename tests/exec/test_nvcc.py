"""What the nvcc stand-in takes for the same compile, and what not."""

import os
import shutil
import time
from pathlib import Path

import pytest
from nodes import TOOLKIT, finish, install_toolkit, kernel, wait_until, write

PTX = ("nvcc", "-ptx", "k.cu", "-o", "k.ptx")


def prerequisites(depfile):
    words = depfile.read_text().replace("\\ ", "\0").replace("\\\n", " ").split("\n")[0].split()
    return words[0], {(depfile.parent / word.replace("\0", " ")).resolve() for word in words[2:]}


def test_a_hit_in_another_install_has_the_output_the_log_and_its_own_depfile(node, folder):
    def build(name, **how):
        home = folder / name
        source = f'#include "{home}/site/kernel.cuh"\n#include <sub/value.h>\n' + kernel()
        unused = "__device__ int twice(int x) { int unused; return 2 * x; }\n"
        write(home, {"tmp/k.cu": source, "site/kernel.cuh": unused})
        write(home, {"my headers/sub/value.h": '#include "../real.h"\n', "my headers/real.h": ""})
        os.link(write(home, {"snapshot.o": "old"}) / "snapshot.o", home / "k.o")
        command = ["-MD", "-MF", "k.d", "-c", f"{home}/tmp/k.cu", "-o", "k.o", "-DVALUE=3"]
        command += ["-Xptxas=-v", "-Xcompiler", "-fPIC", f"-I{home}/my headers"]
        return home, command, node.exec("nvcc", *command, cwd=home, **how)

    first, _, missed = build("first")
    second, command, hit = build("second", CUDA_HOME=install_toolkit(folder / "cuda"))
    assert node.compiles() == 1
    assert (second / "k.o").read_bytes() == (first / "k.o").read_bytes()
    assert (first / "snapshot.o").read_bytes() == (second / "snapshot.o").read_bytes() == b"old"
    log = missed.stderr.split("kiln: saved")[0]
    assert f"{first}/site/kernel.cuh(1): warning" in log and "registers" in log
    assert hit.stderr.startswith(log.replace(str(first), str(second)))

    served = prerequisites(second / "k.d")
    finish(node.start(TOOLKIT / "bin/nvcc", *command, cwd=second))
    assert served == prerequisites(second / "k.d")
    stats = node.stats()
    assert (stats["commands"], stats["command_hits"]) == (1, 1)


@pytest.mark.parametrize("product", ["cubin", "fatbin"])
def test_an_output_is_what_nvcc_makes(node, product):
    write(node.folder, {"k.cu": kernel(1)})
    words = [f"--{product}", "k.cu", "-arch=sm_90a"]
    finish(node.start(TOOLKIT / "bin/nvcc", *words, "-o", "real"))
    for _ in range(2):
        node.exec("nvcc", *words)
        output = node.folder / f"k.{product}"
        assert output.read_bytes() == (node.folder / "real").read_bytes()
        output.unlink()
    assert node.compiles() == 1


def test_whatever_changes_the_headers_that_would_be_read_is_a_miss(node):
    source = """
        #include <library/outer.h>
        #define CHOSEN <chosen.h>
        #include CHOSEN
        #define MAYBE <by_macro.h>
        #if __has_include(<extra/optional.h>) || __has_include(MAYBE)
        #endif
    """
    files = {"k.cu": source + kernel(), "late/chosen.h": "", "late/inner.h": "#define VALUE 111\n"}
    files["middle/library/outer.h"] = '#include "inner.h"\n#include_next <library/outer.h>\n'
    files["last/library/outer.h"] = "// The second of its name.\n"
    files |= {"early/library/other.h": "", "early/extra/other.h": ""}
    write(node.folder, files)
    command = (*PTX, "-Iearly", "-Imiddle", "-isystem", "late,last")
    node.exec(*command)

    def verdict():
        explained = node.json("explain", "--", *command)
        return explained["verdict"], explained["cause"]

    for name, cause in {
        "early/inner.h": "early/inner.h",
        "middle/library/inner.h": "middle/library/inner.h",
        "early/library/outer.h": "early/library/outer.h",
        "late/library/outer.h": "late/library/",
        "middle/chosen.h": "middle/chosen.h",
        "early/extra/optional.h": "early/extra/optional.h",
        "last/by_macro.h": "last/by_macro.h",
        "early/cuda_runtime.h": "early/cuda_runtime.h",
        "cuda_runtime.h": "cuda_runtime.h",
    }.items():
        write(node.folder, {name: ""})
        assert verdict() == ("miss", f"{cause} is new")
        (node.folder / name).unlink()
        shutil.rmtree(node.folder / "late/library", ignore_errors=True)
    write(node.folder, {"early/unrelated.h": "", "last/inner.h": "#error It comes too late.\n"})
    assert verdict() == ("hit", "")

    # Neither the size nor the time gives this edit away.
    inner = node.folder / "late/inner.h"
    before = inner.stat()
    for value in ("222", "111"):
        inner.write_text(f"#define VALUE {value}\n")
        os.utime(inner, ns=(before.st_atime_ns, before.st_mtime_ns))
        node.exec(*command)
        assert value in (node.folder / "k.ptx").read_text()
    assert node.compiles() == 2
    assert node.json("explain", "--misses")["misses"][0]["cause"] == "late/inner.h has changed"


@pytest.mark.parametrize("name", ["QUOTED", "QUOTE(../value.h)"])
def test_a_header_that_a_macro_names_is_the_one_of_this_checkout(node, name):
    source = f'#define QUOTED "../value.h"\n#define QUOTE(x) #x\n#include {name}\n' + kernel()
    for checkout, value in enumerate(("111", "222", "111")):
        files = {"src/k.cu": source, "value.h": f"#define VALUE {value}\n"}
        node.exec("nvcc", "-ptx", write(node.folder / str(checkout), files) / "src/k.cu")
        assert value in (node.folder / "k.ptx").read_text()
    assert node.compiles() == 2


def test_a_header_that_cannot_be_traced_is_not_kept(node, folder):
    source = f"#define QUOTE(x) #x\n#include QUOTE({folder}/value.h)\n" + kernel()
    write(folder, {"value.h": "#define VALUE 1\n"})
    write(node.folder, {"k.cu": source})
    assert f"no #include leads to {folder}/value.h" in node.exec(*PTX).stderr


def test_a_folder_that_is_listed_twice_can_be_shadowed_but_a_link_is_no_input(node):
    write(node.folder, {"k.cu": "#include <value.h>\n" + kernel(), "twice/value.h": ""})
    write(node.folder, {"between/other.h": "", "links/other.h": ""})
    (node.folder / "links/value.h").symlink_to("../twice/value.h")
    # GCC keeps only the second place of a folder that is also a system one.
    command = (*PTX, "-DVALUE=1", "-Itwice", "-Ibetween", "-isystem", "twice,links")
    node.exec(*command)
    (node.folder / "links/value.h").unlink()
    assert node.json("explain", "--", *command)["verdict"] == "hit"
    write(node.folder, {"between/value.h": ""})
    assert node.json("explain", "--", *command)["cause"] == "between/value.h is new"


def test_the_key_follows_options_variables_and_tools_but_not_their_spelling(node, folder):
    write(node.folder, {"k.cu": kernel()})
    node.exec(*PTX, "-DVALUE=1", "-O3")

    def cause(*words, **how):
        return node.json("explain", "--", *words, **how)["cause"]

    respelled = ["--ptx", "./k.cu", "--define-macro", "VALUE=1", "--optimize=3", "-t4"]
    assert cause("nvcc", *respelled) == ""
    assert cause(*PTX, NVCC_PREPEND_FLAGS="-DVALUE=1", NVCC_APPEND_FLAGS="-O3") == ""
    same = (*PTX, "-DVALUE=1", "-O3")
    assert cause(*same, NVCC_APPEND_FLAGS="--use_fast_math") == "--use_fast_math is new"
    assert cause(*same, PTXAS_FLAGS="-O0") == "PTXAS_FLAGS=-O0 is new"
    assert cause(*same, CPATH=folder) == "the search path differs"
    assert "the debug path differs" in cause(*same, "-G")

    host = write(folder, {"gcc": '#!/bin/sh\nexec gcc "$@"\n'}) / "gcc"
    host.chmod(0o755)
    assert cause(*same, NVCC_CCBIN=host) == "the host compiler differs"
    other = install_toolkit(folder / "cuda")
    with (other / "bin/nvcc").open("a") as nvcc:
        nvcc.write("# Another release.\n")
    assert cause(*same, CUDA_HOME=other) == "the toolkit differs"
    write(node.folder, {"k.cu": kernel(2)})
    assert cause(*same) == "the source differs"


def test_a_remembered_toolchain_gives_way_to_a_gcc_that_comes_earlier(node, folder):
    def script(path, text):
        write(folder, {path: f"#!/bin/sh\n{text}\n"})
        (folder / path).chmod(0o755)

    # nvcc looks for gcc in its own folder before PATH.
    toolkit = install_toolkit(folder / "cuda")
    for name in ("nvcc", "nvcc.profile"):
        shutil.copy(TOOLKIT / "bin" / name, toolkit / "bin")
    for name in ("ptxas", "cudafe++", "fatbinary"):
        (toolkit / "bin" / name).symlink_to(TOOLKIT / "bin" / name)
    script("wrapper/gcc", 'PATH=${PATH#*wrapper:} exec gcc "$@"')
    script("tools/as", "")
    script("newer/gcc", f'exec {shutil.which("gcc")} -B{folder}/tools "$@"')
    write(node.folder, {"k.cu": kernel(1)})

    def host_compiler(*folders):
        path = os.pathsep.join([*(str(folder / name) for name in folders), os.environ["PATH"]])
        explained = node.json("explain", "--", toolkit / "bin/nvcc", *PTX[1:], PATH=path)
        return next(part for part in explained["hashed"] if part.startswith("host compiler"))

    # Programs that have only just been written are not remembered.
    wait_until(lambda: time.time() > (node.folder / "k.cu").stat().st_ctime + 2.1)
    first = host_compiler("wrapper")
    assert host_compiler("wrapper", "newer") != first
    (toolkit / "bin/gcc").symlink_to(shutil.which("gcc"))
    assert host_compiler("wrapper") != first


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("k.cu -o program", "links"),
        ("-c k.cu other.cu", "several inputs"),
        ("-c k.cu -rdc=true", "relocatable-device-code"),
        ("-dc k.cu", "-dc"),
        ("-c k.cu --keep", "--keep"),
        ("-c k.cu -time times.csv", "-time"),
        ("-c k.cu -arch=native", "native"),
        ("-c k.cu -Xcompiler -march=native", "native"),
        ("-c k.cu -Xcompiler=-Wp,-Iheaders", "-Wp"),
        ("-c k.cu -Xcompiler -include,extra.h", "-include"),
        ("-c k.cu -Xptxas=-o,other", "ptxas-options"),
        ("-c k.cu -optf options", "-optf"),
        ("-c k.cu -DHOME=$HOME", "HOME"),
        ("-c k.cu -MD", "only together"),
        ("-c k.cu -o /dev/null", "not a regular file"),
        ("-c k.cu -o", "no value"),
        ("-c absent.cu", "cannot open absent.cu"),
    ],
)
def test_what_cannot_be_cached_is_named(node, words, cause):
    write(node.folder, {"k.cu": kernel(1)})
    explained = node.json("explain", "--", "nvcc", *words.split())
    assert explained["verdict"] == "not cached"
    assert cause in explained["cause"]


@pytest.mark.parametrize("words", [["-ptx", "bad.cu"], ["-ptx", "k.cu", "--no-such-option"]])
def test_a_failure_is_nvccs_own(node, words):
    write(node.folder, {"k.cu": kernel(1), "bad.cu": kernel("undeclared")})
    real = node.start(TOOLKIT / "bin/nvcc", *words)
    out, err = real.communicate()
    ended = node.exec("nvcc", *words, status=real.returncode)
    assert real.returncode != 0 and ended.stdout == out and ended.stderr.startswith(err)
    assert node.stats()["entries"] == 0


def test_a_result_that_time_or_an_edit_has_overtaken_is_not_kept(node):
    write(node.folder, {"k.cu": '#include "value.h"\n' + kernel()})
    write(node.folder, {"value.h": "#define VALUE __TIME__[7]\n"})
    assert "value.h: it uses __TIME__" in node.exec(*PTX).stderr
    write(node.folder, {"value.h": ""})
    assert "it uses __TIME__" in node.exec(*PTX, "-Xcompiler=-DVALUE=__TIME__[7]").stderr
    write(node.folder, {"value.h": "#define VALUE 111\n"})
    ended = node.exec(*PTX, AFTER_COMPILE="echo '#define VALUE 222' >value.h")
    assert "value.h changed during the compile" in ended.stderr
    assert "111" in Path(node.folder, "k.ptx").read_text()
    assert node.stats()["entries"] == 0


def test_another_nvcc_on_path_stays_the_one_that_runs(node):
    other = write(node.folder, {"other/bin/nvcc": "#!/bin/sh\necho other\n"}) / "other/bin/nvcc"
    other.chmod(0o755)
    path = f"{other.parent}:{os.environ['PATH']}"
    ended = node.exec("nvcc", "--version", PATH=path)
    assert ended.stdout == "other\n" and "stays in use" in ended.stderr
    assert "leaves it alone" in node.kiln("explain", "--", *PTX, PATH=path, status=2).stderr
