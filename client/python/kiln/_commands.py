"""Files that another JIT builds in this process, shared through the daemon."""

from __future__ import annotations

import io
import os
import sys
import threading
import zipfile
import zlib
from collections.abc import Iterable, Mapping
from types import FrameType

from kiln import _native, _programs

_WATCH_SECONDS = 0.2


def _pack(files: Mapping[str, bytes]) -> bytes:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, 1)
    return packed.getvalue()


def _unpack(packed: bytes) -> dict[str, bytes]:
    """Nothing, unless it is an archive of plain file names."""
    try:
        with zipfile.ZipFile(io.BytesIO(packed)) as archive:
            files = {name: archive.read(name) for name in archive.namelist()}
    except (zipfile.BadZipFile, zlib.error):
        return {}
    return {} if any("/" in name or name in ("", ".", "..") for name in files) else files


def _is_running(frame: FrameType, thread: int) -> bool:
    current = sys._current_frames().get(thread)
    while current is not None and current is not frame:
        current = current.f_back
    return current is not None


class Entry:
    """One set of files under one key. Trouble with the daemon makes it a miss.

    With `merge`, a miss makes this process the builder that others wait for.
    """

    def __init__(self, tool: str, key: Iterable[str], label: str, *, merge: bool) -> None:
        parts = tuple(os.fsencode(part) for part in key)
        kilnd = os.fsencode(_programs.find("kilnd"))
        self._session = _native.open_session(tool.encode(), parts, not merge, kilnd)
        self._label = os.fsencode(label)
        self._merge = merge
        self._lease_key = (threading.get_ident(), tool, parts)
        self._ended = threading.Event()
        self._ending = threading.Lock()

    def fetch(self, needed: str, builder: FrameType) -> dict[str, bytes]:
        """The stored files, among which is `needed`. If there are none, `builder` is to build."""
        # A thread that asks again has given up its first try, and must not wait for itself.
        if earlier := _building.get(self._lease_key):
            earlier.abandon()
        while answer := _native.ask(self._session):
            if isinstance(answer, bytes) and needed in (files := _unpack(answer)):
                _native.accept(self._session)
                return files
        if self._merge:
            _building[self._lease_key] = self
            watch = (builder, threading.get_ident())
            watcher = threading.Thread(
                target=self._watch, args=watch, name="kiln-lease", daemon=True
            )
            try:
                watcher.start()
            except RuntimeError:  # Python is shutting down, or has reached its limit on threads.
                self.abandon()
        return {}

    def store(self, files: Mapping[str, bytes], arch: str = "") -> None:
        self._finish(_pack(files), arch)

    def abandon(self) -> None:
        self._finish(b"", "")

    def _finish(self, result: bytes, arch: str) -> None:
        with self._ending:
            if result or not self._ended.is_set():
                self._ended.set()
                _building.pop(self._lease_key, None)
                _native.finish(self._session, result, self._label, arch.encode())

    def _watch(self, builder: FrameType, thread: int) -> None:
        # Nothing tells a cache that a compile has failed, and a traceback may keep its objects
        # alive for ever. So the lease ends when the function that asked is no longer running.
        while not self._ended.wait(_WATCH_SECONDS):
            if not _is_running(builder, thread):
                self.abandon()


_building: dict[tuple[int, str, tuple[bytes, ...]], Entry] = {}
os.register_at_fork(after_in_child=_building.clear)
