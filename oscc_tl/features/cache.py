"""Vectors on disk, a small file each, shared by every run and process on the machine."""

import hashlib
import os
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np

from oscc_tl.storage.files import atomic, cache_folder
from oscc_tl.terminal.console import warn


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(4)


class VectorCache:
    """One network's vectors. An entry is named by the pixels that went in."""

    def __init__(self, network_key: str, width: int, limit_bytes: int) -> None:
        self._all = cache_folder("features")
        self._folder, self._width = self._all / network_key[:32], width
        self._limit, self._written, self._writable = limit_bytes, 0, True

    def entry_of(self, image: np.ndarray) -> Path:
        name = hashlib.sha256(image.tobytes()).hexdigest()[:32]
        return self._folder / name[:2] / name[2:]

    def read(self, entry: Path) -> np.ndarray | None:
        """None for an entry that is absent or damaged."""
        try:
            stored = entry.read_bytes()
        except OSError:
            return None
        content = stored[4:]
        if len(content) != 4 * self._width or stored[:4] != _checksum(content):
            return None
        with suppress(OSError):
            os.utime(entry)
        return np.frombuffer(content, "<f4")

    def write(self, entry: Path, vector: np.ndarray) -> None:
        content = vector.astype("<f4").tobytes()
        if not self._writable or self._written + len(content) > self._limit:
            return
        try:
            with atomic(entry) as partial:
                partial.write_bytes(_checksum(content) + content)
        except OSError as error:
            self._writable = False
            warn(f"Features cannot be kept in {self._all} ({error.strerror}). The run goes on.")
        self._written += len(content)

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
