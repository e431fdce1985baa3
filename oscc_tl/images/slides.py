"""The kinds of slide, and opening any file as a scene."""

import math
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
from PIL import Image

from oscc_tl.images.colours import first_dicom_frame, from_chroma, holds_chroma, shows_chroma
from oscc_tl.images.reading import TIFF_STARTS, SlideGiven, read_image, start_of
from oscc_tl.images.samples import USUAL_READING, Reading, as_rgb, light_of, picture_of
from oscc_tl.images.scanners import (
    cure_for,
    has_openslide,
    open_slide,
    refuse_closed_format,
    scanner_of,
)
from oscc_tl.images.scenes import PIECE, Photograph, Scene, Section, Slide
from oscc_tl.images.tiffs import Scale, Tiff, check_stored_tiles
from oscc_tl.messages.errors import UserError, import_extra
from oscc_tl.messages.events import announce_once
from oscc_tl.messages.notices import notice

# A pyramid's resolution tags count up to here. A flatbed's 2,400 dpi lie beyond.
_COARSEST_TAGGED_MICRONS = 10


class ScannerSlide(Slide):
    """As in QuPath, the origin is the corner of the scanned area, where a file marks one."""

    def __init__(self, path: Path, reading: Reading = USUAL_READING) -> None:
        self._path = path
        self._slide = open_slide(path)
        self._shrinks = self._slide.level_downsamples
        self._failure = import_extra("openslide", "slides").OpenSlideError
        stated = self._slide.properties
        self.file_size = width, height = self._slide.dimensions
        left, top = (int(stated.get(f"openslide.bounds-{axis}", 0)) for axis in "xy")
        self.origin = (left, top)
        self.size = (
            int(stated.get("openslide.bounds-width", width)),
            int(stated.get("openslide.bounds-height", height)),
        )
        across = float(stated.get("openslide.mpp-x", 0))
        self.stated_scale = across, float(stated.get("openslide.mpp-y", across))
        if stated.get("openslide.vendor") == "generic-tiff":
            self.stated_scale = _if_plausible(self.stated_scale, reading)
        self.is_plain_tiff = stated.get("openslide.vendor") in ("aperio", "generic-tiff")
        self._misread = set() if reading.as_stored else self._levels_misread()

    def _levels_misread(self) -> set[int]:
        """Converters call a slide RGB though its tiles are luma and chroma. OpenSlide obeys."""
        properties, named, stored = self._slide.properties, False, None
        if colours := properties.get("dicom.PhotometricInterpretation"):
            named, stored = colours != "RGB", holds_chroma(first_dicom_frame(self._path))
        elif properties.get("openslide.vendor") in ("aperio", "generic-tiff"):
            with suppress(UserError), Tiff(self._path) as tiff:
                named, stored = tiff.stated_and_stored_chroma
        if stored in (None, named):
            return set()
        if named:  # The mistaken conversion clips, and cannot be undone.
            raise UserError(
                f"The header of {self._path} calls its colours YCbCr, and its tiles are RGB. "
                "Convert it again from the scanner's file."
            )
        # A converter may have copied one level and made the others itself.
        x, y = (start + side // 2 for start, side in zip(self.origin, self.size, strict=True))
        regions = (self._region((x, y), n, (512, 512)) for n in range(len(self._shrinks)))
        return {level for level, region in enumerate(regions) if shows_chroma(region)}

    def _region(self, corner: tuple[int, int], level: int, size: tuple[int, int]) -> Image.Image:
        try:
            return self._slide.read_region(corner, level, size)
        except self._failure as error:
            cure = cure_for(self._path, "Copy it again.")
            raise UserError(
                f"{self._path} cannot be decoded, and may be damaged ({error}). {cure}"
            ) from error

    def _piece(
        self, x: int, y: int, width: float, height: float, level: int, out: tuple[int, int]
    ) -> Image.Image:
        shrink = self._shrinks[level]
        box = (0, 0, width / shrink, height / shrink)
        corner = (int(x) + self.origin[0], int(y) + self.origin[1])
        region = self._region(corner, level, (math.ceil(box[2]), math.ceil(box[3])))
        region = from_chroma(region) if level in self._misread else region
        opaque = region.getchannel("A").getextrema()[0] == 255
        rgb = region.convert("RGB") if opaque else as_rgb(region)
        return rgb.resize(out, Image.Resampling.BICUBIC, box)

    def close(self) -> None:
        # Closing under a thread that still reads ahead would crash. The last to let go closes it.
        self._slide = None


class TiffSlide(Slide):
    """A pyramid that OpenSlide would misread: OME, 16 bits, channels apart, a rare compression."""

    is_plain_tiff = True

    def __init__(self, tiff: Tiff, reading: Reading = USUAL_READING) -> None:
        self._path, self._tiff, self.size = tiff.path, tiff, tiff.sizes[0]
        self._shrinks = [self.size[0] / width for width, _ in tiff.sizes]
        self.stated_scale = tiff.described_scale or _if_plausible(tiff.tagged_scale, reading)
        # One depth for the whole slide, from places all over its smallest level.
        level, (width, height) = len(tiff.sizes) - 1, tiff.sizes[-1]
        steps = 1 if tiff.dtype == np.uint8 else 8
        places = [
            (width * (n % steps) // steps, height * (n // steps) // steps) for n in range(steps**2)
        ]
        boxes = [(x, y, min(x + 128, width), min(y + 128, height)) for x, y in places]
        spots = [tiff.colours(level, box, blank=0) for box in boxes]
        seen = np.concatenate([spot.reshape(-1, 1, spot.shape[-1]) for spot in spots])
        self._bits = reading.bits(seen, tiff.path, tiff.stated_bits)
        self.light = light_of(seen, tiff.stated_bits)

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


class Sections(Slide):
    """The scenes of one file, one below another. The first lies where it would alone."""

    def __init__(self, parts: Sequence[TiffSlide]) -> None:
        first, self._parts, bottom = parts[0], list[tuple[int, TiffSlide]](), 0
        for part in parts:
            top = math.ceil(bottom / 1024 + 0.5) * 1024 if bottom else 0
            self._parts.append((top, part))
            bottom = top + part.size[1]
        self.size, self.file_size = (max(part.size[0] for part in parts), bottom), first.size
        self.sections = [Section(part._tiff.name, top, part.size) for top, part in self._parts]
        self._path, self._shrinks = first._path, first._shrinks
        self.stated_scale, self.light = first.stated_scale, first.light

    def _piece(
        self, x: int, y: int, width: float, height: float, level: int, out: tuple[int, int]
    ) -> Image.Image:
        whole, per_row = Image.new("RGB", out, "white"), height / out[1]
        for top, part in self._parts:
            first = max(0, math.ceil((top - y) / per_row))
            rows = min(out[1], math.ceil((top + part.size[1] - y) / per_row)) - first
            if rows > 0:
                box = x, y - top + round(first * per_row), round(width), round(rows * per_row) or 1
                whole.paste(part._render(*box, (out[0], rows)), (0, first))
        return whole

    def close(self) -> None:
        for _, part in self._parts:
            part.close()


def _if_plausible(tagged: Scale | None, reading: Reading) -> Scale | None:
    return (
        tagged if tagged and (reading.as_stored or tagged[0] <= _COARSEST_TAGGED_MICRONS) else None
    )


def _warn_of_unread(path: str | Path, count: int, kind: str) -> None:
    announce_once(notice("scenes_unread", path=path, count=count, kind=kind))


def _with_other_scenes(first: Tiff, reading: Reading, closing: ExitStack) -> Slide:
    numbers = [] if reading.as_stored else first.other_scenes
    tiffs = [first, *(closing.enter_context(Tiff(first.path, number)) for number in numbers)]
    slides = [TiffSlide(tiff, reading) for tiff in tiffs]
    across = [(slide.stated_scale or (0, 0))[0] for slide in slides]
    alike = [
        s for s, a in zip(slides, across, strict=True) if math.isclose(a, across[0], rel_tol=0.02)
    ]
    for slide in set(slides) - set(alike):
        slide.close()
    if len(alike) < len(slides):
        _warn_of_unread(first.path, len(slides) - len(alike), "at another scale")
    return Sections(alike) if len(alike) > 1 else slides[0]


def _open_as_slide(path: Path, reading: Reading) -> Slide:
    refuse_closed_format(path)
    if not start_of(path).startswith(TIFF_STARTS):
        return ScannerSlide(path, reading)
    check_stored_tiles(path)
    if scanner_of(path):
        return ScannerSlide(path, reading)
    with ExitStack() as closing:
        tiff = closing.enter_context(Tiff(path))
        simple = tiff.is_ordinary and not (tiff.page.subifds or tiff.described_scale)
        simple = simple and (reading.as_stored or not tiff.other_scenes)
        # OpenSlide is the faster, unless a stored tile outgrows its cache.
        quick = has_openslide() and simple and 0 < tiff.page.tilewidth <= PIECE
        if quick or tiff.is_from_scanner or not tiff.page.is_tiled:
            return ScannerSlide(path, reading)
        slide = _with_other_scenes(tiff, reading, closing)
        closing.pop_all()
        return slide


def open_scene(
    path: str | Path, microns_per_pixel: float | None = None, reading: Reading = USUAL_READING
) -> Scene:
    """A given scale overrides the file's own.

    A photograph's colour profile is applied. A slide's is not, as in CLAM, TRIDENT and STAMP.
    """
    scene: Scene | None = None
    with suppress(SlideGiven):
        scene = Photograph(image := read_image(path, reading))
        if image.info.get("other_scenes"):
            _warn_of_unread(path, image.info["other_scenes"], "and is no slide")
    scene = scene or _open_as_slide(Path(path), reading)
    scene.given_scale = microns_per_pixel
    return scene
