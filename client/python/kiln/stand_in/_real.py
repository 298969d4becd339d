"""Imports the real DeepGEMM in the stand-in's place, as it would have been imported."""

import importlib
import importlib.util
import sys
from importlib.abc import Loader
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

NAME = "deep_gemm"
_VENDORED = "vllm.third_party.deep_gemm"


def _is_real(spec: ModuleSpec | None) -> bool:
    # A bare folder is no package, and any copy of the stand-in lies at this place in its own.
    return bool(spec and spec.origin and not Path(spec.origin).match("stand_in/site/deep_gemm/*"))


def _find_installed() -> ModuleSpec | None:
    specs = [PathFinder.find_spec(NAME, [folder]) for folder in sys.path]
    # Editable installs bring finders of their own.
    specs += [
        finder.find_spec(NAME, None)
        for finder in sys.meta_path
        if finder is not PathFinder and hasattr(finder, "find_spec")
    ]
    return next(filter(_is_real, specs), None)


def import_installed() -> ModuleType | None:
    """What `import deep_gemm` would have given, if anything. Call it during that import."""
    found, ours = _find_installed(), sys.modules[NAME]
    if found is None or found.loader is None or ours.__spec__ is None:
        return None
    # Other threads wait until the spec of this import says that it has ended, so it is reused.
    spec, saved = ours.__spec__, dict(vars(ours.__spec__))
    vars(spec).update(vars(found))
    real = sys.modules[NAME] = importlib.util.module_from_spec(spec)
    try:
        found.loader.exec_module(real)
    except BaseException:
        for name in [name for name in sys.modules if name.startswith(f"{NAME}.")]:
            del sys.modules[name]
        vars(spec).update(saved)
        sys.modules[NAME] = ours
        raise
    return real


class _VendoredSubmodules(Loader):
    """Makes `deep_gemm.X` the very module that vLLM has under its own name, not a second copy."""

    def find_spec(self, name: str, *_: object, **__: object) -> ModuleSpec | None:
        if name.startswith(f"{NAME}.") and importlib.util.find_spec(self._original(name)):
            return ModuleSpec(name, self)
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(self._original(module.__name__))

    @staticmethod
    def _original(name: str) -> str:
        return _VENDORED + name.removeprefix(NAME)


def import_vendored() -> ModuleType | None:
    """vLLM's own copy, if there is one, which from then on is `deep_gemm` too."""
    vllm = importlib.util.find_spec("vllm")
    folders = (vllm.submodule_search_locations if vllm else None) or []
    if not _is_real(PathFinder.find_spec(NAME, [f"{folder}/third_party" for folder in folders])):
        return None
    real = sys.modules[NAME] = importlib.import_module(_VENDORED)
    sys.meta_path.insert(0, _VendoredSubmodules())
    return real
