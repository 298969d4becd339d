"""Runs a command, and all that it starts, with `import deep_gemm` resolving to Kiln."""

import os
import sys
from pathlib import Path

from kiln._programs import replace_process
from kiln.stand_in._counts import Stats, stats

__all__ = ["Stats", "main", "path", "stats"]

_USAGE = """\
usage: kiln-deep-gemm COMMAND [ARGUMENT...]   run COMMAND with Kiln standing in for deep_gemm
       kiln-deep-gemm --path                  print the folder that does the same on PYTHONPATH"""


def path() -> str:
    """The folder that makes `deep_gemm` Kiln's when it comes first on the module path."""
    return str(Path(__file__).resolve().parent / "site")


def main() -> int:
    """The `kiln-deep-gemm` command."""
    command = sys.argv[1:]
    if command == ["--path"]:
        print(path())
        return 0
    if command in (["-h"], ["--help"]):
        print(_USAGE)
        return 0
    if command[:1] == ["--"]:
        del command[0]
    if not command or not command[0] or command[0].startswith("-"):
        print(_USAGE, file=sys.stderr)
        return 2
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, (path(), os.getenv("PYTHONPATH"))))
    replace_process(command)
