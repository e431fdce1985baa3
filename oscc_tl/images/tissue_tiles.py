"""A picture as outlining reads it: tiles that say where in them the tissue lies."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from oscc_tl.images.grid import Grid
from oscc_tl.images.scenes import Scene
from oscc_tl.images.source import Case
from oscc_tl.images.tiler import Tiler
from oscc_tl.images.tiling import Box
from oscc_tl.images.tissue import JUDGED_SIDE


class Tile(NamedTuple):
    box: Box
    pixels: np.ndarray
    # On a grid of its own.
    tissue: np.ndarray

    def tissue_by_patch(self, side: int) -> np.ndarray:
        return cv2.resize(self.tissue.astype("float32"), (side, side), interpolation=cv2.INTER_AREA)


class TissueTiles:
    def __init__(self, case: Case, scene: Scene) -> None:
        boxes = case.boxes() if case.is_cut else [(0, 0, *scene.size)]
        self.tiler, self._size = Tiler(scene, case.tiling.tissue, case.source.name), case.size
        self.grid = Grid.over(scene.size, min(boxes[0][2:]) / JUDGED_SIDE)
        # Very pale tissue may look like glass all over, in a thumbnail.
        self.boxes = self.tiler.worth_reading(boxes) or boxes

    def read(self, boxes: Sequence[Box]) -> Iterator[Tile]:
        """Those that show tissue, in order."""

        def tile(box: Box, pixels: np.ndarray, _: float) -> Tile:
            return Tile(box, pixels, self.tiler.tissue_in(box, pixels))

        return self.tiler.map(boxes, self._size, tile)
