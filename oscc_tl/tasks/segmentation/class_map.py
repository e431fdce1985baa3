"""What a model drew on one picture: its tiles' answers, blended on one grid."""

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
import shapely

from oscc_tl.images.grid import Grid
from oscc_tl.images.tissue_tiles import Tile
from oscc_tl.tasks.segmentation.truth import UNUSED

# The standard deviation of the blur that rounds the outlines, in patches.
SMOOTHING = 0.4
# The head learned nothing of glass, so a patch of it barely counts beside one of tissue.
_WEIGHT_OF_GLASS = 0.01


@dataclass
class ClassMap:
    grid: Grid
    # Classes × rows × columns.
    chances: np.ndarray
    # Above a half, a cell is tissue.
    tissue: np.ndarray

    @cached_property
    def calls(self) -> np.ndarray:
        """Each cell's class. The number after the last stands for what is not tissue."""
        calls = np.full(self.grid.shape, len(self.chances), np.uint8)
        best, is_tissue = self.chances.max(axis=0), self.tissue > 0.5
        for number, own in enumerate(self.chances):
            calls[is_tissue & (own == best)] = number
        return calls

    @property
    def areas(self) -> np.ndarray:
        """Of each class, in full-resolution pixels."""
        cells = [np.count_nonzero(self.calls == number) for number in range(len(self.chances))]
        return np.array(cells) * math.prod(self.grid.cell)

    def polygons(self, number: int) -> list[shapely.Polygon]:
        lead = self.tissue - np.float32(0.5)
        for other, theirs in enumerate(self.chances):
            if other != number:
                np.minimum(lead, self.chances[number] - theirs, out=lead)
        return self.grid.polygons(lead)

    def overlap(self, truth: np.ndarray, outside: int | None) -> np.ndarray:
        """Areas by true class, then by call. What is outlined counts even where no tissue was
        found, but glass is no part of the class `outside`.
        """
        count, used = len(self.chances), truth != UNUSED
        pairs = truth[used].astype(np.uint16) * (count + 1) + self.calls[used]
        cells = np.bincount(pairs, minlength=count * (count + 1)).reshape(count, -1)
        if outside is not None:
            cells[outside, -1] = 0
        return cells * math.prod(self.grid.cell)


def _between(places: np.ndarray, count: int) -> np.ndarray:
    """Places × count: what interpolates so many values across a tile, at places from 0 to 1."""
    at = np.clip(places * count - 0.5, 0, count - 1)
    return np.maximum(1 - np.abs(at[:, None] - np.arange(count)), 0).astype("float32")


class Blending:
    """Where tiles overlap, each counts by how far a cell lies from its edges."""

    def __init__(self, grid: Grid, classes: int) -> None:
        self._grid, self._patch_px = grid, 1.0
        self._sums = np.zeros((classes, *grid.shape), "float32")
        self._tissue = np.zeros(grid.shape, "float32")

    def add(self, tile: Tile, answers: np.ndarray) -> None:
        """`answers` are rows × columns × classes, of its patches."""
        (left, top, width, height), (xs, ys), side = tile.box, self._grid.centres, len(answers)
        columns = slice(*xs.searchsorted([left, left + width]))
        rows = slice(*ys.searchsorted([top, top + height]))
        across, down = (xs[columns] - left) / width, (ys[rows] - top) / height

        def spread(values: np.ndarray) -> np.ndarray:
            return _between(down, values.shape[-1]) @ values @ _between(across, values.shape[-1]).T

        weighed = np.moveaxis(answers, -1, 0) * (tile.tissue_by_patch(side) + _WEIGHT_OF_GLASS)
        window = np.outer(*(np.minimum(own, 1 - own) + 1e-3 for own in (down, across)))
        self._sums[:, rows, columns] += spread(weighed) * window
        under = self._tissue[rows, columns]
        np.maximum(under, spread(tile.tissue.astype("float32")), out=under)
        self._patch_px = width / side

    def finished(self) -> ClassMap:
        # The answers add up to 1, so their sums add up to the weights.
        self._sums /= np.maximum(self._sums.sum(axis=0), 1e-20)
        for own in self._sums:
            cv2.GaussianBlur(own, (0, 0), SMOOTHING * self._patch_px / self._grid.cell[0], own)
        return ClassMap(self._grid, self._sums, cv2.GaussianBlur(self._tissue, (0, 0), 0.7))
