"""Blanks whatever is not tissue in a picture that is sent, since it may be a patient's name."""

import cv2
import numpy as np

BLANK = 245
# The sizes below are for a picture of this side.
_SIDE = 224
_LEAST_CHROMA, _NOISE = 12, 1.5
# A pixel is odd from this squared distance, and a line is writing if this share of it is odd.
_ODD, _INKED = 25, 0.25
# White must be so many times as dense in a line as in the whole picture.
_GATHERED = 7
_INKS = [
    (0, 0, 0),
    (255, 0, 0),
    (0, 200, 0),
    (0, 0, 255),
    (255, 255, 0),
    (0, 255, 255),
    (128, 0, 128),
]
# Thin print covers only part of a pixel, which lies within this cosine of the way to its ink.
_COVERED, _STRAIGHT = 0.35, 0.93


def _morphed(mask: np.ndarray, operation: int, across: float, down: float) -> np.ndarray:
    scale = max(mask.shape) / _SIDE
    kernel = np.ones([2 * max(round(side * scale / 2), 0) + 1 for side in (down, across)], np.uint8)
    return cv2.morphologyEx(mask.astype(np.uint8), operation, kernel)


def _strangeness(values: np.ndarray, tissue: np.ndarray) -> np.ndarray:
    """Each pixel's squared Mahalanobis distance from the usual ones of the `tissue`."""
    flat = values.reshape(-1, 3).astype(np.float32)
    usual = own = tissue.ravel()
    for _ in range(3):
        offsets = flat - flat[usual].mean(axis=0)
        spread = offsets[usual].T @ offsets[usual] / usual.sum() + _NOISE**2 * np.eye(3)
        distances = np.einsum("ij,ij->i", offsets @ np.linalg.inv(spread), offsets)
        usual = own & (distances <= np.quantile(distances[own], 0.95))
    return distances.reshape(values.shape[:2])


def _inked(behind: np.ndarray, change: np.ndarray, ink: tuple[int, int, int]) -> np.ndarray:
    """The pixels that have moved a good part of the way from what lies behind them to the ink."""
    way = np.array(ink, np.float32) - behind
    length, moved, along = (
        np.einsum("...i,...i", *p) for p in ((way, way), (change, change), (way, change))
    )
    return (
        (along > _COVERED * length) & (along**2 > _STRAIGHT**2 * length * moved) & (moved > 40**2)
    )


def _writing(picture: np.ndarray, tissue: np.ndarray) -> np.ndarray:
    """Rows of strokes in a pure colour, whose contrast is not that of the tissue's own detail."""
    behind = cv2.medianBlur(picture, 13).astype(np.float32)
    change = picture - behind
    odd = _strangeness(change, tissue) > _ODD
    coloured = odd & np.any([_inked(behind, change, ink) for ink in _INKS], axis=0)
    # White is the colour of the gaps in tissue too, so it counts only where it gathers.
    white = _inked(behind, change, (255, 255, 255)) & (picture.min(axis=2) > 215)
    found = np.zeros(odd.shape, bool)
    for strokes, least in ((coloured, _INKED), (white, max(_INKED, _GATHERED * white.mean()))):
        # Print is seldom on its side, and fibres often are.
        found |= _lines(strokes, least) | _lines(strokes.T, 1.3 * least).T
    return found


def _lines(strokes: np.ndarray, least: float) -> np.ndarray:
    window = [max(round(side * max(strokes.shape) / _SIDE), 1) for side in (45, 5)]
    dense = cv2.blur(strokes.astype(np.float32, order="C"), window) > least
    # A line's faint letters, and its first and last, lie beside the clear ones.
    return _morphed(dense, cv2.MORPH_DILATE, 131, 19) > 0


def tissue_in(picture: np.ndarray) -> np.ndarray:
    """Broad stained areas, less any line of writing on them."""
    picture = np.ascontiguousarray(picture)
    stained = np.ptp(picture, axis=2) > _LEAST_CHROMA
    # A pen's line is as colourful as tissue, but thin.
    broad = _morphed(_morphed(stained, cv2.MORPH_CLOSE, 3, 3), cv2.MORPH_OPEN, 9, 9)
    tissue = _morphed(broad, cv2.MORPH_CLOSE, 9, 9) > 0
    return tissue & ~_writing(picture, tissue) if tissue.any() else tissue


def blanked(picture: np.ndarray, *overlays: np.ndarray) -> list[np.ndarray]:
    """The picture, and its overlays in the same places."""
    tissue = tissue_in(picture)[..., None]
    return [np.where(tissue, each, np.uint8(BLANK)) for each in (picture, *overlays)]
