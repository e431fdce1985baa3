"""The tiler: where a scene's tiles lie, and which of them show tissue."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
from PIL import Image

from oscc_tl.images.reading import resize
from oscc_tl.images.slides import Scene
from oscc_tl.images.tissue import TissueRule
from oscc_tl.process.parallel import map_in_threads
from oscc_tl.terminal.errors import UserError

MAX_POSITIONS = 5_000_000
MAX_TILE_SIDE = 4096
TOO_SMALL = "from an image smaller than a tile"
_THUMBNAIL_SIDE = 2000
# A tile that is brighter than this all over, in the thumbnail, is glass and is not even read.
_CLEAR_GLASS = 232
# A rule that asks for less tissue than this is after fat, which a thumbnail shows as glass.
_LEAST_TISSUE_IN_THUMBNAIL = 0.25

# Left, top, width and height, in full-resolution pixels.
Box = tuple[int, int, int, int]
Result = TypeVar("Result")


def check_scale(microns_per_pixel: float | None) -> None:
    if microns_per_pixel is not None and not 0.01 <= microns_per_pixel <= 100:
        raise UserError(f"{microns_per_pixel} is not a scale. Give 0.01 to 100 microns per pixel.")


@dataclass(frozen=True)
class Tiling:
    """Square tiles of `size` px at a scale or, without one, at each scene's own."""

    size: int
    stride: int
    microns_per_pixel: float | None
    tissue: TissueRule

    def __post_init__(self) -> None:
        if not 16 <= self.size <= MAX_TILE_SIDE or self.stride < 1:
            raise UserError(f"--size must be 16 to {MAX_TILE_SIDE}, and --stride at least 1.")
        check_scale(self.microns_per_pixel)

    def attributes(self) -> dict[str, Any]:
        """What a bag records, from which `from_attributes` tiles another slide alike."""
        return {
            "patch_size": self.size,
            "stride": self.stride,
            "microns_per_pixel": self.microns_per_pixel,
            "tissue_rule": str(self.tissue),
        }

    @classmethod
    def from_attributes(cls, attributes: Mapping[str, Any]) -> Self:
        if missing := [n for n in ("patch_size", "stride", "tissue_rule") if n not in attributes]:
            raise UserError(
                f"The run's bags do not all record one {missing[0]}, so a slide cannot be tiled "
                "as theirs were. Make its bag as you made the others, and give that."
            )
        size, stride = int(attributes["patch_size"]), int(attributes["stride"])
        rule = TissueRule.parse(attributes["tissue_rule"])
        return cls(size, stride, attributes.get("microns_per_pixel"), rule)

    def in_source(self, scene: Scene, path: Path, flag: str) -> tuple[int, int]:
        """A tile's side and the stride at full resolution. `flag` gives a scene its scale."""
        zoom = 1.0
        if self.microns_per_pixel:
            if scene.microns_per_pixel is None:
                raise UserError(f"{path} does not state its scale. Give {flag}.")
            zoom = self.microns_per_pixel / scene.microns_per_pixel
        side, stride = (max(1, round(length * zoom)) for length in (self.size, self.stride))
        if (scene.size[0] // stride) * (scene.size[1] // stride) > MAX_POSITIONS:
            raise UserError(f"{path} would give over {MAX_POSITIONS:,} tiles. Raise --stride.")
        return side, stride


def grid(size: tuple[int, int], side: int, stride: int) -> list[Box]:
    """Squares, row by row, that fit wholly in (width, height)."""
    columns, rows = (range(0, length - side + 1, stride) for length in size)
    return _boxes(columns, rows, (side, side))


def covering(size: tuple[int, int], tile: tuple[int, int]) -> list[Box]:
    """Boxes side by side. The last steps back to end at the edge, so that no strip is left."""
    columns, rows = (
        [min(start, length - step) for start in range(0, length, step)]
        for length, step in zip(size, tile, strict=True)
    )
    return _boxes(columns, rows, tile)


def _boxes(columns: Sequence[int], rows: Sequence[int], tile: tuple[int, int]) -> list[Box]:
    if len(columns) * len(rows) > MAX_POSITIONS:
        raise UserError(
            f"Tiles of {tile[0]} px would lie at over {MAX_POSITIONS:,} positions in one image, "
            "the limit. Check the scale, and the tiles' size and stride."
        )
    return [(x, y, *tile) for y in rows for x in columns]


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
