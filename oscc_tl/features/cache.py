"""Vectors on disk, a file for each case, shared by every command and process on the machine."""

import os
import zlib
from contextlib import suppress
from pathlib import Path

from oscc_tl.storage.files import atomic, cache_folder
from oscc_tl.terminal.console import warn


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(4)


class VectorCache:
    """One network's entries, each named by what went in."""

    def __init__(self, network_key: str, limit_bytes: int) -> None:
        self._all = cache_folder("features")
        self._folder = self._all / network_key[:32]
        self._limit, self._written, self._writable = limit_bytes, 0, True

    def _entry(self, key: str) -> Path:
        return self._folder / key[:2] / key[2:]

    def read(self, key: str) -> bytes | None:
        """None for an entry that is absent or damaged."""
        try:
            stored = self._entry(key).read_bytes()
        except OSError:
            return None
        content = stored[4:]
        if not content or stored[:4] != _checksum(content):
            return None
        with suppress(OSError):
            os.utime(self._entry(key))
        return content

    def write(self, key: str, content: bytes) -> None:
        if not self._writable:
            return
        if self._written + len(content) > self._limit:
            self._stop("they pass --feature-cache-gb, so a repeat will compute the rest again")
            return
        try:
            with atomic(self._entry(key)) as partial:
                partial.write_bytes(_checksum(content) + content)
        except OSError as error:
            self._stop(str(error.strerror))
        self._written += len(content)

    def _stop(self, reason: str) -> None:
        self._writable = False
        warn(f"More features cannot be kept in {self._all}: {reason}. The work goes on.")

    def trim(self) -> None:
        """Remove the entries of any network that were used longest ago, down to the limit."""
        if not self._written:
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
