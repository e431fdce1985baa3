"""Outlines as pictures: a model's on the tissue, and both its own and those that were given."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

from oscc_tl.images.scenes import Scene
from oscc_tl.report.geojson import class_colour
from oscc_tl.report.map_pictures import PANEL_PX, Legend, pale_grey, write_side_by_side
from oscc_tl.report.style import figure_names
from oscc_tl.runs.outline_files import Polygons

EXAMPLE_PX = 640
# Both stand out from pink and purple, and from each other for a colour-blind reader.
GIVEN, DRAWN = (255, 225, 0), (0, 215, 255)
_TINT = 0.35
# OpenCV takes coordinates with so many binary places.
_BITS = 4


def _rings(polygons: Sequence[Any], size: Sequence[int], shape: Sequence[int]) -> list[np.ndarray]:
    """For OpenCV, on a reduced picture of this `shape`."""
    scale = np.divide(shape[1::-1], size)
    rings = (np.array(ring) * scale - 0.5 for polygon in polygons for ring in polygon)
    return [(ring * 2**_BITS).round().astype(np.int32) for ring in rings]


def both_outlines(size: Sequence[int], given: Sequence[Any], drawn: Sequence[Any]) -> np.ndarray:
    """A square layer of RGBA, for a picture of this full `size`."""
    layer = np.zeros((EXAMPLE_PX, EXAMPLE_PX, 4), np.uint8)
    for polygons, colour in ((given, GIVEN), (drawn, DRAWN)):
        rings = _rings(polygons, size, layer.shape)
        for ink, width in (((30, 30, 30), 5), (colour, 2)):
            cv2.polylines(layer, rings, True, (*ink, 255), width, cv2.LINE_AA, _BITS)
    return layer


def write_outlined(
    path: Path, scene: Scene, polygons: Polygons, classes: Sequence[str], areas: np.ndarray
) -> None:
    """The picture beside a copy with its outlines. `areas` are in full-resolution pixels."""
    plain = scene.reduced(0, 0, *scene.size, max(scene.size) / PANEL_PX)
    rings = [_rings(polygons.get(name, []), scene.size, plain.shape) for name in classes]
    grey = np.array(pale_grey(Image.fromarray(plain)).convert("RGB"))
    filled = grey.copy()
    for number, own in enumerate(rings):
        cv2.fillPoly(filled, own, class_colour(number), cv2.LINE_AA, _BITS)
    outlined = cv2.addWeighted(filled, _TINT, grey, 1 - _TINT, 0)
    for number, own in reversed(list(enumerate(rings))):
        cv2.polylines(outlined, own, True, class_colour(number), 2, cv2.LINE_AA, _BITS)
    title = f"{figure_names(classes)[0]}: {areas[0] / areas.sum():.1%} of the tissue"
    if scene.microns_per_pixel:
        title += f", {areas[0] * (scene.microns_per_pixel / 1000) ** 2:.3g} mm²"
    pictures = [Image.fromarray(plain), Image.fromarray(outlined)]
    write_side_by_side(path, scene, pictures, Legend([title], "", classes))
