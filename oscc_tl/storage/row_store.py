"""Equal-sized arrays in a scratch file, so that a set of any size needs little memory."""

import math
import tempfile
import threading
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import DTypeLike

from oscc_tl.storage.files import cache_folder, writing

# Rows that do not lie together in memory are copied, so much at a time.
_BLOCK_BYTES = 2**22


class RowStore:
    """Numbered rows of one shape. Threads may share it; the file goes when it is collected.

    It reads and writes rather than maps the file: mapped pages count against a job's memory.
    """

    def __init__(self, shape: Sequence[int], dtype: DTypeLike = np.uint8) -> None:
        self.shape = tuple(shape)
        self.dtype = np.dtype(dtype)
        self.row_bytes = math.prod(self.shape) * self.dtype.itemsize
        self._folder = cache_folder("scratch")
        self._file = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
        self._lock = threading.Lock()

    def put(self, first_row: int, rows: np.ndarray) -> None:
        """Store one row, or several consecutive ones."""
        rows, step = np.reshape(rows, (-1, *self.shape)), _BLOCK_BYTES // self.row_bytes + 1
        with self._lock, writing(self._folder):
            self._file.seek(int(first_row) * self.row_bytes)
            for start in range(0, len(rows), step):
                block = np.ascontiguousarray(rows[start : start + step], self.dtype)
                self._file.write(block.reshape(-1).view(np.uint8).data)
            self._file.flush()

    def take(self, rows: Sequence[int] | np.ndarray) -> np.ndarray:
        content = np.empty((len(rows), self.row_bytes), np.uint8)
        with self._lock:
            for target, row in zip(content, rows, strict=True):
                self._file.seek(int(row) * self.row_bytes)
                if self._file.readinto(target.data) != self.row_bytes:
                    raise IndexError(f"Row {row} was never stored")
        return content.view(self.dtype).reshape(len(rows), *self.shape)

    def span(self, start: int, end: int) -> np.ndarray:
        """Consecutive rows, in one read."""
        content = np.empty((end - start) * self.row_bytes, np.uint8)
        with self._lock:
            self._file.seek(int(start) * self.row_bytes)
            if self._file.readinto(content.data) != len(content):
                raise IndexError(f"Row {end - 1} was never stored")
        return content.view(self.dtype).reshape(end - start, *self.shape)

    def __del__(self) -> None:
        if hasattr(self, "_file"):
            with suppress(OSError):  # It flushes again what `put` could not write, and has said so.
                self._file.close()
