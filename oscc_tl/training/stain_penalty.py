"""Keeps a linear head from reading the directions in which restaining moves a vector.

The head's penalty |w|² gains WEIGHT × the mean of (difference · w)². That is the plain penalty on
vectors that are shrunk along those directions, so it serves every kind of regression.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

WEIGHT = 4000.0
_BLOCK_ROWS = 4096


class Differences(NamedTuple):
    """How far a shift moved the vectors of some tiles, and the row of each tile's case."""

    rows: np.ndarray
    vectors: np.ndarray

    def among(self, rows: np.ndarray) -> "Differences":
        """Those of `rows`, which they then name by position."""
        positions = np.full(max(self.rows.max(initial=0), rows.max(initial=0)) + 1, -1)
        positions[rows] = np.arange(len(rows))
        kept = positions[self.rows] >= 0
        return Differences(positions[self.rows[kept]], self.vectors[kept])


def shrinking(differences: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Multiplies rows, in place, by (I + WEIGHT × the differences' second moment) to the power −½.

    That matrix is symmetric, so it also turns weights on shrunk vectors into those on plain ones.
    """
    lengths, axes = np.linalg.eigh((differences @ differences.T).astype("float64"))
    weight = WEIGHT / max(len(differences), 1)
    root = np.sqrt(1 + weight * np.maximum(lengths, 0))
    mix = ((axes * -weight / (root * (1 + root))) @ axes.T).astype("float32") @ differences

    def shrunk(x: np.ndarray) -> np.ndarray:
        # In blocks, since the vectors are the largest thing in memory.
        for block in np.array_split(x, len(x) // _BLOCK_ROWS + 1):
            block += (block @ differences.T) @ mix
        return x

    return shrunk


def shrunk_products(products: np.ndarray, added: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Some `columns` of shrunk vectors' products. The differences are the rows `added`."""
    if not len(added):
        return products.take(columns, axis=1)
    among = products[np.ix_(added, added)] + np.eye(len(added)) * len(added) / WEIGHT
    parts = solve_triangular(np.linalg.cholesky(among), products[added], lower=True)
    parts = parts.astype(products.dtype)
    return products.take(columns, axis=1) - parts.T @ parts[:, columns]
