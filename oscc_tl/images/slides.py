"""One way to read regions from a photograph or a whole slide."""

import math
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, Self

import numpy as np
from PIL import Image

from oscc_tl.errors import UserError, import_extra
from oscc_tl.images.reading import is_slide, on_white, read_image
from oscc_tl.parallel import map_in_threads

# No single read from a slide is much wider than this.
_PIECE = 2048
# Beyond this range a TIFF's resolution is a printer's, such as 72 dpi, not a scanner's.
_PLAUSIBLE_MICRONS = (0.02, 20)


class Scene(ABC):
    """Coordinates are full-resolution pixels. Threads may share a scene."""

    size: tuple[int, int]
    microns_per_pixel: float | None

    def read(self, x: int, y: int, width: int, height: int, out_size: int) -> np.ndarray:
        """A region as uint8, out_size × out_size × 3. What lies outside the scene is white."""
        return np.asarray(self._render(x, y, width, height, (out_size, out_size)))

    def thumbnail(self, max_side: int) -> np.ndarray:
        shrink = max(1, max(self.size) / max_side)
        width, height = (max(1, round(side / shrink)) for side in self.size)
        return np.asarray(self._render(0, 0, *self.size, (width, height)))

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
        self.microns_per_pixel = microns_per_pixel

    def _render(self, x: int, y: int, width: int, height: int, out: tuple[int, int]) -> Image.Image:
        region = Image.new("RGB", (width, height), "white")
        region.paste(self._image, (-x, -y))
        return region.resize(out, Image.Resampling.BICUBIC)

    def close(self) -> None:
        self._image.close()


class Slide(Scene):
    """As in QuPath, the origin is the corner of the scanned area, where a file marks one."""

    def __init__(self, path: Path, microns_per_pixel: float | None = None) -> None:
        self._path = path
        self._slide = open_slide(path)
        self._failure = import_extra("openslide", "slides").OpenSlideError
        stated = self._slide.properties
        width, height = self._slide.dimensions
        self._origin = [int(stated.get(f"openslide.bounds-{axis}", 0)) for axis in "xy"]
        self.size = (
            int(stated.get("openslide.bounds-width", width)),
            int(stated.get("openslide.bounds-height", height)),
        )
        scale = float(stated.get("openslide.mpp-x", 0))
        plausible = _PLAUSIBLE_MICRONS[0] <= scale <= _PLAUSIBLE_MICRONS[1]
        self.microns_per_pixel = microns_per_pixel or (scale if plausible else None)

    def _render(self, x: int, y: int, width: int, height: int, out: tuple[int, int]) -> Image.Image:
        across, down = width / out[0], height / out[1]
        # A level of "4×" is often 4.0003×, which should still serve for 4×.
        level = self._slide.get_best_level_for_downsample(min(across, down) * 1.01)
        step = max(1, int(_PIECE * self._slide.level_downsamples[level] / max(across, down)))
        if step >= max(out):
            return self._piece(x, y, width, height, level, out)
        corners = [(left, top) for top in range(0, out[1], step) for left in range(0, out[0], step)]

        def piece_at(corner: tuple[int, int]) -> Image.Image:
            left, top = corner
            size = min(step, out[0] - left), min(step, out[1] - top)
            start = x + round(left * across), y + round(top * down)
            return self._piece(*start, size[0] * across, size[1] * down, level, size)

        whole = Image.new("RGB", out)
        pieces = map_in_threads(piece_at, corners, f"Reducing {self._path.name}")
        for corner, piece in zip(corners, pieces, strict=True):
            whole.paste(piece, corner)
        return whole

    def _piece(
        self, x: int, y: int, width: float, height: float, level: int, out: tuple[int, int]
    ) -> Image.Image:
        shrink = self._slide.level_downsamples[level]
        box = (0, 0, width / shrink, height / shrink)
        corner = (int(x) + self._origin[0], int(y) + self._origin[1])
        try:
            region = self._slide.read_region(corner, level, (math.ceil(box[2]), math.ceil(box[3])))
        except self._failure as error:
            raise UserError(f"{self._path} is damaged ({error}). Copy it again.") from error
        opaque = region.getchannel("A").getextrema()[0] == 255
        rgb = region.convert("RGB") if opaque else on_white(region)
        return rgb.resize(out, Image.Resampling.BICUBIC, box)

    def close(self) -> None:
        self._slide.close()


def open_slide(path: str | Path) -> Any:
    openslide = import_extra("openslide", "slides")
    try:
        return openslide.OpenSlide(path)
    except openslide.OpenSlideError as error:
        raise UserError(
            f"{path} cannot be opened as a slide ({error}). Check that it is complete, or "
            "convert it to a tiled TIFF."
        ) from error


def open_scene(path: str | Path, microns_per_pixel: float | None = None) -> Scene:
    """A given scale overrides the file's own."""
    if is_slide(path):
        return Slide(Path(path), microns_per_pixel)
    return Photograph(read_image(path), microns_per_pixel)
