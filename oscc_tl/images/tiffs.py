"""Scientific TIFFs: planar or paged channels, 16 bits, OME, pyramids, BigTIFF."""

import itertools
import logging
import math
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Self
from xml.etree import ElementTree

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from oscc_tl.images.colours import JPEG_HEAD_BYTES, holds_chroma
from oscc_tl.messages.errors import UserError

MAX_STORED_TILE_SIDE = 8192
MAX_PLANES = 100_000
_CACHE_BYTES = 2**25
_MICRONS = {"µm": 1, "um": 1, "micron": 1, "microns": 1, "\\u00B5m": 1, "nm": 1e-3, "mm": 1e3}
# What every build of libtiff decodes, and so Pillow and OpenSlide too.
COMMON_COMPRESSIONS = {1, 2, 3, 4, 5, 6, 7, 8, 32773, 32946}

_NO_SCENE = re.compile(r"(?i)(label|macro|overview|thumbnail|preview|mask)(?!.* - )")
# In microns: no scan is made at a coarser scale than this, beside a finer one.
_OVERVIEW_MICRONS = 2

# Microns per pixel, across and down.
Scale = tuple[float, float]

# tifffile would print its own complaints ahead of our one message.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # Parsers and decoders raise many types on damaged files.
        raise UserError(f"{path} is damaged, or a kind of TIFF not known ({error!r}).") from error


def _check_tile(page: Any, path: Path) -> None:
    if page.tilewidth * page.tilelength * page.tiledepth > MAX_STORED_TILE_SIDE**2:
        raise UserError(
            f"{path} is stored in tiles of {page.tilewidth:,} × {page.tilelength:,} px; the limit "
            f"is {MAX_STORED_TILE_SIDE:,} × {MAX_STORED_TILE_SIDE:,}. Save it with smaller tiles."
        )


def _scale_in(pixels: ElementTree.Element | None) -> Scale | None:
    """By OME's description of a picture."""
    stated = {} if pixels is None else pixels.attrib

    def along(axis: str) -> float:
        unit = stated.get(f"PhysicalSize{axis}Unit", "µm").replace("μ", "µ")
        return float(stated[f"PhysicalSize{axis}"]) * _MICRONS[unit]

    with suppress(ValueError, KeyError):
        return along("X"), along("Y" if "PhysicalSizeY" in stated else "X")
    return None


def check_stored_tiles(path: Path) -> None:
    """Ahead of OpenSlide, which ends the process when it cannot allocate a tile."""
    pages = []
    with suppress(Exception), tifffile.TiffFile(path) as file:  # OpenSlide names other faults.
        for page in itertools.islice(file.pages, 64):
            pages.append(page.aspage())
    for page in pages:
        _check_tile(page, path)


