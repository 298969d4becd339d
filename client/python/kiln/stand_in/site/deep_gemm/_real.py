"""Finds the real DeepGEMM, if one is installed, and sends it what Kiln lacks."""

import functools
import importlib
import importlib.util
import logging
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from kiln import UnsupportedError

# Two packages cannot both be `deep_gemm`. The real one's imports are relative, so any name will do.
_ALIAS = "_kiln_real_deep_gemm"
_VENDORED = "vllm.third_party.deep_gemm"

_log = logging.getLogger("kiln.deep_gemm")
_forwarded: Counter[str] = Counter()
# By setter, what has been set here and not yet there.
_unmirrored: dict[str, object] = {}


def _is_real(spec: ModuleSpec | None) -> bool:
    # A bare folder is no package, and this file marks any copy of the stand-in.
    return bool(spec and spec.origin and not Path(spec.origin).with_name("_real.py").exists())


@functools.cache
def find() -> ModuleSpec | None:
    """What `import deep_gemm` would find but for us, or else vLLM's own copy. Imports nothing."""
    specs = [PathFinder.find_spec("deep_gemm", [folder]) for folder in sys.path]
    # Editable installs bring finders of their own.
    specs += [
        finder.find_spec("deep_gemm", None)
        for finder in sys.meta_path
        if finder is not PathFinder and hasattr(finder, "find_spec")
    ]
    vllm = importlib.util.find_spec("vllm")
    folders = (vllm.submodule_search_locations if vllm else None) or []
    specs.append(PathFinder.find_spec(_VENDORED, [f"{folder}/third_party" for folder in folders]))
    return next(filter(_is_real, specs), None)


def folders(package: str = "") -> list[str]:
    """Where the real DeepGEMM keeps the modules of one of its packages."""
    found = find()
    return [str(Path(found.origin).parent / package)] if found and found.origin else []


class _AliasFinder:
    """Lets the import system load the package, so that its locks guard against racing threads."""

    @staticmethod
    def find_spec(name: str, *_: object, **__: object) -> ModuleSpec | None:
        found = find() if name == _ALIAS else None
        return importlib.util.spec_from_file_location(name, found.origin) if found else None


@functools.cache
def _load() -> ModuleType | None:
    found = find()
    if found is None:
        return None
    sys.meta_path.append(_AliasFinder)
    return importlib.import_module(_VENDORED if found.name == _VENDORED else _ALIAS)


def lookup(*names: str) -> Any:
    """The first of these dotted names that the real DeepGEMM has, or None."""
    real = _load()
    for name in names:
        found = functools.reduce(
            lambda owner, part: getattr(owner, part, None), name.split("."), real
        )
        if found is not None:
            return found
    return None


def mirror(setter: str, value: object) -> None:
    """Has the real DeepGEMM's `setter` called with `value` before it next runs."""
    _unmirrored[setter] = value


def forward(names: Sequence[str], reason: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Makes a call that Kiln cannot serve for `reason`. `names` are spellings of one function."""
    name = names[0]
    function = lookup(*names)
    if function is None:
        lack = "the installed DeepGEMM lacks it too" if find() else "DeepGEMM is not installed"
        raise UnsupportedError(f"deep_gemm.{name}: {reason}, and {lack}")
    _forwarded[name] += 1
    if _forwarded[name] == 1:
        _log.warning("deep_gemm.%s goes to the real DeepGEMM: %s", name, reason)
    while _unmirrored:
        setter, value = _unmirrored.popitem()
        if (set_there := lookup(setter)) is not None:
            set_there(value)
    return function(*args, **kwargs)


def forwarder(name: str) -> Callable[..., Any]:
    """A function that forwards every call. Engines bind names that they may never call."""

    def call(*args: Any, **kwargs: Any) -> Any:
        return forward([name], "Kiln has no such function", args, kwargs)

    call.__name__ = call.__qualname__ = name.rpartition(".")[2]
    return call


def attribute(module: str, name: str, known: Sequence[str] = ()) -> Any:
    """The `__getattr__` of the stand-in's `module`. It has the `known` functions regardless."""
    dotted = f"{module}.{name}".removeprefix("deep_gemm.")
    if name in known:
        return forwarder(dotted)
    found = None if name.startswith("__") else lookup(dotted)
    if found is None:
        raise AttributeError(f"neither Kiln nor an installed DeepGEMM has {module}.{name}")
    return forwarder(dotted) if callable(found) and not isinstance(found, type) else found


def forwarded_calls() -> dict[str, int]:
    """How many calls of each function have gone to the real DeepGEMM."""
    return dict(_forwarded)
