"""A set's whole pictures at the network's size, in a scratch file."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from PIL import Image

from oscc_tl.images.reading import read_image, resize
from oscc_tl.images.source import KnownTile, Source, key_of
from oscc_tl.messages.errors import UserError
from oscc_tl.process.parallel import map_in_threads, usable_cores
from oscc_tl.storage.row_store import RowStore

_AHEAD_A_CORE = 16


class Pictures:
    """By row. One that an earlier run has described is decoded only if its pixels are wanted."""

    def __init__(self, size: int) -> None:
        self.size, self._store = size, RowStore((size, size, 3))
        self._keys: dict[int, str] = {}
        self._undecoded: dict[int, Source] = {}
        self._last_read = -2

    def put(self, row: int, image: Image.Image) -> str:
        """Returns the key of its pixels. Threads may put different rows."""
        self._store.put(row, pixels := resize(image, self.size))
        self._keys[row] = key_of(pixels)
        return self._keys[row]

    def expect(self, row: int, source: Source, key: str) -> None:
        """Note where a row's picture is, unless it has been put."""
        if row not in self._keys:
            self._keys[row], self._undecoded[row] = key, source

    def take(self, rows: Sequence[int] | np.ndarray) -> np.ndarray:
        self._decode(rows)
        return self._store.take(rows)

    def tile(self, row: int) -> KnownTile:
        return KnownTile(self._keys[row], partial(self._read, row))

    def _read(self, row: int) -> np.ndarray:
        if row in self._undecoded and row == self._last_read + 1:
            # A network's pass asks for one row after another, which would busy only one core.
            self._decode(range(row, row + _AHEAD_A_CORE * usable_cores()))
        self._last_read = row
        return self.take([row])[0]

    def _decode(self, rows: Sequence[int] | np.ndarray) -> None:
        def decode(row: int) -> None:
            source, known = self._undecoded[row], self._keys[row]
            if self.put(row, read_image(source.path, source.reading)) != known:
                raise UserError(f"{source.path} has changed since the run began. Start it again.")
            del self._undecoded[row]

        if left := [row for row in dict.fromkeys(rows) if row in self._undecoded]:
            list(map_in_threads(decode, left, "reading_images"))
