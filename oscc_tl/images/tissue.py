"""Telling tissue from glass, and sharp tiles from blurred ones."""

import cv2
import numpy as np

# Below this a tile counts as out of focus.
MIN_SHARPNESS = 0.17
_JUDGED_SIDE = 64


def tissue_mask(tile: np.ndarray) -> np.ndarray:
    """Which pixels of a 64 × 64 reduction of the tile show tissue.

    Brightness will not do: a camera's glass may be pink, blue or grey-green. But glass is
    smooth, and both stains absorb much green and some blue.
    """
    small = cv2.resize(
        np.ascontiguousarray(tile), (_JUDGED_SIDE, _JUDGED_SIDE), interpolation=cv2.INTER_AREA
    )
    red, green, blue = cv2.split(small)
    textured = cv2.morphologyEx(green, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > 12
    stained = (np.maximum(red, blue).astype(int) - green > 35) & (green < 165) & (blue < 235)
    mask = (textured | stained).astype(np.uint8)
    return cv2.morphologyEx(mask, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8)) > 0


def tissue_fraction(tile: np.ndarray) -> float:
    """The share of a uint8 RGB tile that is not glass."""
    return float(tissue_mask(tile).mean())


def sharpness(tile: np.ndarray) -> float:
    """Detail at one pixel over detail at four, from 0 to 1. Pale and dark stains score alike."""
    grey = cv2.cvtColor(np.ascontiguousarray(tile), cv2.COLOR_RGB2GRAY).astype(np.float32)
    fine, coarse = (float((grey - cv2.GaussianBlur(grey, (0, 0), s)).std()) for s in (1, 4))
    return fine / coarse if coarse > 1e-3 else 0.0
