"""What the fit of attention reads: each bag from disk, as it is needed."""

from typing import Any

import numpy as np

from oscc_tl.data.dataset import Bags, evenly_spaced
from oscc_tl.models.attention import padded

MOST_TILES = 512


class PreparedBags:
    """Stands where `Prepared` does. A slot is a row and the seed of its draw of tiles."""

    def __init__(self, bags: Bags) -> None:
        self.tensors: list[Any] = []
        self._bags = bags
        self._longest = int(bags.counts.max())

    @property
    def stores(self) -> list["PreparedBags"]:
        return [self]

    def slots_of(
        self, rows: np.ndarray, views: np.ndarray, random: np.random.Generator | None
    ) -> np.ndarray:
        """Validation has no `random`, and gets the seed 0, which stands for no draw."""
        seeds = random.integers(1, 2**31, len(rows)) if random else np.zeros_like(rows)
        return np.column_stack([rows, seeds])

    def take(self, slots: np.ndarray) -> np.ndarray:
        """In training, a random half of each bag's tiles. In validation, as many as fit."""
        training = bool(slots[0, 1])

        def wanted(tiles: int) -> int:
            return min(-(-tiles // 2) if training else tiles, MOST_TILES)

        bags = []
        for row, seed in slots:
            bag = self._bags.read(row)
            tiles = np.arange(len(bag))
            order = np.random.default_rng(seed).permutation(tiles) if training else tiles
            bags.append(bag[evenly_spaced(order, wanted(len(bag)))])
        return padded(bags, wanted(self._longest))
