"""What the fit reads in a run on bags: each bag from its file, as it is needed."""

from typing import Any

import numpy as np

from oscc_tl.data.dataset import BagSet
from oscc_tl.models.attention import padded
from oscc_tl.training.preparation import evenly_spaced

MOST_TILES = 512


class PreparedBags:
    """Stands where `Prepared` does. A slot is a row and the seed of its draw of tiles."""

    def __init__(self, dataset: BagSet) -> None:
        self.tensors: list[Any] = []
        self._dataset = dataset
        self._longest = int(dataset.tile_counts.max())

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
            bag = self._dataset.bag(row)
            tiles = np.arange(len(bag))
            order = np.random.default_rng(seed).permutation(tiles) if training else tiles
            bags.append(bag[evenly_spaced(order, wanted(len(bag)))])
        return padded(bags, wanted(self._longest))
