"""One way to read regions from a photograph or a whole slide."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from PIL import Image

from oscc_tl.images.tiffs import Scale
from oscc_tl.process.parallel import map_in_threads

# No single read from a slide is much wider than this.
PIECE = 2048
# Beyond this range a TIFF's resolution is a printer's, such as 72 dpi, not a scanner's.
_PLAUSIBLE_MICRONS = (0.02, 20)


class Section(NamedTuple):
    """One of several scans in a file."""

    name: str
    # How far down the scene it lies.
    top: int
    size: tuple[int, int]


class Scene(ABC):
    """Coordinates are full-resolution pixels. Threads may share a scene."""

    size: tuple[int, int]
    # Where the scene's corner lies in the file, and the file's size if that is another.
    origin = (0, 0)
    file_size: tuple[int, int] | None = None
    # What the user said, which beats what the file says.
    given_scale: float | None = None
    stated_scale: Scale | None = None
    # How bright it is, if only that can tell how many of its 16 bits are in use.
    light: int | None = None
    # Empty unless there are several.
    sections: Sequence[Section] = ()

    @property
    def microns_per_pixel(self) -> float | None:
        across = self.stated_scale[0] if self.stated_scale else 0
        plausible = _PLAUSIBLE_MICRONS[0] <= across <= _PLAUSIBLE_MICRONS[1]
        return self.given_scale or (across if plausible else None)

    def read(self, x: int, y: int, width: int, height: int, out_size: int) -> np.ndarray:
        """A region as uint8, out_size × out_size × 3. What lies outside the scene is white."""
        return np.asarray(self._render(x, y, width, height, (out_size, out_size)))

    def reduced(self, x: int, y: int, width: int, height: int, shrink: float) -> np.ndarray:
        """A region in its own proportions, that many times smaller."""
        across, down = (max(1, round(side / shrink)) for side in (width, height))
        return np.asarray(self._render(x, y, width, height, (across, down)))

    def thumbnail(self, max_side: int) -> np.ndarray:
        return self.reduced(0, 0, *self.size, max(1, max(self.size) / max_side))

    @abstractmethod
    def _render(self, x: int, y: int, width: int, height: int, out: tuple[int, int]) -> Image.Image:
        """That region at the size `out`."""

    @abstractmethod
    def close(self) -> None:
        """Release the file or the pixels."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Photograph(Scene):
    def __init__(self, image: Image.Image, microns_per_pixel: float | None = None) -> None:
        self._image = image
        self.size = image.size
        self.given_scale, self.stated_scale = microns_per_pixel, image.info.get("scale")
        self.light = image.info.get("light")

    def _render(self, x: int, y: int, width: int, height: int, out: tuple[int, int]) -> Image.Image:
        region = Image.new("RGB", (width, height), "white")
        region.paste(self._image, (-x, -y))
        return region.resize(out, Image.Resampling.BICUBIC)

    def close(self) -> None:
        self._image.close()


class Slide(Scene):
    """A scene that is read from its file piece by piece."""

    _path: Path
    # How many times smaller than the first each level is.
    _shrinks: Sequence[float]
    # A level of "4×" is often 4.0003×, which should still serve for 4×.
    _most_enlargement = 1.01
    # Whether the file is a TIFF whose tiles lie side by side, as the scene shows them.
    is_plain_tiff = False

    def _render(self, x: int, y: int, width: int, height: int, out: tuple[int, int]) -> Image.Image:
        across, down = width / out[0], height / out[1]
        coarsest = min(across, down) * self._most_enlargement
        level = max(0, sum(shrink <= coarsest for shrink in self._shrinks) - 1)
        step = max(1, int(PIECE * self._shrinks[level] / max(across, down)))
        if step >= max(out):
            return self._piece(x, y, width, height, level, out)
        corners = [(left, top) for top in range(0, out[1], step) for left in range(0, out[0], step)]

        def piece_at(corner: tuple[int, int]) -> Image.Image:
            left, top = corner
            size = min(step, out[0] - left), min(step, out[1] - top)
            start = x + round(left * across), y + round(top * down)
            return self._piece(*start, size[0] * across, size[1] * down, level, size)

        whole = Image.new("RGB", out)
        pieces = map_in_threads(piece_at, corners, "reducing", file=self._path.name)
        for corner, piece in zip(corners, pieces, strict=True):
            whole.paste(piece, corner)
        return whole

    @abstractmethod
    def _piece(
        self, x: int, y: int, width: float, height: float, level: int, out: tuple[int, int]
    ) -> Image.Image:
        """That region, read from that level."""
