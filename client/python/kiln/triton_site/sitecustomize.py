"""Gives Triton Kiln's cache manager, in any Python that has this folder on its path.

TRITON_CACHE_MANAGER would do the same, but Triton then fails in every process that keeps the
variable and cannot import Kiln. This runs in all Pythons, so it imports little and reads as 3.6.
"""

import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec
from types import ModuleType


def _install(cache: ModuleType) -> None:
    try:
        if "TRITON_CACHE_MANAGER" not in os.environ:
            from kiln.triton_cache import KilnCacheManager

            cache.knobs.cache.manager_class = KilnCacheManager
    except Exception as error:
        print(f"Kiln leaves Triton's cache alone: {error}", file=sys.stderr)


class _TritonWatcher:
    @staticmethod
    def find_spec(
        name: str, path: "Sequence[str] | None", target: object = None
    ) -> "ModuleSpec | None":
        spec = PathFinder.find_spec(name, path) if name == "triton.runtime.cache" else None
        if spec is not None and spec.loader is not None:
            execute = spec.loader.exec_module

            def execute_and_install(module: ModuleType) -> None:
                execute(module)
                _install(module)

            spec.loader.exec_module = execute_and_install  # type: ignore[method-assign]
        return spec


def _run_the_one_that_this_hides() -> None:
    later = sys.path[sys.path.index(os.path.dirname(__file__)) + 1 :]
    spec = PathFinder.find_spec(__name__, later)
    if spec is not None and spec.loader is not None:
        sys.modules[__name__] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules[__name__])


sys.meta_path.insert(0, _TritonWatcher)
_run_the_one_that_this_hides()
