"""Whether a picture is one tile, and where a larger one's tiles lie."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from oscc_tl.images.tissue import TissueRule
from oscc_tl.messages.errors import UserError
from oscc_tl.messages.events import announce_once
from oscc_tl.messages.notices import notice

MAX_POSITIONS = 5_000_000
MIN_TILE_SIDE, MAX_TILE_SIDE = 16, 4096
TOO_SMALL = "from an image smaller than a tile"
# Ready-made tiles are seldom larger.
LARGEST_TILE_PX = 512
# Scales within this factor are one scale, and fields of view within the next are one field.
SAME_SCALE, SAME_FIELD = 1.1, 1.25
EVERY_SIZE = (math.inf, math.inf)
_FEWEST_PIXELS = 8
# From a 10× scan to 20× is common. Beyond that, tiles are a blur.
_MOST_ENLARGEMENT = 2.2

# Left, top, width and height, in full-resolution pixels.
Box = tuple[int, int, int, int]


class Extent(NamedTuple):
    """What decides how a picture is cut."""

    size: tuple[int, int]
    microns_per_pixel: float | None
    is_slide: bool
    # Where the picture's corner lies in its file, and the file's size if that is another.
    origin: tuple[int, int] = (0, 0)
    file_size: tuple[int, int] | None = None


class FieldTooSmall(UserError):
    """A tile at a higher magnification than the run's, which no resizing can mend."""


def check_scale(microns_per_pixel: float | None) -> None:
    if microns_per_pixel is not None and not 0.01 <= microns_per_pixel <= 100:
        raise UserError(f"{microns_per_pixel} is not a scale. Give 0.01 to 100 microns per pixel.")


def longest_tile(input_px: int) -> int:
    """A picture with a longer side is no tile, but something to cut."""
    return max(LARGEST_TILE_PX, 2 * input_px - 1)


def is_tile_sized(size: tuple[int, int], input_px: int) -> bool:
    return min(size) < input_px or max(size) <= longest_tile(input_px)


