"""One way to read regions from a photograph or a whole slide."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

import numpy as np
from PIL import Image

from oscc_tl.images.reading import TIFF_STARTS, SlideGiven, read_image, start_of
from oscc_tl.images.samples import as_rgb, bits_in_use, picture_of
from oscc_tl.images.scanners import has_openslide, open_slide, refuse_closed_format, scanner_of
from oscc_tl.images.tiffs import Tiff, check_stored_tiles
from oscc_tl.process.parallel import map_in_threads
from oscc_tl.terminal.errors import UserError, import_extra

# No single read from a slide is much wider than this.
_PIECE = 2048
# Beyond this range a TIFF's resolution is a printer's, such as 72 dpi, not a scanner's.
_PLAUSIBLE_MICRONS = (0.02, 20)


class Scene(ABC):
    """Coordinates are full-resolution pixels. Threads may share a scene."""

    size: tuple[int, int]
    # Where the scene's corner lies in the file.
    origin = (0, 0)
    # What the user said, which beats what the file says.
    given_scale: float | None = None
    stated_scale: float | None = None

    @property
    def microns_per_pixel(self) -> float | None:
        plausible = _PLAUSIBLE_MICRONS[0] <= (self.stated_scale or 0) <= _PLAUSIBLE_MICRONS[1]
        return self.given_scale or (self.stated_scale if plausible else None)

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
        self.given_scale, self.stated_scale = microns_per_pixel, image.info.get("microns_per_pixel")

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

    def _render(self, x: int, y: int, width: int, height: int, out: tuple[int, int]) -> Image.Image:
        across, down = width / out[0], height / out[1]
        # A level of "4×" is often 4.0003×, which should still serve for 4×.
        level = max(0, sum(shrink <= min(across, down) * 1.01 for shrink in self._shrinks) - 1)
        step = max(1, int(_PIECE * self._shrinks[level] / max(across, down)))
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

    @abstractmethod
    def _piece(
        self, x: int, y: int, width: float, height: float, level: int, out: tuple[int, int]
    ) -> Image.Image:
        """That region, read from that level."""


class ScannerSlide(Slide):
    """As in QuPath, the origin is the corner of the scanned area, where a file marks one."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._slide = open_slide(path)
        self._shrinks = self._slide.level_downsamples
        self._failure = import_extra("openslide", "slides").OpenSlideError
        stated = self._slide.properties
        width, height = self._slide.dimensions
        left, top = (int(stated.get(f"openslide.bounds-{axis}", 0)) for axis in "xy")
        self.origin = (left, top)
        self.size = (
            int(stated.get("openslide.bounds-width", width)),
            int(stated.get("openslide.bounds-height", height)),
        )
        self.stated_scale = float(stated.get("openslide.mpp-x", 0))

    def _piece(
        self, x: int, y: int, width: float, height: float, level: int, out: tuple[int, int]
    ) -> Image.Image:
        shrink = self._shrinks[level]
        box = (0, 0, width / shrink, height / shrink)
        corner = (int(x) + self.origin[0], int(y) + self.origin[1])
        try:
            region = self._slide.read_region(corner, level, (math.ceil(box[2]), math.ceil(box[3])))
        except self._failure as error:
            raise UserError(f"{self._path} is damaged ({error}). Copy it again.") from error
        opaque = region.getchannel("A").getextrema()[0] == 255
        rgb = region.convert("RGB") if opaque else as_rgb(region)
        return rgb.resize(out, Image.Resampling.BICUBIC, box)

    def close(self) -> None:
        # Closing under a thread that still reads ahead would crash. The last to let go closes it.
        self._slide = None


class TiffSlide(Slide):
    """A pyramid that OpenSlide would misread: OME, 16 bits, channels apart, a rare compression."""

    def __init__(self, tiff: Tiff) -> None:
        self._path, self._tiff, self.size = tiff.path, tiff, tiff.sizes[0]
        self._shrinks = [self.size[0] / width for width, _ in tiff.sizes]
        self.stated_scale = tiff.described_scale or tiff.tagged_scale
        # One depth for the whole slide, from places all over its smallest level.
        level, (width, height) = len(tiff.sizes) - 1, tiff.sizes[-1]
        steps = 1 if tiff.dtype == np.uint8 else 8
        places = [
            (width * (n % steps) // steps, height * (n // steps) // steps) for n in range(steps**2)
        ]
        boxes = [(x, y, min(x + 128, width), min(y + 128, height)) for x, y in places]
        spots = [tiff.colours(level, box, blank=0) for box in boxes]
        seen = np.concatenate([spot.reshape(-1, spot.shape[-1]) for spot in spots])
        self._bits = bits_in_use(seen, tiff.path, tiff.stated_bits)

    def _piece(
        self, x: int, y: int, width: float, height: float, level: int, out: tuple[int, int]
    ) -> Image.Image:
        exact = np.array([x, y, x + width, y + height]) / self._shrinks[level]
        left, top = (math.floor(edge) for edge in exact[:2])
        right, bottom = (math.ceil(edge) for edge in exact[2:])
        samples = self._tiff.colours(level, (left, top, right, bottom))
        picture = picture_of(samples, self._bits, self._tiff.premultiplied)
        return picture.resize(out, Image.Resampling.BICUBIC, tuple(exact - [left, top] * 2))

    def close(self) -> None:
        self._tiff.close()


def _open_as_slide(path: Path) -> Slide:
    refuse_closed_format(path)
    if not start_of(path).startswith(TIFF_STARTS):
        return ScannerSlide(path)
    check_stored_tiles(path)
    if scanner_of(path):
        return ScannerSlide(path)
    with ExitStack() as closing:
        tiff = closing.enter_context(Tiff(path))
        simple = tiff.is_ordinary and not (tiff.page.subifds or tiff.described_scale)
        # OpenSlide is the faster, unless a stored tile outgrows its cache.
        quick = has_openslide() and simple and 0 < tiff.page.tilewidth <= _PIECE
        if quick or tiff.is_from_scanner or not tiff.page.is_tiled:
            return ScannerSlide(path)
        slide = TiffSlide(tiff)
        closing.pop_all()
        return slide


def open_scene(path: str | Path, microns_per_pixel: float | None = None) -> Scene:
    """A given scale overrides the file's own."""
    try:
        return Photograph(read_image(path), microns_per_pixel)
    except SlideGiven:
        pass
    slide = _open_as_slide(Path(path))
    slide.given_scale = microns_per_pixel
    return slide
