"""Telling tissue from glass and ink, and sharp tiles from blurred ones."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, Self, cast

import cv2
import numpy as np

from oscc_tl.messages.errors import UserError

# Below this a tile counts as out of focus.
MIN_SHARPNESS = 0.17
JUDGED_SIDE = 64
_RULE = re.compile(
    r"(texture|region|field)(-without-ink)? tissue>=([\d.e-]+) sharpness>=([\d.e-]+)"
    r"(?: at (\d{1,4}) px)?"
)
# In microns: the finest detail that a region is found from, and a large cell of fat.
_REGION_PIXEL, _FAT_CELL = 6.0, 150.0

# "texture" judges a tile alone. "region" adds the clear spaces that tissue encloses, and "field"
# also allows for a photograph's dark surround and tinted light.
Detector = Literal["texture", "region", "field"]


@dataclass(frozen=True)
class TissueRule:
    """Which tiles are worth keeping. Its text stands in manifests, runs and bags.

    Stored runs rely on what a text means, so a better detector needs a name of its own.
    """

    min_tissue: float = 0.25
    min_sharpness: float = 0.0
    keep_ink: bool = False
    # Sharpness depends on a tile's size in pixels. None judges it at the size that is asked for.
    judged_px: int | None = None
    detector: Detector = "field"

    @property
    def by_region(self) -> bool:
        return self.detector != "texture"

    def __post_init__(self) -> None:
        if not (0 <= self.min_tissue <= 1 and 0 <= self.min_sharpness <= 1):
            raise UserError("--min-tissue and --min-sharpness are fractions, from 0 to 1.")

    def __str__(self) -> str:
        detector = self.detector + ("" if self.keep_ink else "-without-ink")
        size = f" at {self.judged_px} px" if self.judged_px else ""
        return f"{detector} tissue>={self.min_tissue:g} sharpness>={self.min_sharpness:g}{size}"

    @classmethod
    def parse(cls, text: str | None) -> Self:
        """Undo `str`. Tiles that were cut elsewhere have no text, and get the default rule."""
        if not text:
            return cls()
        try:
            if match := _RULE.fullmatch(text):
                size = int(match[5] or 0) or None
                return cls(
                    float(match[3]), float(match[4]), not match[2], size, cast(Detector, match[1])
                )
        except (ValueError, UserError):
            pass
        raise UserError(f"'{text}' is not a tissue rule such as '{cls()}'. Mend or remove it.")

    @classmethod
    def commonest(cls, texts: Iterable[str]) -> Self:
        """The rule behind most of a set's tiles, from its manifest's column."""
        counts = Counter(texts)
        return cls.parse(max(counts, key=counts.__getitem__, default=None))

    def judge(self, tile: np.ndarray, region: np.ndarray | None = None) -> tuple[float, str | None]:
        """The tile's share of tissue, and the reason to drop it if there is one.

        `region` is the part of `tissue_region` that lies under the tile.
        """
        seen, enclosed, clean = self._parts(tile, region)
        covered = seen | enclosed
        tissue = float((covered & clean).mean())
        if tissue < self.min_tissue:
            return tissue, "glass" if covered.mean() < self.min_tissue else "ink"
        # Glass and the inside of a fat cell have no detail to judge.
        detailed = (seen & clean).mean() > 0.1
        if self.min_sharpness and detailed and sharpness(tile) < self.min_sharpness:
            return tissue, "blurred"
        return tissue, None

    def where(self, tile: np.ndarray, region: np.ndarray | None = None) -> np.ndarray:
        """Which cells of the tile are tissue, on a grid of `JUDGED_SIDE`."""
        seen, enclosed, clean = self._parts(tile, region)
        # The edge of the tissue lends its texture to the next cell of glass.
        return ((_morphed(seen, cv2.MORPH_ERODE, 3) > 0) | enclosed) & clean

    def _parts(
        self, tile: np.ndarray, region: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray | bool, np.ndarray | bool]:
        """What is not glass, what lies in the region, and what is free of ink."""
        small = _reduced(tile)
        enclosed = region is not None and _reduced(region) > 0
        return _not_glass(small), enclosed, self.keep_ink or ~_ink(small)


# What `patches` and `embed` keep unless they are told otherwise.
CUTTING_RULE = TissueRule(0.5, MIN_SHARPNESS)
# Any tile that was dropped would cut a square out of an outline.
OUTLINING_RULE = TissueRule(0.02)


def _reduced(tile: np.ndarray) -> np.ndarray:
    side = (JUDGED_SIDE, JUDGED_SIDE)
    return cv2.resize(np.ascontiguousarray(tile), side, interpolation=cv2.INTER_AREA)


def _morphed(image: np.ndarray, operation: int, side: int) -> np.ndarray:
    return cv2.morphologyEx(image.astype(np.uint8), operation, np.ones((side, side), np.uint8))


def _not_glass(small: np.ndarray) -> np.ndarray:
    """Brightness will not do: a camera's glass may be pink, blue or grey-green.

    But glass is smooth, and both stains absorb much green and some blue.
    """
    red, green, blue = cv2.split(small)
    textured = _morphed(green, cv2.MORPH_GRADIENT, 3) > 12
    stained = (np.maximum(red, blue).astype(int) - green > 35) & (green < 165) & (blue < 235)
    return _morphed(textured | stained, cv2.MORPH_CLOSE, 3) > 0


def _ink(small: np.ndarray) -> np.ndarray:
    """Strokes of a marker: broad areas in a colour that haematoxylin and eosin cannot make."""
    red, green, blue = cv2.split(small.astype(np.int16))
    strongest = np.maximum(green, blue)
    blue_or_green = (green - red > 15) & (strongest - red > 40) & (5 * red < 3 * strongest)
    brightest = np.maximum(red, strongest)
    black = (brightest < 70) & (brightest - np.minimum(green, np.minimum(red, blue)) < 15)
    # Blood can be as red, but it is made of cells.
    smooth = _morphed(red, cv2.MORPH_GRADIENT, 3) < 24
    scarlet = (red > 130) & (5 * strongest < 2 * red) & (blue - green < 25) & smooth
    strokes = _morphed(blue_or_green | black | scarlet, cv2.MORPH_OPEN, 7)
    # A stroke's edge would pass for texture.
    return _morphed(strokes, cv2.MORPH_DILATE, 7) > 0


def tissue_region(overview: np.ndarray, microns_per_pixel: float) -> np.ndarray:
    """Where tissue lies, as 0 and 1 on a coarser grid, with the clear spaces that it encloses.

    A cell of fat looks like glass. Only the net of faint membranes around it tells them apart.
    """
    shrink = min(1, microns_per_pixel / _REGION_PIXEL)
    size = [max(1, round(side * shrink)) for side in overview.shape[1::-1]]
    small = cv2.resize(overview, size, interpolation=cv2.INTER_AREA)
    cell = max(5, round(_FAT_CELL * shrink / microns_per_pixel) | 1)
    # Against the brightest nearby, so that tinted glass and a lamp's shading count for nothing.
    red, green, blue = cv2.split(_morphed(small, cv2.MORPH_BLACKHAT, cell))
    # Both stains absorb green most. Dust, scratches and a coverslip's edge are grey.
    marked = (green > 5) & (cv2.subtract(green, cv2.max(red, blue)) > 1)
    _, parts, sizes, _ = cv2.connectedComponentsWithStats(marked.view(np.uint8))
    nets = marked & (sizes[:, cv2.CC_STAT_AREA] > max(2, cell**2 / 50)).take(parts.astype(np.intp))
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (cell, cell))
    # Without a margin, glass between the tissue and the picture's edge would count as enclosed.
    closed = cv2.morphologyEx(np.pad(nets, cell).view(np.uint8), cv2.MORPH_CLOSE, disc)
    # Its outermost cells are partly glass, and a tile's own pixels tell more of them.
    return _morphed(closed[cell:-cell, cell:-cell], cv2.MORPH_ERODE, 3)


def tissue_fraction(tile: np.ndarray) -> float:
    """The share of a uint8 RGB tile that is neither glass nor ink."""
    return TissueRule().judge(tile)[0]


def sharpness(tile: np.ndarray) -> float:
    """Detail at one pixel over detail at four, from 0 to 1. Pale and dark stains score alike."""
    grey = cv2.cvtColor(np.ascontiguousarray(tile), cv2.COLOR_RGB2GRAY).astype(np.float32)
    fine, coarse = (float((grey - cv2.GaussianBlur(grey, (0, 0), s)).std()) for s in (1, 4))
    return fine / coarse if coarse > 1e-3 else 0.0
