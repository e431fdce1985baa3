"""A grid of cells over a picture, on which outlines are drawn, compared and measured."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import shapely
from contourpy import contour_generator

# So that memory does not grow with a slide. Cells are then 12 µm wide on 4 cm² of glass.
MOST_CELLS = 3_000_000
# How far a polygon may stray from its contour, in cells, and what its corners are rounded to.
_TOLERANCE, _PRECISION_PX = 0.05, 0.01


@dataclass(frozen=True)
class Grid:
    # The picture's width and height, in full-resolution pixels.
    size: tuple[int, int]
    # Rows and columns.
    shape: tuple[int, int]

    @classmethod
    def over(cls, size: tuple[int, int], finest: float) -> Self:
        """With cells of `finest` pixels, unless they would be too many."""
        cell = max(finest, 1, math.sqrt(math.prod(size) / MOST_CELLS))
        return cls(size, (max(round(size[1] / cell), 1), max(round(size[0] / cell), 1)))

    @property
    def cell(self) -> tuple[float, float]:
        """Its width and height."""
        return self.size[0] / self.shape[1], self.size[1] / self.shape[0]

    @property
    def centres(self) -> tuple[np.ndarray, np.ndarray]:
        """Of the columns, and of the rows."""
        across, down = self.cell
        return (np.arange(self.shape[1]) + 0.5) * across, (np.arange(self.shape[0]) + 0.5) * down

    def at(self, cells: np.ndarray, xs: np.ndarray, ys: np.ndarray) -> np.ndarray:
        """The values of the cells under these columns and rows of points."""
        rows, columns = (ys / self.cell[1]).astype(int), (xs / self.cell[0]).astype(int)
        return cells[np.ix_(rows.clip(0, self.shape[0] - 1), columns.clip(0, self.shape[1] - 1))]

    def polygons(self, heights: np.ndarray) -> list[shapely.Polygon]:
        """Where the cells' `heights` are above 0. Edges pass between the centres of cells."""
        xs, ys = (np.r_[0, own, end] for own, end in zip(self.centres, self.size, strict=True))
        contours = contour_generator(xs, ys, np.pad(heights, 1, "edge"), fill_type="OuterOffset")
        shapes = []
        for points, starts in zip(*contours.filled(0, np.inf), strict=True):
            outer, *holes = np.split(np.asarray(points), np.asarray(starts)[1:-1])
            shapes.append(shapely.Polygon(outer, holes))
        plain = shapely.simplify(np.array(shapes, object), _TOLERANCE * min(self.cell))
        # A buffer mends any ring that touches itself.
        parts = shapely.get_parts(shapely.set_precision(shapely.buffer(plain, 0), _PRECISION_PX))
        return [part for part in parts if part.area]
