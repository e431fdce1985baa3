"""The size of tile at which a large image shows what a training image showed."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from oscc_tl.images.slides import Scene, Slide
from oscc_tl.runs.record import DataRecord
from oscc_tl.terminal.errors import UserError

SMALLEST_TILE_PX = 8


def check_sizes(*sizes: float | None) -> None:
    for size in sizes:
        if size is not None and not 0 < size < math.inf:
            raise UserError(f"A scale or a tile size must be above 0, and {size} is not.")


@dataclass(frozen=True)
class Scale:
    """What is known of how the new images' pixels compare with the training images'."""

    trained: DataRecord
    training_microns_per_pixel: float | None
    tile_size: int | None

    @property
    def trained_microns(self) -> float | None:
        return self.training_microns_per_pixel or self.trained.microns_per_pixel

    def is_assumed(self, scene: Scene) -> bool:
        """Whether nothing relates the two scales. A photograph is then taken at the run's."""
        trained = self.training_microns_per_pixel or self.trained.microns_per_pixel
        unrelated = not (trained or scene.given_scale or isinstance(scene, Slide))
        return self.tile_size is None and (scene.microns_per_pixel is None or unrelated)

    def magnification(self, path: Path, scene: Scene) -> float:
        """The scene's pixels for each pixel of a training image."""
        if self.tile_size:
            return self.tile_size / self.trained.field_px[0]
        if scene.microns_per_pixel is None or self.is_assumed(scene):
            if isinstance(scene, Slide):
                raise UserError(f"{path} does not state its scale. Pass --microns-per-pixel.")
            return 1.0
        trained = self.trained_microns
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
