"""Fits a transformer's learned positions to another grid of patches, as PyTorch would.

An encoder is known by a digest of its weights, so every machine must round alike here. Matrix
products and image libraries do not: their last bits follow the CPU and the number of threads.
"""

import math

import numpy as np

from oscc_tl.models.pretrained.tensors import Misfit


def is_square(count: int) -> bool:
    return count > 0 and math.isqrt(count) ** 2 == count


def _cubic(distance: float, slope: float) -> float:
    """Keys's kernel, which has this slope at a distance of 1."""
    x = abs(distance)
    if x < 1:
        return ((slope + 2) * x - (slope + 3)) * x * x + 1
    return slope * (x - 1) * (x - 2) * (x - 2) if x < 2 else 0.0


def _resized_rows(grid: np.ndarray, side: int, antialias: bool) -> np.ndarray:
    """PyTorch's antialiasing filter is another cubic, is wider, and stops at the edge."""
    old = len(grid)
    slope, width = (-0.5, max(old / side, 1)) if antialias else (-0.75, 1)
    sources = range(old) if antialias else range(-2, old + 2)
    rows = np.zeros((side, *grid.shape[1:]))
    for number, row in enumerate(rows):
        centre = (number + 0.5) * old / side - 0.5
        weights = [_cubic((source - centre) / width, slope) for source in sources]
        for source, weight in zip(sources, weights, strict=True):
            if weight:
                row += weight * grid[min(max(source, 0), old - 1)]
        row /= math.fsum(weights)
    return rows


def resized(positions: np.ndarray, side: int, antialias: bool) -> np.ndarray:
    """Resize rows that stand for a square grid, with the bicubic filter."""
    if not is_square(len(positions)):
        raise Misfit(f"its {len(positions)} positions of patches make no square")
    old = math.isqrt(len(positions))
    grid = positions.astype("float64").reshape(old, old, -1)
    for _ in range(2):
        grid = _resized_rows(grid, side, antialias).swapaxes(0, 1)
    return grid.reshape(side**2, -1).astype("float32")
