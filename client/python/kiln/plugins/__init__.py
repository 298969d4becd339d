"""Puts Kiln's whole layers in place of an engine's block-FP8 linear and expert layers.

The entry points are declared in `site`, not by the wheel, so installing Kiln changes no engine.
Their folder is an egg-info, because the wheel's build leaves out any dist-info.
"""

import importlib
import re

from kiln._programs import is_disabled
from kiln.plugins._loading import require, stepping_aside


def _install(engine: str, known_release: str) -> None:
    if is_disabled():
        return
    with stepping_aside():
        # The hooks rely on the engine's internals, and a misread one would be a wrong result.
        # A nightly bears the last release's number, but not its code.
        version = importlib.import_module(f"{engine}.version").__version__
        require(
            re.fullmatch(rf"{re.escape(known_release)}\.\d+(\.post\d+)?(\+.*)?", version),
            f"it knows {engine} {known_release}, and this is {version}",
        )
        importlib.import_module(f"{__name__}._{engine}").install()


def for_vllm() -> None:
    _install("vllm", "0.36")


def for_sglang() -> None:
    _install("sglang", "1.0")
