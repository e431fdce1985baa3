"""What is slow to compute from pixels, kept on disk for every command and process on the machine.

An entry is named by a digest of all that went into it, so it never goes stale and names no file.
"""

import hashlib
import json
import os
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import Any

from oscc_tl.messages.events import announce
from oscc_tl.messages.notices import notice
from oscc_tl.storage.files import atomic, cache_folder


def _checksum(*parts: bytes | memoryview) -> bytes:
    return reduce(lambda so_far, part: zlib.crc32(part, so_far), parts, 0).to_bytes(4)


class Cache:
    """The entries of one `maker`, such as a network's digest. All makers share the limit."""

    def __init__(self, maker: str, limit_gb: float) -> None:
        self._maker, self._limit = maker[:32], int(limit_gb * 1e9)
        self._written, self._writable = 0, True
        self._all = cache_folder("features") if limit_gb else None

    def _entry(self, key: str) -> Path:
        assert self._all
        return self._all.joinpath(self._maker, key[:2], key[2:])

    def read(self, key: str) -> bytes | None:
        """None for an entry that is absent or damaged."""
        entry = self._entry(key)
        try:
            with entry.open("rb", buffering=0) as file:
                checksum, content = file.read(4), file.readall()
        except OSError:
            return None
        if not content or checksum != _checksum(content):
            return None
        with suppress(OSError):
            os.utime(entry)
        return content

    def write(self, key: str, *parts: bytes | memoryview) -> None:
        if not self._writable:
            return
        size = sum(memoryview(part).nbytes for part in parts)
        if self._written + size > self._limit:
            self._stop("they pass --feature-cache-gb, which you may raise")
            return
        try:
            with atomic(self._entry(key)) as partial, partial.open("wb") as file:
                file.writelines([_checksum(*parts), *parts])
        except OSError as error:
            self._stop(f"{error.strerror}. Set OSCC_TL_CACHE to another folder")
        self._written += size

    def recalled(self, about: str, find: Callable[[], Any]) -> Any:
        """What `find` gives, or once gave, as JSON holds it. `about` is all that decides it."""
        key = hashlib.sha256(about.encode()).hexdigest()[:32]
        if not (self._all and (content := self.read(key))):
            content = json.dumps(find(), separators=(",", ":")).encode()
            if self._all:
                self.write(key, content)
        return json.loads(content)

    def _stop(self, reason: str) -> None:
        if self._writable:
            self._writable = False
            announce(notice("cache_stopped", folder=self._all, cause=reason))

    def trim(self) -> None:
        """Remove the entries of any maker that were used longest ago, down to the limit."""
        if not (self._all and self._written):
            return
        entries = []
        for path in self._all.glob("*/*/*"):
            # Another process may be trimming too.
            with suppress(OSError):
                status = path.stat()
                entries.append((status.st_mtime_ns, status.st_size, path))
        excess = sum(size for _, size, _ in entries) - self._limit
        for _, size, path in sorted(entries):
            if excess <= 0:
                break
            with suppress(OSError):
                path.unlink()
            excess -= size


NO_CACHE = Cache("", 0)
