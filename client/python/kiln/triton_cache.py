"""Triton's cache, filled through Kiln.

Files still lie in Triton's own folder, where Inductor looks for them. Kiln is asked only for what
that folder lacks.
"""

from __future__ import annotations

import json
import os
import platform
import sys
from pathlib import Path

import triton
from triton.runtime.cache import FileCacheManager

from kiln._commands import Entry
from kiln._programs import is_disabled

__all__ = ["KilnCacheManager"]


def _is_off() -> bool:
    """Whether Kiln is disabled, or someone is at work on a kernel and needs it really compiled."""
    knobs = triton.knobs.compilation
    return (
        is_disabled()
        or bool(knobs.always_compile or knobs.override or knobs.dump_ir or knobs.use_ir_loc)
        # The hook may rewrite any stage, and Triton's key cannot vouch for it.
        or getattr(triton.knobs.runtime, "add_stages_inspection_hook", None) is not None
    )


def _host() -> list[str]:
    """What a stub depends on besides its source."""
    compilers = [os.getenv(name, "") for name in ("CC", "CXX")]
    return [sys.version, platform.machine(), *platform.libc_ver(), *compilers]


def _gpu() -> list[str]:
    """What timings depend on besides the kernels, or nothing if that cannot be learned."""
    try:
        driver = triton.runtime.driver.active
        gpu = driver.get_device_interface().get_device_properties(driver.get_current_device())
        return [gpu.name, str(gpu.multi_processor_count)]
    except Exception:  # Each backend fails in its own way.
        return []


class KilnCacheManager(FileCacheManager):  # type: ignore[misc]
    """Triton makes one for each key. A kernel is a group of files; the rest are single files."""

    def __init__(self, key: str, override: bool = False, dump: bool = False) -> None:
        super().__init__(key, override=override, dump=dump)
        self._off = override or dump or _is_off()
        # These are the entries that were asked for and may yet be built, by their file's name.
        self._asked: dict[str, Entry] = {}

    def get_group(self, filename: str) -> dict[str, str] | None:
        local: dict[str, str] | None = super().get_group(filename)
        if self._off or filename in (local or {}):
            return local
        key = [self.key, filename, str(triton.knobs.compilation.store_binary_only)]
        entry = Entry("triton", key, filename.removesuffix(".json"), merge=True)
        files = entry.fetch(filename, sys._getframe(1))
        if not files:
            self._asked[filename] = entry
            return local
        group = {name: FileCacheManager.put(self, data, name) for name, data in files.items()}
        super().put_group(filename, group)
        return group

    def put_group(self, filename: str, group: dict[str, str]) -> str:
        path: str = super().put_group(filename, group)
        if entry := self._asked.pop(filename, None):
            try:
                files = {name: Path(file).read_bytes() for name, file in group.items()}
                metadata = json.loads(files[filename])
            except (OSError, KeyError, ValueError):
                metadata = None
            # An override names a file whose content is not in Triton's key.
            if not isinstance(metadata, dict) or metadata.get("ir_override"):
                entry.abandon()
            else:
                entry.store(files, str(metadata.get("arch", "")).replace("sm", "sm_"))
        return path

    def get_file(self, filename: str) -> str | None:
        path: str | None = super().get_file(filename)
        if path is not None or self._off or (entry := self._entry_of(filename)) is None:
            return path
        # It stays after a hit too: Triton builds a stub again if it does not load.
        self._asked[filename] = entry
        if files := entry.fetch(filename, sys._getframe(1)):
            path = super().put(files[filename], filename)
        return path

    def put(self, data: object, filename: str, binary: bool = True) -> str:
        path: str = super().put(data, filename, binary)
        # A group's own file is put first, and is stored with the rest.
        if filename.endswith((".so", ".autotune.json")) and filename in self._asked:
            content = data if isinstance(data, bytes) else str(data).encode()
            self._asked.pop(filename).store({filename: content})
        return path

    def _entry_of(self, filename: str) -> Entry | None:
        key = [self.key, filename, triton.__version__]
        if filename.endswith(".so"):
            return Entry("triton-stub", key + _host(), filename, merge=True)
        if filename.endswith(".autotune.json") and (gpu := _gpu()):
            # Ranks may have to time a kernel together, so none can wait for another.
            return Entry("triton-autotune", key + gpu, filename, merge=False)
        return None