class Tiff:
    """A file's first picture or, where a label or thumbnail precedes it, its slide.

    Of a stack in depth or time, that is the first plane. Threads may share it.
    """

    def __init__(self, path: Path, scene: int | None = None) -> None:
        """`scene` is one of another's `other_scenes`."""
        self.path, self._lock = path, threading.Lock()
        with _naming(path):
            self._file = tifffile.TiffFile(path)
        try:
            with _naming(path):
                self._choose_picture(scene)
        except BaseException:
            self._file.close()
            raise

    def _choose_picture(self, scene: int | None) -> None:
        _check_tile(self._file.pages.first, self.path)
        # tifffile makes a place for every plane that is declared.
        for declared in re.findall(r"<(?:\w+:)?Pixels\s[^<>]*", self._file.ome_metadata or ""):
            if math.prod(map(int, re.findall(r"Size[ZCT]=.(\d+)", declared))) > MAX_PLANES:
                raise UserError(f"{self.path} has over {MAX_PLANES:,} planes. Export one, as RGB.")
        first, *others = self._file.series
        slides = [s for s in others if s.keyframe.is_tiled or first.keyframe.is_reduced]
        scans = self._without_overviews([first, *slides])
        series = max(scans, key=lambda s: s.keyframe.imagewidth * s.keyframe.imagelength)
        self._series = series = series if scene is None else self._file.series[scene]
        self.page: Any = series.keyframe
        self._is_first = series is first
        self._levels = [self._planes_of(level) for level in series.levels]
        alike = all(s.axes == "YX" and s.shape == first.shape for s in (first, *others))
        if alike and len(others) == 2 and self.page.photometric == PHOTOMETRIC.MINISBLACK:
            self._levels = [[s[0] for s in (first, *others)]]  # Channels written one by one.
        keyframes = [planes[0].keyframe for planes in self._levels]
        self.sizes = [(int(page.imagewidth), int(page.imagelength)) for page in keyframes]
        self.channels = len(self._levels[0]) * self.page.samplesperpixel
        self.dtype = np.dtype(self.page.dtype)
        if self.channels > 4 or len(self._levels[0]) not in (1, 3):
            raise UserError(
                f"{self.path} has {self.channels} channels, not red, green and blue. "
                "Export it as RGB."
            )
        for plane in itertools.chain(*self._levels):
            _check_tile(plane.keyframe, self.path)
            ends = np.add(plane.dataoffsets, plane.databytecounts)
            short = len(ends) < math.prod(plane.keyframe.chunked)
            # Some writers overstate the length of a picture's only strip.
            if self.page.is_tiled and (short or ends.max() > plane.parent.filehandle.size):
                raise UserError(f"{self.path} is cut short. Copy it again.")
        stored_bytes = math.prod(self.page.chunks) * self.dtype.itemsize
        # Tiles are read row by row, and a stored one serves several of those rows.
        few_rows = 3 * self.sizes[0][0] // self.page.tilewidth if self.page.is_tiled else 0
        most = min(max(_CACHE_BYTES // stored_bytes, few_rows), 8 * _CACHE_BYTES // stored_bytes)
        self._segment = lru_cache(max(1, most))(self._decode_segment)
        self._is_reduced_next = any(s.keyframe.imagewidth < self.sizes[0][0] for s in others[:1])

    def _without_overviews(self, pictures: list[Any]) -> list[Any]:
        """A picture of the whole glass may have more pixels than the scan of a small biopsy."""
        if len(pictures) == 1:
            return pictures
        pictures = [s for s in pictures if not _NO_SCENE.search(s.name)] or pictures
        scales = [(_scale_in(self._described(s)) or (math.nan,))[0] for s in pictures]
        finest = min((scale for scale in scales if scale > 0), default=math.inf)
        coarse = max(_OVERVIEW_MICRONS, 2 * finest)
        return [s for s, scale in zip(pictures, scales, strict=True) if scale < coarse] or pictures

    def _planes_of(self, level: Any) -> list[Any]:
        """The page of each channel, or the one page that has them all."""
        counts = {a: n for a, n in zip(level.axes, level.shape, strict=True) if a not in "YXS"}
        if list(counts.values()) == [3] and set(counts) <= set("QI"):
            counts = {"C": 3}  # Three grey pages with nothing said about them.
        if level.keyframe.samplesperpixel > 1 or "C" not in counts:
            return [level[0]]
        step = math.prod(list(counts.values())[list(counts).index("C") + 1 :])
        order = list(range(min(counts["C"], 100)))
        pixels = self._ome_pixels
        named = [] if pixels is None else pixels.findall("{*}Channel")
        initials = [channel.get("Name", "")[:1].lower() for channel in named]
        if sorted(initials) == ["b", "g", "r"]:
            order = [initials.index(colour) for colour in "rgb"]
        return [level[channel * step] for channel in order]

    @cached_property
    def _ome_images(self) -> list[ElementTree.Element]:
        with suppress(ElementTree.ParseError):
            return ElementTree.fromstring(self._file.ome_metadata or "").findall(".//{*}Pixels")
        return []

    def _described(self, series: Any) -> ElementTree.Element | None:
        images, number = self._ome_images, self._file.series.index(series)
        width = str(series.keyframe.imagewidth)
        own_first = images[number : number + 1] + images
        return next((pixels for pixels in own_first if pixels.get("SizeX") == width), None)

    @cached_property
    def _ome_pixels(self) -> ElementTree.Element | None:
        return self._described(self._series)

    @property
    def name(self) -> str:
        return self._series.name

    @property
    def is_pyramid(self) -> bool:
        stands_out = len(self.sizes) > 1 or self._is_reduced_next or not self._is_first
        return self.page.is_tiled and stands_out

    @property
    def other_scenes(self) -> list[int]:
        """The other sections that a scanner stored, each as a picture of its own."""
        width, height = self.sizes[0]

        def is_scene(series: Any) -> bool:
            page = series.keyframe
            # Bio-Formats may write a pyramid's levels as pictures of their own.
            shrink = width / page.imagewidth
            is_level = shrink > 1.4 and abs(height / shrink - page.imagelength) <= 2
            apart = (self._file.is_ome or page.subifds) and not page.is_reduced and not is_level
            alike = page.is_tiled == self.page.is_tiled and series.axes == self._series.axes
            return apart and alike and not _NO_SCENE.search(series.name)

        everything = enumerate(self._file.series)
        grey_pages = len(self._levels[0]) == 3 and self._series.axes == "YX"
        return [
            n for n, s in everything if s is not self._series and is_scene(s) and not grey_pages
        ]

    @property
    def stated_and_stored_chroma(self) -> tuple[bool, bool | None]:
        """Whether the header says that JPEG tiles hold luma and chroma, and whether they say so."""
        page, stored = self.page, None
        if page.compression == COMPRESSION.JPEG and any(page.databytecounts):
            with self._lock:
                page.parent.filehandle.seek(page.dataoffsets[np.argmax(page.databytecounts)])
                length = min(max(page.databytecounts), JPEG_HEAD_BYTES)
                stored = holds_chroma(page.parent.filehandle.read(length))
        return page.photometric == PHOTOMETRIC.YCBCR, stored

    @property
    def profile(self) -> bytes | None:
        return self.page.tags.valueof("InterColorProfile")

    @property
    def is_from_scanner(self) -> bool:
        """Whether its tiles may overlap or lie apart in ways that only OpenSlide undoes."""
        ventana = b"iScan" in (self._file.pages.first.tags.valueof("XMP") or b"")
        return ventana or any(getattr(self._file, f"is_{n}") for n in ("svs", "ndpi", "scn"))

    @property
    def is_ordinary(self) -> bool:
        """Whether a reader that knows only the first page, of 8 bits, gets it right."""
        page = self.page
        together = len(self._levels[0]) == 1 and page.planarconfig == 1
        named = page.photometric != PHOTOMETRIC.MINISBLACK or self.channels < 3
        simple = page.bitspersample <= 8 and page.compression in COMMON_COMPRESSIONS
        return self._is_first and together and named and simple

    @property
    def is_lossy(self) -> bool:
        return self.page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG)

    @property
    def orientation(self) -> int:
        return self.page.tags.valueof("Orientation", 1)

    @property
    def premultiplied(self) -> bool:
        return EXTRASAMPLE.ASSOCALPHA in self.page.extrasamples

    @property
    def stated_bits(self) -> int | None:
        pixels = self._ome_pixels
        stated = "" if pixels is None else pixels.get("SignificantBits", "")
        return int(stated) if stated.isdecimal() else self.page.bitspersample

    @property
    def described_scale(self) -> Scale | None:
        """By OME or ImageJ, whose users calibrate."""
        if self._ome_pixels is not None:
            return _scale_in(self._ome_pixels)
        with suppress(ValueError, KeyError, TypeError, ZeroDivisionError):
            if found := re.search(r"^ImageJ=.*^unit=(\S+)", self.page.description, re.M | re.S):
                return self._per_pixel(_MICRONS[found[1]])
        return None

    @property
    def tagged_scale(self) -> Scale | None:
        """By the resolution tags, which are as often a printer's."""
        with suppress(ValueError, KeyError, TypeError, ZeroDivisionError):
            return self._per_pixel({2: 25_400, 3: 10_000}[self.page.resolutionunit])
        return None

    def _per_pixel(self, unit: float) -> Scale:
        across, down = self.page.resolution
        return unit / across, unit / (down if "YResolution" in self.page.tags else across)

    def values(self, level: int, box: tuple[int, int, int, int], fill: int = 0) -> np.ndarray:
        """Left, top, right and bottom at that level, as stored: rows × columns × channels."""
        left, top, right, bottom = box
        found = np.full((bottom - top, right - left, self.channels), fill, self.dtype)
        page, (width, height) = self._levels[level][0].keyframe, self.sizes[level]
        across, down = (page.tilewidth or width), (page.tilelength or page.rowsperstrip)
        columns, rows = -(-width // across), -(-height // down)
        # Channels lie together, apart on one page, or on a page each.
        apart = page.samplesperpixel if page.planarconfig == 2 else 1
        right, bottom = min(right, width), min(bottom, height)
        for plane, sample, row, column in itertools.product(
            range(len(self._levels[level])),
            range(apart),
            range(max(top, 0) // down, -(-bottom // down)),
            range(max(left, 0) // across, -(-right // across)),
        ):
            segment = self._segment(level, plane, (sample * rows + row) * columns + column)
            x, y, channel = column * across, row * down, plane + sample
            if segment is None or x >= right or y >= bottom:
                continue
            x0, y0 = max(x, left), max(y, top)
            part = segment[y0 - y : bottom - y, x0 - x : right - x]
            found[y0 - top :, x0 - left :, channel:][tuple(map(slice, part.shape))] = part
        return found

    def colours(self, level: int, box: tuple[int, int, int, int], blank: int = 1) -> np.ndarray:
        """Like `values`, as grey or RGB and perhaps an alpha.

        What was not stored is white, or black if `blank` is 0.
        """
        kind, unsigned = self.page.photometric, self.dtype.kind == "u"
        if kind == PHOTOMETRIC.PALETTE:
            return self.page.colormap.T[self.values(level, box)[..., 0]]
        if kind == PHOTOMETRIC.MINISWHITE and unsigned:
            return 2**self.page.bitspersample - 1 - self.values(level, box)
        decoded_as_rgb = kind == PHOTOMETRIC.YCBCR and self.page.compression > 1
        if kind not in (PHOTOMETRIC.RGB, PHOTOMETRIC.MINISBLACK) and not decoded_as_rgb:
            name = getattr(kind, "name", kind)
            raise UserError(f"{self.path} stores its colours as {name}. Export it as RGB.")
        found = self.values(level, box, blank * (256**self.dtype.itemsize - 1) if unsigned else 0)
        has_alpha = self.channels % 2 == 0 and any(self.page.extrasamples)
        return found if has_alpha else found[..., : 3 if self.channels > 2 else 1]

    def jpeg_page(self, level: int) -> Any:
        """That level's page, if it is one plane of tiles that are JPEGs in colour."""
        page, *others = (plane.keyframe for plane in self._levels[level])
        plain = page.is_tiled and page.samplesperpixel == 3 and page.planarconfig == 1
        is_jpeg = page.compression == COMPRESSION.JPEG and page.bitspersample == 8
        return self._levels[level][0] if plain and is_jpeg and not others else None

    def stored(self, page: Any, index: int) -> bytes:
        """The bytes of one of a page's tiles or strips."""
        with _naming(self.path), self._lock:
            file = page.parent.filehandle
            if file.closed:  # An OME-TIFF may keep each channel in a file of its own.
                file.open()
            file.seek(page.dataoffsets[index])
            return file.read(min(page.databytecounts[index], file.size))

    def _decode_segment(self, level: int, plane: int, index: int) -> np.ndarray | None:
        with _naming(self.path):
            page = self._levels[level][plane]
            if not page.databytecounts[index]:
                return None
            content = self.stored(page, index)
            with self._lock:
                decode = page.keyframe.decode
            return decode(content, index, jpegtables=page.jpegtables)[0][0]

    def close(self) -> None:
        self._segment.cache_clear()
        self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
