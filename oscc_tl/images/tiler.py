"""Reads those tiles of a scene that show tissue."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, reduce
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np
from PIL import Image

from oscc_tl.images.lighting import Lighting, lighting_of
from oscc_tl.images.reading import resize
from oscc_tl.images.scenes import Photograph, Scene
from oscc_tl.images.tiling import Box
from oscc_tl.images.tissue import TissueRule, tissue_region
from oscc_tl.messages.errors import UserError
from oscc_tl.process.parallel import map_in_threads

_THUMBNAIL_SIDE = 2000
# A tile that is brighter than this all over, in the thumbnail, is glass and is not even read.
_CLEAR_GLASS = 232
# A rule that asks for less tissue than this is after fat, which a thumbnail shows as glass.
_LEAST_TISSUE_IN_THUMBNAIL = 0.25
# For a picture that states none: that of a 20× objective.
_USUAL_MICRONS = 0.5

Result = TypeVar("Result")


def reasons(dropped: Counter[str]) -> str:
    listed = ", ".join(f"{count:,} {reason}" for reason, count in dropped.most_common())
    return f" (dropped: {listed})" if listed else ""


class Tiler:
    """Reads the tiles of a scene that a rule keeps, and counts the others by reason."""

    def __init__(self, scene: Scene, rule: TissueRule, name: str, surveys: bool = True) -> None:
        """Unless it `surveys` the whole scene, each tile is judged alone, and fat is missed."""
        self._scene, self._rule, self._name, self._surveys = scene, rule, name, surveys
        self.dropped: Counter[str] = Counter()

    @cached_property
    def thumbnail(self) -> np.ndarray:
        return self._scene.thumbnail(_THUMBNAIL_SIDE)

    @cached_property
    def _lighting(self) -> Lighting:
        allowed_for = self._rule.detector == "field" and isinstance(self._scene, Photograph)
        return lighting_of(self.thumbnail) if allowed_for else Lighting()

    def _in_field(self, pixels: np.ndarray, box: Box) -> np.ndarray:
        if (surround := self._lighting.surround) is None:
            return pixels
        return self._lighting.without_surround(pixels, self._under(box, surround))

    @cached_property
    def _region(self) -> np.ndarray | None:
        if not (self._rule.by_region and self._surveys):
            return None
        microns = (self._scene.microns_per_pixel or _USUAL_MICRONS) * self._scene.size[0]
        whole = self._in_field(self.thumbnail, (0, 0, *self._scene.size))
        return tissue_region(self._lit(whole), microns / self.thumbnail.shape[1])

    @cached_property
    def _gain(self) -> float:
        """A dim 16-bit picture keeps its camera's scaling, and is judged as if well lit."""
        if self._scene.light is None or not self._rule.by_region:
            return 1
        return max(1, _CLEAR_GLASS / max(16, float(np.quantile(self.thumbnail[::8, ::8], 0.99))))

    def _lit(self, pixels: np.ndarray) -> np.ndarray:
        if self._lighting.glass is not None:
            return self._lighting.in_white_light(pixels)
        return pixels if self._gain == 1 else cv2.convertScaleAbs(pixels, alpha=self._gain)

    def _under(self, box: Box, picture: np.ndarray) -> np.ndarray:
        """The part of a reduced picture of the scene that a box touches."""

        def span(start: int, length: int, axis: int) -> slice:
            first = min(int(start * shrink), picture.shape[axis] - 1)
            return slice(first, max(first + 1, math.ceil((start + length) * shrink)))

        shrink = picture.shape[1] / self._scene.size[0]
        return picture[span(box[1], box[3], 0), span(box[0], box[2], 1)]

    def cut(self, boxes: Sequence[Box], out_size: int) -> Iterator[tuple[Box, np.ndarray]]:
        """The kept tiles in order, read by other threads a little ahead of their use."""
        return self.map(boxes, out_size, lambda box, pixels, _: (box, pixels))

    def map(
        self, boxes: Sequence[Box], out_size: int, use: Callable[[Box, np.ndarray, float], Result]
    ) -> Iterator[Result]:
        """Hand each kept tile's box, pixels and share of tissue to `use`, in any thread."""
        region = self._region if boxes else None

        def read(box: Box) -> Result | str:
            pixels = self._in_field(self._scene.read(*box, self._rule.judged_px or out_size), box)
            inside = None if region is None else self._under(box, region)
            tissue, fault = self._rule.judge(self._lit(pixels), inside)
            if not fault and len(pixels) != out_size:
                # The two steps that a tile takes from `patches` to training.
                pixels = resize(Image.fromarray(pixels), out_size)
            return fault or use(box, pixels, tissue)

        for result in map_in_threads(
            read, self._without_clear_glass(boxes), "tiling", file=self._name
        ):
            if isinstance(result, str):
                self.dropped[result] += 1
            else:
                yield result

    def tissue_in(self, box: Box, pixels: np.ndarray) -> np.ndarray:
        """Which cells of a tile that was kept are tissue."""
        inside = None if self._region is None else self._under(box, self._region)
        return self._rule.where(self._lit(pixels), inside)

    def why_empty(self, path: Path) -> UserError:
        """The error for a scene that gave no tile."""
        if set(self.dropped) <= {"glass"}:
            return UserError(f"{path} shows only glass.")
        return UserError(f"{path} has no tile to use{reasons(self.dropped)}.")

    def _without_clear_glass(self, boxes: Sequence[Box]) -> Sequence[Box]:
        if not (boxes and self._surveys) or self._rule.min_tissue < _LEAST_TISSUE_IN_THUMBNAIL:
            return boxes
        return self.worth_reading(boxes)

    def worth_reading(self, boxes: Sequence[Box]) -> list[Box]:
        """Those that the thumbnail does not show as clear glass. The others are counted."""
        # Across the channels, NumPy's own minimum is many times slower.
        marks = [reduce(cv2.min, cv2.split(self.thumbnail)) <= _CLEAR_GLASS]
        marks += [] if self._region is None else [self._region]
        kept = [box for box in boxes if any(self._under(box, mark).any() for mark in marks)]
        self.dropped += Counter(glass=len(boxes) - len(kept))
        return kept
