"""What a bag says of itself, from each tool's words into ours, and from ours into TRIDENT's."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

Attributes = dict[str, str | int | float]

# A magnification of 10× stands for one micron a pixel.
_TIMES_MICRONS = 10
# STAMP's names for what TRIDENT and `embed` record too.
_SYNONYMS = {"extractor": "encoder", "tile_size_px": "patch_size"}
# Its older versions wrap an encoder's name in their own version, its maker, and digests.
_STAMP_NAME = re.compile(
    r"(?:STAMP-extract-[\d_-]+_)?(?:xiyuewang-|mahmood-)?(.+?)(?:-[\da-f]{8})*"
)
# STAMP 1 counts pixels of the slide as it resized it, in which a tile has this side.
_STAMP_1_PIXELS, _STAMP_1_MICRONS = 224, 256


def _positive(value: object) -> float | None:
    return float(value) if isinstance(value, int | float) and value > 0 else None


def in_our_words(stored: Mapping[str, Any]) -> Attributes:
    """Attributes that are in our words already stay as they are."""
    found: Attributes = {}
    for name, value in stored.items():
        value = value.item() if isinstance(value, np.generic) else value
        value = value.decode(errors="replace") if isinstance(value, bytes) else value
        if isinstance(value, str | int) or (isinstance(value, float) and np.isfinite(value)):
            found.setdefault(_SYNONYMS.get(name, name), value)
    if found.get("unit") == "um" and (side := _positive(found.get("tile_size"))):  # STAMP 2.0
        found.setdefault("tile_size_um", side)
    if microns := _positive(found.get("tile_size_um")):
        found.setdefault("unit", "um")
        if pixels := _positive(found.get("patch_size")):
            found.setdefault("microns_per_pixel", microns / pixels)
    if magnification := _positive(found.get("target_magnification")):
        found.setdefault("microns_per_pixel", _TIMES_MICRONS / magnification)
    encoder = str(found.get("encoder", ""))
    # A bag of ours may be of a run or a folder, whose name is the user's.
    if "encoder_key" not in found and (match := _STAMP_NAME.fullmatch(encoder)):
        found["encoder"] = match[1]
    return found


def of_stamp_1(attributes: Attributes, coords: np.ndarray) -> tuple[Attributes, np.ndarray]:
    """It states no unit. Like STAMP itself, we know it by its tiles, which are 224 px apart."""
    steps = np.concatenate([np.diff(np.unique(axis)) for axis in coords.T])
    side = attributes.get("tile_size", steps.min() if len(steps) else None)
    if "unit" in attributes or "patch_size" in attributes or side != _STAMP_1_PIXELS:
        return attributes, coords
    tiles = {"tile_size_um": _STAMP_1_MICRONS, "patch_size": _STAMP_1_PIXELS}
    return in_our_words(attributes | tiles), coords * (_STAMP_1_MICRONS / _STAMP_1_PIXELS)


def for_trident(ours: Mapping[str, Any]) -> dict[str, Any]:
    """What it looks for on `coords`. It takes a tile's side from the two magnifications."""
    names = ("patch_size", "patch_size_level0", "level0_width", "level0_height")
    found = {name: ours[name] for name in names if name in ours}
    if {"patch_size", "stride"} <= set(ours):
        found["overlap"] = max(0, ours["patch_size"] - ours["stride"])
    if {"patch_size", "patch_size_level0", "microns_per_pixel"} <= set(ours):
        found["target_magnification"] = target = _TIMES_MICRONS / ours["microns_per_pixel"]
        found["level0_magnification"] = target * ours["patch_size_level0"] / ours["patch_size"]
    return found
