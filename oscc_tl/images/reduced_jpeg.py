"""Reads a slide of JPEG tiles at low power: a JPEG decodes at a half of its size, or less."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any, NamedTuple

import cv2
import numpy as np
import simplejpeg
from PIL import Image

from oscc_tl.images.scenes import Scene, Slide
from oscc_tl.images.tiffs import Tiff
from oscc_tl.messages.errors import UserError

# Adobe's marks for "red, green and blue" and for "luma and chroma". Scanners often leave both out.
_MARKS = [b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00" + bytes([kind]) for kind in (0, 1)]
# In levels of 255: the mean difference from the slide's usual reader up to which a mark is right.
_AGREEMENT = 6
_CACHE_BYTES = 2**23


class _Level(NamedTuple):
    page: Any
    size: tuple[int, int]
    # What goes before each stored tile's bytes, to make a whole JPEG.
    head: bytes
    reduction: int


def _decoded(tiff: Tiff, level: _Level, index: int) -> np.ndarray | None:
    if not level.page.databytecounts[index]:
        return None
    content, page = level.head + tiff.stored(level.page, index)[2:], level.page.keyframe
    width, height = page.tilewidth // level.reduction, page.tilelength // level.reduction
    try:
        return simplejpeg.decode_jpeg(content, min_height=height, min_width=width)
    except ValueError as error:
        raise UserError(
            f"{tiff.path} cannot be decoded, and may be damaged ({error}). Copy it again."
        ) from error


def _coarse(pixels: np.ndarray) -> np.ndarray:
    return cv2.resize(pixels, (8, 8), interpolation=cv2.INTER_AREA)


def _checked_level(tiff: Tiff, number: int, usual: Slide) -> _Level | None:
    """With the mark under which its richest tile looks as the `usual` reader shows it, if any."""
    if (page := tiff.jpeg_page(number)) is None:
        return None
    size, across, down = tiff.sizes[number], page.keyframe.tilewidth, page.keyframe.tilelength
    index, shrink = int(np.argmax(page.databytecounts)), usual.size[0] / size[0]
    row, column = divmod(index, -(-size[0] // across))
    width, height = min(across, size[0] - column * across), min(down, size[1] - row * down)
    x, y, *sides = (round(side * shrink) for side in (column * across, row * down, width, height))
    truth = _coarse(usual.reduced(x, y, sides[0], sides[1], shrink))
    tables, errors = (page.keyframe.jpegtables or b"")[2:-2], {}
    for mark in _MARKS:
        level = _Level(page, size, b"\xff\xd8" + mark + tables, 1)
        with suppress(UserError):
            if (tile := _decoded(tiff, level, index)) is not None:
                seen = _coarse(tile[:height, :width])
                errors[float(cv2.absdiff(seen, truth).mean())] = level
    return errors[min(errors)] if errors and min(errors) <= _AGREEMENT else None


class ReducedJpegSlide(Slide):
    """Its levels are the file's own, and those that decoding can make of them."""

    # A scanner's 40× is 0.23 to 0.27 µm a pixel. Its level of 4× should serve for 1 µm.
    _most_enlargement = 1.15

    def __init__(self, tiff: Tiff, stored: list[_Level], usual: Slide) -> None:
        self._tiff, self._path, self.size = tiff, tiff.path, usual.size
        self.given_scale, self.stated_scale = usual.given_scale, usual.stated_scale
        self._levels, self._shrinks = list[_Level](), list[float]()
        shrinks = [self.size[0] / level.size[0] for level in stored]
        for level, shrink, following in zip(stored, shrinks, [*shrinks[1:], math.inf], strict=True):
            for reduction in (1, 2, 4, 8):
                if reduction == 1 or shrink * reduction * self._most_enlargement < following:
                    self._levels.append(level._replace(reduction=reduction))
                    self._shrinks.append(shrink * reduction)
        self._tiles = [lru_cache(self._few_rows(n))(self._decoder(n)) for n in self._levels]

    @staticmethod
    def _few_rows(level: _Level) -> int:
        """Tiles are read row by row, so with these at hand each is decoded once."""
        page = level.page.keyframe
        each = 3 * page.tilewidth * page.tilelength // level.reduction**2
        return max(3 * level.size[0] // page.tilewidth, _CACHE_BYTES // each, 4)

    def _decoder(self, level: _Level) -> Any:
        tiff = self._tiff
        return lambda index: _decoded(tiff, level, index)

    def _piece(
        self, x: int, y: int, width: float, height: float, level: int, out: tuple[int, int]
    ) -> Image.Image:
        own, shrink = self._levels[level], self._shrinks[level]
        left, top = round(x / shrink), round(y / shrink)
        size = max(round(height / shrink), 1), max(round(width / shrink), 1)
        found, page = np.full((*size, 3), 255, np.uint8), own.page.keyframe
        across, down = page.tilewidth // own.reduction, page.tilelength // own.reduction
        right = min(left + size[1], -(-own.size[0] // own.reduction))
        bottom = min(top + size[0], -(-own.size[1] // own.reduction))
        columns = -(-own.size[0] // page.tilewidth)
        for row in range(max(top, 0) // down, -(-bottom // down)):
            for column in range(max(left, 0) // across, -(-right // across)):
                if (tile := self._tiles[level](row * columns + column)) is not None:
                    x0, y0 = column * across, row * down
                    x1, y1 = max(x0, left), max(y0, top)
                    part = tile[y1 - y0 : bottom - y0, x1 - x0 : right - x0]
                    found[y1 - top :, x1 - left :][: len(part), : part.shape[1]] = part
        return Image.fromarray(cv2.resize(found, out, interpolation=cv2.INTER_AREA))

    def close(self) -> None:
        self._tiles = []
        self._tiff.close()


def _reduced_reader(slide: Slide) -> ReducedJpegSlide | None:
    with suppress(UserError):
        tiff = Tiff(slide._path)
        if tiff.sizes[0] == slide.size:
            levels = [_checked_level(tiff, number, slide) for number in range(len(tiff.sizes))]
            if all(levels) and len(levels) >= len(slide._shrinks):
                return ReducedJpegSlide(tiff, [*filter(None, levels)], slide)
        tiff.close()
    return None


@contextmanager
def at_low_power(scene: Scene) -> Iterator[Scene]:
    """The same scene, read more quickly where its file is a plain grid of JPEG tiles.

    Its pixels differ a little from the usual reader's, so only runs that learned from them ask.
    """
    quick = _reduced_reader(scene) if isinstance(scene, Slide) and scene.is_plain_tiff else None
    try:
        yield quick or scene
    finally:
        if quick:
            quick.close()
