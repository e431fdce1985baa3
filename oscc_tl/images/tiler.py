"""Reads those tiles of a scene that show tissue."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import numpy as np
from PIL import Image

from oscc_tl.images.reading import resize
from oscc_tl.images.slides import Scene
from oscc_tl.images.tiling import Box
from oscc_tl.images.tissue import TissueRule
from oscc_tl.process.parallel import map_in_threads
from oscc_tl.terminal.errors import UserError

_THUMBNAIL_SIDE = 2000
# A tile that is brighter than this all over, in the thumbnail, is glass and is not even read.
_CLEAR_GLASS = 232
# A rule that asks for less tissue than this is after fat, which a thumbnail shows as glass.
_LEAST_TISSUE_IN_THUMBNAIL = 0.25

Result = TypeVar("Result")


def reasons(dropped: Counter[str]) -> str:
    listed = ", ".join(f"{count:,} {reason}" for reason, count in dropped.most_common())
    return f" (dropped: {listed})" if listed else ""


class Tiler:
    """Reads the tiles of a scene that a rule keeps, and counts the others by reason."""

    def __init__(self, scene: Scene, rule: TissueRule, name: str) -> None:
        self._scene, self._rule, self._name = scene, rule, name
        self.dropped: Counter[str] = Counter()

    @cached_property
    def thumbnail(self) -> np.ndarray:
        return self._scene.thumbnail(_THUMBNAIL_SIDE)

    def cut(self, boxes: Sequence[Box], out_size: int) -> Iterator[tuple[Box, np.ndarray]]:
        """The kept tiles in order, read by other threads a little ahead of their use."""
        return self.map(boxes, out_size, lambda box, pixels, _: (box, pixels))

    def map(
        self, boxes: Sequence[Box], out_size: int, use: Callable[[Box, np.ndarray, float], Result]
    ) -> Iterator[Result]:
        """Hand each kept tile's box, pixels and share of tissue to `use`, in any thread."""

        def read(box: Box) -> Result | str:
            pixels = self._scene.read(*box, self._rule.judged_px or out_size)
            tissue, fault = self._rule.judge(pixels)
            if not fault and len(pixels) != out_size:
                # The two steps that a tile takes from `patches` to training.
                pixels = resize(Image.fromarray(pixels), out_size)
            return fault or use(box, pixels, tissue)

        for result in map_in_threads(read, self._without_clear_glass(boxes), self._name):
            if isinstance(result, str):
                self.dropped[result] += 1
            else:
                yield result

    def why_empty(self, path: Path) -> UserError:
        """The error for a scene that gave no tile."""
        if set(self.dropped) <= {"glass"}:
            return UserError(f"{path} shows only glass.")
        return UserError(f"{path} has no tile to use{reasons(self.dropped)}.")

    def _without_clear_glass(self, boxes: Sequence[Box]) -> Sequence[Box]:
        if not boxes or self._rule.min_tissue < _LEAST_TISSUE_IN_THUMBNAIL:
            return boxes
        shrink = self.thumbnail.shape[1] / self._scene.size[0]
        shaded = self.thumbnail.min(axis=2) <= _CLEAR_GLASS

        def span(start: int, length: int, axis: int) -> slice:
            first = min(int(start * shrink), shaded.shape[axis] - 1)
            return slice(first, max(first + 1, math.ceil((start + length) * shrink)))

        kept = [b for b in boxes if shaded[span(b[1], b[3], 0), span(b[0], b[2], 1)].any()]
        self.dropped += Counter(glass=len(boxes) - len(kept))
        return kept