@dataclass(frozen=True)
class Tiling:
    """Tiles of `field` px at a scale or, without one, at each picture's own."""

    field: tuple[int, int]
    microns_per_pixel: float | None
    tissue: TissueRule
    # By default the tiles lie side by side.
    stride: int | None = None
    # Whether a last row and column step back to end at the picture's edge.
    edges: bool = True
    # The short and the long side, at the tiles' scale, up to which a picture is one tile.
    largest: tuple[float, float] = (0, 0)
    # A run's tiles must show what its training tiles did. A photograph that has no scale is
    # taken to have theirs, and a slide is never cut without one.
    of_run: bool = False
    # What a message offers where a picture's scale is needed and unknown.
    scale_flag: str = "--source-microns-per-pixel"
    # Whether a slide's JPEG tiles may be decoded at a reduced size.
    low_power: bool = False

    @classmethod
    def asked(
        cls, size: int, stride: int | None, scale: float | None, tissue: TissueRule, **more: Any
    ) -> Self:
        """From the flags of `patches` or `embed`."""
        stride = size if stride is None else stride
        if not MIN_TILE_SIDE <= size <= MAX_TILE_SIDE or stride < 1:
            raise UserError(f"--size must be 16 to {MAX_TILE_SIDE}, and --stride at least 1.")
        check_scale(scale)
        return cls((size, size), scale, tissue, stride, **more)

    def attributes(self) -> dict[str, Any]:
        """What a bag records, from which `from_attributes` tiles another slide alike."""
        return {
            "patch_size": self.field[0],
            "stride": self.stride,
            "microns_per_pixel": self.microns_per_pixel,
            "tissue_rule": str(self.tissue),
            "edges": "covered" if self.edges else None,
        }

    @classmethod
    def from_attributes(cls, attributes: Mapping[str, Any], **more: Any) -> Self:
        if missing := [n for n in ("patch_size", "stride", "tissue_rule") if n not in attributes]:
            raise UserError(
                f"The run's bags do not all record one {missing[0]}, so a slide cannot be tiled "
                "as theirs were. Make its bag as you made the others, and give that."
            )
        size, stride = int(attributes["patch_size"]), int(attributes["stride"])
        rule, scale = (
            TissueRule.parse(attributes["tissue_rule"]),
            attributes.get("microns_per_pixel"),
        )
        edges = "edges" in attributes
        return cls.asked(size, stride, scale, rule, edges=edges, of_run=bool(scale), **more)

    def zoom(self, extent: Extent, path: str) -> float:
        """The picture's pixels for each pixel of a tile."""
        if self.microns_per_pixel and extent.microns_per_pixel:
            return self.microns_per_pixel / extent.microns_per_pixel
        if not (extent.is_slide if self.of_run else self.microns_per_pixel):
            return 1.0
        if extent.microns_per_pixel is None:
            raise UserError(f"{path} does not state its scale. Pass {self.scale_flag}.")
        raise no_scale_of_run(path)

    def is_one_tile(self, extent: Extent, path: str) -> bool:
        if self.largest == EVERY_SIZE:
            return True
        zoom, (short, long) = self.zoom(extent, path), sorted(extent.size)
        if short > round(self.largest[0] * zoom) or long > round(self.largest[1] * zoom):
            return False
        if zoom > SAME_SCALE and long * SAME_FIELD < max(self.field) * zoom:
            assert self.microns_per_pixel and extent.microns_per_pixel
            raise FieldTooSmall(
                f"{path} shows {long * extent.microns_per_pixel:.0f} µm of tissue, and the run's "
                f"tiles show {max(self.field) * self.microns_per_pixel:.0f} µm. Give the larger "
                "image that it was cut from."
            )
        return True

    def boxes(self, extent: Extent, path: str) -> list[Box]:
        """Row by row. A picture that is smaller than a tile has none, unless a run scores it."""
        zoom = self.zoom(extent, path)
        width, height = (max(1, round(side * zoom)) for side in self.field)
        if self.of_run and min(width, height) < _FEWEST_PIXELS:
            raise UserError(
                f"At this scale a tile of {path} is only {width} × {height} px. "
                "Check the scales and the size of a tile."
            )
        if zoom * _MOST_ENLARGEMENT < 1:
            announce_once(
                notice(
                    "tiles_enlarged",
                    times=1 / zoom,
                    path=path,
                    scale=extent.microns_per_pixel,
                    flag=self.scale_flag,
                )
            )
        if self.largest[0]:
            width, height = min(width, extent.size[0]), min(height, extent.size[1])
        stride = max(1, round(self.stride * zoom)) if self.stride else None
        return covering(extent.size, (width, height), stride, self.edges)


def no_scale_of_run(what: str) -> UserError:
    return UserError(
        f"The run does not know the scale of its training images, which {what} needs. Pass "
        "--training-microns-per-pixel, or --tile-size: how many of the new image's pixels span "
        "the width of one training image."
    )


def covering(
    size: tuple[int, int], tile: tuple[int, int], stride: int | None = None, edges: bool = True
) -> list[Box]:
    """With `edges`, the last box steps back to end at the edge, so that no strip is left."""

    def starts(length: int, side: int) -> list[int]:
        regular = list(range(0, length - side + 1, stride or side))
        # A stride over the side leaves gaps on purpose.
        short = bool(regular) and regular[-1] + max(side, stride or 0) < length
        return [*regular, length - side] if edges and short else regular

    columns, rows = map(starts, size, tile)
    if len(columns) * len(rows) > MAX_POSITIONS:
        raise UserError(
            f"Tiles of {tile[0]} px would lie at over {MAX_POSITIONS:,} positions in one image, "
            "the limit. Check the scale, and the tiles' size and stride."
        )
    return [(x, y, *tile) for y in rows for x in columns]
