"""Writes macenko.npz: generated tiles, and what torchstain's NumPy Macenko makes of them.

Needs torchstain. The first tile is the reference.
"""

from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter
from torchstain.numpy.normalizers import NumpyMacenkoNormalizer

STAINS = np.array([[0.65, 0.70, 0.29], [0.20, 0.85, 0.48]])


def tile(random):
    """Patches of two stains of its own hues and strengths, with glass between them."""
    fields = gaussian_filter(random.normal(size=(32, 40, 2)), (2, 2, 0))
    amounts = np.maximum(fields / fields.std() + 0.6, 0) * random.uniform(0.35, 0.7, 2)
    density = amounts @ (STAINS + random.uniform(-0.08, 0.08, (2, 3)))
    return (240 * np.exp(-density) + random.normal(0, 1.5, density.shape)).clip(6, 255)


if __name__ == "__main__":
    random = np.random.default_rng(0)
    tiles = np.array([tile(random) for _ in range(6)], np.uint8)
    normaliser = NumpyMacenkoNormalizer()
    normaliser.fit(tiles[0])
    np.savez_compressed(
        Path(__file__).with_name("macenko.npz"),
        tiles=tiles,
        reference=np.vstack([normaliser.HERef, normaliser.maxCRef]).T,
        normalised=[normaliser.normalize(pixels, stains=False)[0] for pixels in tiles],
    )
