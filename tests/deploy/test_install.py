"""What `cmake --install` gives, used from outside the checkout."""

import os
import re
import shutil
import subprocess

import pytest
from programs import BUILD, CHECKOUT, run, serving

C_CLIENT = """
#include <kiln/module.h>
#include <stdio.h>

int main(void) {
  kiln_client* client;
  kiln_problem problem = {.struct_size = sizeof problem, .n = 256, .k = 256};
  kiln_client_stats stats = {.struct_size = sizeof stats};
  if (kiln_client_create(NULL, &client) || kiln_prepare(client, &problem, 1, NULL) ||
      kiln_client_get_stats(client, &stats)) {
    return puts(kiln_last_error());
  }
  kiln_client_destroy(client);
  return stats.module_loads == 0;
}
"""


def test_the_library_exports_exactly_its_headers(prefix):
    symbols = run("nm", "-D", "--defined-only", "--format=just-symbols", prefix / "lib/libkiln.so")
    headers = "".join(header.read_text() for header in prefix.glob("include/kiln/*.h"))
    assert set(symbols.split()) == set(re.findall(r"\b(kiln_\w+)\(", headers))


def test_the_library_brings_nothing_heavy_into_a_server(prefix):
    libraries = run("ldd", prefix / "lib/libkiln.so")
    assert "libnghttp2" in libraries
    assert not re.findall(r"lib(?:grpc|protobuf\.|absl|nvrtc|cuda)\S*", libraries)


def test_a_c99_program_builds_with_pkg_config_and_needs_no_toolkit_or_home(prefix, work):
    (work / "client.c").write_text(C_CLIENT)
    flags = run("pkg-config", "--cflags", "--libs", prefix / "lib/pkgconfig/kiln.pc").split()
    run("cc", "-std=c99", "-pedantic", "-Wall", "-Werror", "client.c", "-o", "client", *flags)
    bare = {
        "KILN_SOCKET": os.environ["KILN_SOCKET"],
        "LD_LIBRARY_PATH": f"{prefix}/lib:{BUILD}/fake_driver",
    }
    with serving("kilnd", "--state-dir=state"):
        before = set(work.iterdir())
        run("./client", env=bare)
        assert set(work.iterdir()) == before


def test_the_example_server_builds_with_find_package(prefix, work):
    shutil.copytree(CHECKOUT / "examples/server", "source")
    run("cmake", "-S", "source", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", "build")
    with serving("kilnd", "--state-dir=state"):
        server = subprocess.run("build/server", input="1 65", capture_output=True, text=True)
    assert server.stdout.startswith("lib" + run("kiln", "--version"))
    if server.stderr.startswith("server: CUDA: "):
        pytest.skip(f"it built and started, but has no GPU ({server.stderr.strip()})")
    assert server.stdout.endswith("batch 1: last output 7168\nbatch 65: last output 7168\n")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("kiln prew", ["prewarm"]),
        ("kiln --json prew", ["prewarm"]),
        ("kiln prewarm --hist", ["--history"]),
        ("kiln get --outp", ["--output"]),
        ("kiln stats --hist", []),
        ("kiln prewarm sta", []),
        ("kilnd --state", ["--state-dir"]),
    ],
)
def test_shell_completion(prefix, work, line, expected):
    script = """
        source "$0"/share/bash-completion/completions/"$1"
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        _kiln "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
        echo "${COMPREPLY[@]}"
    """
    assert run("bash", "-c", script, prefix, *line.split()).split() == expected


def test_every_command_has_a_man_page_and_an_example_that_uses_its_flags(prefix, work):
    listing = "".join(re.findall(r" commands:\n(.*?\n)\n", run("kiln", "--help"), re.DOTALL))
    commands = re.findall(r"^  ([a-z]+) ", listing, re.MULTILINE)
    assert {"get", "prewarm", "stop", "profiles"} <= set(commands)
    for words in [["kilnd"], *(["kiln", command] for command in commands)]:
        described, examples = run(*words, "--help").split("Examples:\n")
        assert examples.split()[: len(words)] == words
        flags = set(re.findall(r"--[a-z][a-z-]*", described))
        assert set(re.findall(r"--[a-z][a-z-]*", examples.split(" -- ")[0])) <= flags

        (page,) = prefix.glob(f"share/man/man?/{'-'.join(words)}.?")
        text = page.read_text().replace("\\-", "-")
        assert ".SH EXAMPLES" in text
        assert [flag for flag in flags if flag not in text] == []


def test_the_config_file_documents_every_flag_in_a_form_that_kilnd_reads(prefix, work):
    text = (prefix / "share/kiln/kilnd.toml").read_text()
    settings = dict(re.findall(r"^#([a-z-]+) = (.*)$", text, re.MULTILINE))
    flags = set(re.findall(r"^ +--([a-z-]+)", run("kilnd", "--help"), re.MULTILINE))
    assert set(settings) == flags - {"version", "config", "kernel-headers"}

    # The rest name groups, files, ports and hosts that only a real site has.
    of_a_site = re.compile(r"socket|group|bundle|^remote$|key-file|port|library|toolkit")
    lines = [f"{key} = {value}\n" for key, value in settings.items() if not of_a_site.search(key)]
    (work / "kilnd.toml").write_text(text + "".join(lines))
    with serving("kilnd", "--config=kilnd.toml", "--state-dir=state"):
        run("kiln", "stats")
