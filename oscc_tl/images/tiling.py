"""Where a scene's tiles lie."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from oscc_tl.images.slides import Scene
from oscc_tl.images.tissue import TissueRule
from oscc_tl.terminal.errors import UserError

MAX_POSITIONS = 5_000_000
MAX_TILE_SIDE = 4096
TOO_SMALL = "from an image smaller than a tile"

# Left, top, width and height, in full-resolution pixels.
Box = tuple[int, int, int, int]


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
