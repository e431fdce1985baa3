"""Keeps some tiles' patch vectors in a scratch file, so that a run computes them only once.

They are hundreds of times a tile's own vector, and would push all else out of the cache.
"""

import time

import numpy as np

from oscc_tl.embeddings.encoder import Encoder
from oscc_tl.images.source import key_of
from oscc_tl.storage.row_store import RowStore

MOST_BYTES = 2 * 10**9
_MOST = np.finfo("float16").max


class KeptPatches:
    """From tiles to tiles × rows × columns × features, in float16."""

    def __init__(self, encoder: Encoder) -> None:
        self.shape = encoder.network.backbone.output.shape[1:]
        self._encoder, self._store = encoder, RowStore(self.shape, "float16")
        self._rows: dict[str, int] = {}
        self._seconds: list[float] = []

    @property
    def seconds_a_tile(self) -> float:
        return float(np.median(self._seconds or [0]))

    def computed(self, images: np.ndarray) -> np.ndarray:
        started, vectors = time.perf_counter(), self._encoder.patches(images)
        self._seconds.append((time.perf_counter() - started) / len(images))
        return vectors.clip(-_MOST, _MOST).astype("float16")

    def keep(self, images: np.ndarray) -> np.ndarray:
        vectors = self.computed(images)
        for key, own in zip(map(key_of, images), vectors, strict=True):
            if len(self._rows) * self._store.row_bytes < MOST_BYTES:
                self._store.put(self._rows.setdefault(key, len(self._rows)), own)
        return vectors

    def __call__(self, images: np.ndarray) -> np.ndarray:
        rows = np.array([self._rows.get(key_of(image), -1) for image in images])
        vectors = np.empty((len(images), *self.shape), "float32")
        vectors[rows >= 0] = self._store.take(rows[rows >= 0])
        if (rows < 0).any():
            vectors[rows < 0] = self.computed(images[rows < 0])
        return vectors
