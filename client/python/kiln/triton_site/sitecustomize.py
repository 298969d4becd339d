"""Gives Triton Kiln's cache manager, in any Python that has this folder on its path.

TRITON_CACHE_MANAGER would do the same, but Triton then fails in every process that keeps the
variable and cannot import Kiln. This runs as every Python starts, from 3.6 on, so it imports only
what is loaded already: another module could hide one of the program's own.
"""

import os
import sys
from _frozen_importlib import module_from_spec
from _frozen_importlib_external import PathFinder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from typing import Any


def _import_manager() -> "Any":
    # A program's own module of that name must not be run.
    spec = PathFinder.find_spec("kiln")
    if spec is None or not os.path.exists(f"{os.path.dirname(spec.origin or '')}/triton_cache.py"):
        raise ImportError("the module named kiln is not Kiln's package")
    from kiln.triton_cache import KilnCacheManager

    return KilnCacheManager


def _install(cache: "Any") -> None:
    import functools

    @functools.lru_cache(maxsize=1)
    def ours() -> "Any":
        try:
            return _import_manager()
        except Exception as error:
            print(f"Kiln leaves Triton's cache alone: {error}", file=sys.stderr)
            return cache.FileCacheManager

    def make_manager(*args: "Any", **kwargs: "Any") -> "Any":
        # New knobs read the environment, where a program may name its own manager at any time.
        return (type(cache.knobs.cache)().manager_class or ours())(*args, **kwargs)

    if hasattr(cache, "knobs"):  # Triton has them since 3.4.
        cache.knobs.cache.manager_class = make_manager


class _TritonWatcher:
    @staticmethod
    def find_spec(
        name: str, path: "Sequence[str] | None", target: object = None
    ) -> "ModuleSpec | None":
        spec = PathFinder.find_spec(name, path) if name == "triton.runtime.cache" else None
        if spec is not None and spec.loader is not None:
            execute = spec.loader.exec_module

            def execute_and_install(module: "Any") -> None:
                execute(module)
                _install(module)

            spec.loader.exec_module = execute_and_install  # type: ignore[method-assign]
        return spec


def _run_the_one_that_this_hides() -> None:
    # That one may look for a further one in turn, and must not find this.
    place = sys.path.index(os.path.dirname(__file__))
    folder = sys.path.pop(place)
    try:
        spec = PathFinder.find_spec(__name__)
        if spec is not None and spec.loader is not None:
            sys.modules[__name__] = module_from_spec(spec)
            spec.loader.exec_module(sys.modules[__name__])
    finally:
        # Inductor makes its compile workers' PYTHONPATH from this.
        sys.path.insert(place, folder)


sys.meta_path.insert(0, _TritonWatcher)
_run_the_one_that_this_hides()
