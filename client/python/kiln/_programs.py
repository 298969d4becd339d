"""The commands that travel inside the wheel."""

import os
import sys
from pathlib import Path
from typing import NoReturn


def find(name: str) -> str:
    """The program that was built with this package, or else its name, to look up on PATH."""
    package = Path(__file__).resolve().parent
    # In a wheel, and in a build folder.
    for path in (package / "bin" / name, package.parent.parent / "bin" / name):
        if os.access(path, os.X_OK):
            return str(path)
    return name


def is_disabled() -> bool:
    """Whether all that `kiln exec` has switched on must pass through."""
    return os.getenv("KILN_DISABLE", "") not in ("", "0")


def replace_process(command: list[str]) -> NoReturn:
    import signal

    # Python ignores these, and the program would inherit that.
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored, signal.SIG_DFL)
    try:
        os.execvp(command[0], command)
    except OSError as error:
        print(f"cannot run {command[0]}: {error.strerror}", file=sys.stderr)
        sys.exit(127)


def _become(name: str) -> NoReturn:
    replace_process([str(Path(__file__).parent / "bin" / name), *sys.argv[1:]])


def kiln() -> NoReturn:
    _become("kiln")


def kilnd() -> NoReturn:
    _become("kilnd")


def kiln_nvcc() -> NoReturn:
    _become("kiln-nvcc")
