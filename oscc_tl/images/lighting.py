"""What a camera at the eyepiece adds to a photograph: a dark surround, and the lamp's tint."""

from dataclasses import dataclass

import cv2
import numpy as np

_JUDGED_SIDE = 512
# Glass in white light, and the most by which a channel is brightened to reach it.
_GLASS, _MOST_GAIN = 245, 2.5
_PINKEST_GLASS = 0.75
# Of the brightest level, in the brightest channel: nuclei let red or blue through.
_BLACK, _DARK, _DIMMEST_GLASS = 0.2, 0.45, 0.7
# The interquartile range of a surround's levels.
_EVEN = 12
_LEAST_SURROUND, _LEAST_GLASS = 0.002, 0.02


@dataclass(frozen=True)
class Lighting:
    # As 0 and 1 on a coarser grid. None where the field fills the picture.
    surround: np.ndarray | None = None
    # The colour of bare glass. None where the picture shows too little of it to tell.
    glass: np.ndarray | None = None

    def without_surround(self, pixels: np.ndarray, surround: np.ndarray) -> np.ndarray:
        """It becomes glass, as it would be in a wider field. `surround` lies under `pixels`."""
        if not surround.any():
            return pixels
        outside = cv2.resize(surround, pixels.shape[1::-1], interpolation=cv2.INTER_LINEAR) > 0
        glass = np.full(3, _GLASS) if self.glass is None else self.glass
        return np.where(outside[..., None], glass.astype(np.uint8), pixels)

    def in_white_light(self, pixels: np.ndarray) -> np.ndarray:
        if self.glass is None:
            return pixels
        gains = np.clip(_GLASS / np.maximum(self.glass, 1), 1, _MOST_GAIN)
        return cv2.transform(np.ascontiguousarray(pixels), np.diag(gains))


def lighting_of(picture: np.ndarray) -> Lighting:
    shrink = min(1, _JUDGED_SIDE / max(picture.shape))
    size = [max(1, round(side * shrink)) for side in picture.shape[1::-1]]
    small = cv2.resize(picture, size, interpolation=cv2.INTER_AREA)
    surround = _surround(small)
    field = np.ones(small.shape[:2], bool) if surround is None else surround == 0
    return Lighting(surround, _glass(small, field))


def _surround(small: np.ndarray) -> np.ndarray | None:
    """All that lies outside the lit field, if the picture is dark in two corners or more."""
    brightness = cv2.medianBlur(cv2.max(cv2.max(small[..., 0], small[..., 1]), small[..., 2]), 5)
    dark = np.sort(brightness[[0, 0, -1, -1], [0, -1, 0, -1]])[1]
    bright = np.quantile(brightness[::4, ::4], 0.99)
    lit = brightness > dark + (bright - dark) / 3
    if dark > _DARK * bright or not lit.any():
        return None
    # The largest part, since a reflection or a date may stand in the dark.
    outlines, _ = cv2.findContours(lit.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    surround = np.ones(lit.shape, np.uint8)
    # A field is convex, so dark tissue at its rim stays within.
    cv2.fillConvexPoly(surround, cv2.convexHull(max(outlines, key=cv2.contourArea)), 0)
    if not _LEAST_SURROUND < surround.mean() < 0.99:
        return None
    # Dark tissue has detail, and reaches a corner without a sharp edge.
    usual, most = np.quantile(brightness[surround > 0], [0.25, 0.75])
    if most - usual > _EVEN or (dark > _BLACK * bright and surround.mean() < _LEAST_GLASS):
        return None
    # The rim is blurred.
    side = 2 * max(1, round(np.sqrt((surround == 0).sum()) / 60)) + 1
    return cv2.dilate(surround, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side)))


def _glass(small: np.ndarray, field: np.ndarray) -> np.ndarray | None:
    """Tissue only absorbs light, so glass is smooth, and the brightest in every channel."""
    if not field[::2, ::2].any():
        return None
    brightest = np.quantile(small[::2, ::2][field[::2, ::2]], 0.99, axis=0)
    # No lamp is as short of green as eosin is: that is smooth tissue, such as keratin.
    if brightest.argmin() == 1 and brightest[1] < _PINKEST_GLASS * brightest.max():
        return None
    smooth = cv2.morphologyEx(small[..., 1], cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8)) < 12
    shares = small[smooth & field] / np.maximum(brightest, 1)
    # A lamp's shading dims all channels alike, and a stain does not.
    is_glass = (shares.min(axis=1) > _DIMMEST_GLASS) & (np.ptp(shares, axis=1) < 0.06)
    return brightest if is_glass.sum() >= _LEAST_GLASS * field.sum() else None
