"""A source is one file or array. As a case it is a bag of tiles, and a tile is a bag of one."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from oscc_tl.images.reading import from_python, is_slide, read_file, read_image, resize
from oscc_tl.images.reduced_jpeg import at_low_power
from oscc_tl.images.samples import USUAL_READING, Reading
from oscc_tl.images.scenes import Photograph, Scene, Slide
from oscc_tl.images.slides import open_scene
from oscc_tl.images.stamps import content_stamp
from oscc_tl.images.tiler import Tiler
from oscc_tl.images.tiling import EVERY_SIZE, Box, Extent, Tiling
from oscc_tl.messages.errors import UserError

# A slide is known by its thumbnail of this side, since its file may be too large to read.
THUMBNAIL_SIDE = 1024
_NEARLY_SQUARE = 0.05
_PLACES_TRIED = 100

# What Python may hand over. A picture of Pillow's that equals its file stands as the file's path.
Picture = np.ndarray | Image.Image | Path


def short_digest(content: bytes | str) -> str:
    data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
    return hashlib.sha256(data).hexdigest()[:16]


def key_of(pixels: np.ndarray) -> str:
    return hashlib.sha256(pixels.tobytes()).hexdigest()


def extent_of(scene: Scene) -> Extent:
    return Extent(
        scene.size, scene.microns_per_pixel, isinstance(scene, Slide), scene.origin, scene.file_size
    )


@dataclass(frozen=True, eq=False)
class Source:
    """A picture from Python has `pixels`, and a path such as array-0."""

    path: str
    # For messages, and for the files that are written about it.
    name: str
    # As the user gave it, which beats what the file says.
    microns_per_pixel: float | None = None
    pixels: Picture | None = None
    reading: Reading = USUAL_READING
    # Its `digest`, where a scan has just found that.
    scanned: str = ""

    @property
    def file(self) -> Path | None:
        if self.pixels is None:
            return Path(self.path)
        return self.pixels if isinstance(self.pixels, Path) else None

    def open(self) -> Scene:
        if isinstance(self.pixels, np.ndarray | Image.Image):
            picture = from_python(self.pixels, self.reading, self.path)
            return Photograph(picture, self.microns_per_pixel)
        scene = open_scene(self.pixels or self.path, self.microns_per_pixel, self.reading)
        across, down = scene.stated_scale or (0, 0)
        believed = scene.microns_per_pixel and not (scene.given_scale or self.reading.as_stored)
        if believed and down and abs(across / down - 1) > _NEARLY_SQUARE:
            scene.close()
            raise UserError(
                f"The pixels of {self.path} are not square: {across:.3g} µm across and {down:.3g} "
                "down. Export it with square ones or, if the file is mistaken, give its scale."
            )
        return scene

    @cached_property
    def digest(self) -> str:
        """Of the content, as in a run's split.csv."""
        if self.scanned:
            return self.scanned
        if self.file is None:
            pixels = np.asarray(self.pixels)
            return short_digest(f"{pixels.shape}".encode() + pixels.tobytes())
        if not is_slide(self.file):
            return short_digest(read_file(self.file))
        with self.open() as slide:
            return short_digest(slide.thumbnail(THUMBNAIL_SIDE).tobytes())

    @cached_property
    def stamp(self) -> str:
        """Of every byte of the file. A copy keeps it."""
        return content_stamp(Path(self.path))

    def case(self, tiling: Tiling, size: int) -> "Case":
        """For a network that takes `size` px. A fault of the file or its scale shows here."""
        if tiling.largest == EVERY_SIZE and self.pixels is None:
            return Case(self, tiling, size, whole=resize(read_image(self.path, self.reading), size))
        with self.open() as scene:
            extent = extent_of(scene)
            if tiling.is_one_tile(extent, self.path):
                return Case(self, tiling, size, extent, scene.read(0, 0, *scene.size, size))
        return Case(self, tiling, size, extent)


class KnownTile(NamedTuple):
    """Pixels whose key is known, so that they are read only where no vector has been kept."""

    key: str
    read: Callable[[], np.ndarray]


@dataclass(frozen=True, eq=False)
class Case:
    """What has one answer. Tiles are read only when they are asked for."""

    source: Source
    tiling: Tiling
    size: int
    extent: Extent | None = None
    # If it is one tile: the picture at the network's size, or the way to that.
    whole: np.ndarray | None = None
    known: KnownTile | None = None

    @property
    def is_cut(self) -> bool:
        return self.whole is None and self.known is None

    @property
    def key(self) -> str:
        """A digest of all that decides the tiles' pixels."""
        if self.known:
            return self.known.key
        if self.whole is not None:
            return key_of(self.whole)
        source, boxes = self.source, np.array(self.boxes()).tobytes()
        # The stamp is taken anew, since the file may have been replaced after its scan.
        stamp = content_stamp(Path(source.path))
        # The scale also decides how wide a gap in the tissue may be.
        about = f"{source.digest} {stamp} {source.reading} {self.extent}"
        about += f" {self.tiling.tissue} {self.size}"
        about += " at low power" if self.tiling.low_power else ""
        return hashlib.sha256(about.encode() + boxes).hexdigest()

    def boxes(self) -> list[Box]:
        """Where tiles may lie, whether or not they show tissue."""
        if not self.is_cut:
            return [(0, 0, self.size, self.size)]
        assert self.extent
        if not (boxes := self.tiling.boxes(self.extent, self.source.path)):
            raise UserError(f"{self.source.path} is smaller than one tile.")
        return boxes

    @contextmanager
    def open(self) -> Iterator[Scene]:
        """As its tiles are read."""
        reader = at_low_power if self.tiling.low_power else nullcontext
        with self.source.open() as usual, reader(usual) as scene:
            yield scene

    def tiles(self, dropped: Counter[str]) -> Iterator[tuple[Box, np.ndarray]]:
        """Those that show tissue, in order. The others are counted in `dropped`."""
        if not self.is_cut:
            yield self.boxes()[0], self.sample(1)[0]
            return
        with self.open() as scene:
            tiler, boxes = Tiler(scene, self.tiling.tissue, self.source.name), self.boxes()
            yield from tiler.cut(boxes, self.size)
        dropped.update(tiler.dropped)
        if tiler.dropped.total() == len(boxes):
            raise tiler.why_empty(Path(self.source.path))

    def sample(self, most: int) -> list[np.ndarray]:
        """Tiles from all over the tissue, the same each time. Only as many are read as needed."""
        if self.known:
            return [self.known.read()]
        if self.whole is not None:
            return [self.whole]
        boxes, found = self.boxes(), list[np.ndarray]()
        boxes = [boxes[n] for n in np.random.default_rng(0).permutation(len(boxes))]
        with self.open() as scene:
            if self.tiling.low_power and isinstance(scene, Slide):
                # Trying a few places is quicker than finding all the tissue, and mostly enough.
                found = self._first(scene, boxes[: _PLACES_TRIED * most], most, surveys=False)
            return found if len(found) == most else self._first(scene, boxes, most, surveys=True)

    def _first(self, scene: Scene, boxes: list[Box], most: int, surveys: bool) -> list[np.ndarray]:
        tiler = Tiler(scene, self.tiling.tissue, self.source.name, surveys)
        found, start = list[np.ndarray](), 0
        while len(found) < most and start < len(boxes):
            end = 2 * start + most
            found += [pixels for _, pixels in tiler.cut(boxes[start:end], self.size)]
            start = end
        return found[:most]
