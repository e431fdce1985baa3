"""Cuts a large image into tiles that show what a training image showed."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from oscc_tl.errors import UserError
from oscc_tl.images.slides import Scene, Slide
from oscc_tl.images.tissue import tissue_fraction
from oscc_tl.parallel import map_in_threads
from oscc_tl.runs.record import DataRecord

LEAST_TISSUE = 0.25
# A tile that is brighter than this all over, in the thumbnail, is glass and is not even read.
CLEAR_GLASS = 232
SMALLEST_TILE_PX = 8
# Left, top, width and height, in full-resolution pixels.
Box = tuple[int, int, int, int]


@dataclass(frozen=True)
class Scale:
    """What is known of how the new images' pixels compare with the training images'."""

    trained: DataRecord
    training_microns_per_pixel: float | None
    tile_size: int | None

    def is_assumed(self, scene: Scene) -> bool:
        return self.tile_size is None and scene.microns_per_pixel is None

    def magnification(self, path: Path, scene: Scene) -> float:
        """The scene's pixels for each pixel of a training image."""
        if self.tile_size:
            return self.tile_size / self.trained.field_px[0]
        if scene.microns_per_pixel is None:
            if isinstance(scene, Slide):
                raise UserError(f"{path} does not state its scale. Pass --microns-per-pixel.")
            return 1.0
        trained = self.training_microns_per_pixel or self.trained.microns_per_pixel
        if trained is None:
            raise UserError(
                f"The run does not know the scale of its training images, which {path.name} "
                "needs. Pass --training-microns-per-pixel, or --tile-size: how many of its pixels "
                "span the width of one training image."
            )
        return trained / scene.microns_per_pixel

    def tile_for(self, path: Path, scene: Scene) -> tuple[int, int] | None:
        """A tile's width and height in the scene, or None if the scene is one tile."""
        factor = self.magnification(path, scene)
        width, height = (round(side * factor) for side in self.trained.field_px)
        largest = sorted((width, height)) if self.tile_size else self.trained.largest_px
        limit = np.round(np.multiply(largest, 1 if self.tile_size else factor))
        if np.all(sorted(scene.size) <= limit):
            return None
        if min(width, height) < SMALLEST_TILE_PX:
            raise UserError(
                f"At this scale a tile of {path.name} is only {width} × {height} px. "
                "Check --microns-per-pixel and --tile-size."
            )
        return min(width, scene.size[0]), min(height, scene.size[1])


def _starts(length: int, tile: int) -> list[int]:
    """The last tile steps back to end at the edge, so that no strip is left unscored."""
    return [min(start, length - tile) for start in range(0, length, tile)]


def tissue_tiles(
    scene: Scene, tile: tuple[int, int], thumbnail: np.ndarray, out_size: int, name: str
) -> Iterator[tuple[Box, np.ndarray]]:
    """The tiles with tissue, read by other threads a little ahead of their use."""
    shrink, darkest = thumbnail.shape[1] / scene.size[0], thumbnail.min(axis=2)

    def span(start: int, length: int, limit: int) -> slice:
        first = min(int(start * shrink), limit - 1)
        return slice(first, max(first + 1, math.ceil((start + length) * shrink)))

    columns = [(x, span(x, tile[0], darkest.shape[1])) for x in _starts(scene.size[0], tile[0])]
    rows = [(y, span(y, tile[1], darkest.shape[0])) for y in _starts(scene.size[1], tile[1])]
    boxes = [
        (x, y, *tile)
        for y, down in rows
        for x, across in columns
        if darkest[down, across].min() <= CLEAR_GLASS
    ]

    def read(box: Box) -> tuple[Box, np.ndarray] | None:
        image = scene.read(*box, out_size)
        return (box, image) if tissue_fraction(image) >= LEAST_TISSUE else None

    return filter(None, map_in_threads(read, boxes, name))
