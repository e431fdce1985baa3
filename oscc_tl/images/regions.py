"""Marked regions of a photograph or slide, from QuPath's GeoJSON or from a mask."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from oscc_tl.data.labels import tidy
from oscc_tl.errors import UserError
from oscc_tl.images.reading import read_image

MAX_GEOJSON_BYTES = 256_000_000
_CELLS_PER_TILE = 32
_MAX_RASTER_SIDE = 8192
_SUBPIXEL_BITS = 4


@dataclass
class Regions:
    """A coarse raster of the scene for each class. The class "" takes the source's own label."""

    scene_size: tuple[int, int]
    rasters: dict[str, np.ndarray]

    def shares(self, x: int, y: int, side: int) -> dict[str, float]:
        """How much of that square each class covers."""
        shares = {}
        for name, raster in self.rasters.items():
            rows = _span(y, side, raster.shape[0] / self.scene_size[1])
            window = raster[rows, _span(x, side, raster.shape[1] / self.scene_size[0])]
            shares[name] = int(np.count_nonzero(window)) / window.size
        return shares


def _span(start: int, length: int, cells_per_pixel: float) -> slice:
    first = int(start * cells_per_pixel)
    return slice(first, max(first + 1, round((start + length) * cells_per_pixel)))


def read_mask(path: Path, scene_size: tuple[int, int]) -> Regions:
    """Black is outside. A mask may be smaller than its scene, but has the same shape."""
    image = read_image(path)
    width, height = scene_size
    if not math.isclose(image.width / image.height, width / height, rel_tol=0.03):
        raise UserError(
            f"The mask {path} is {image.width} × {image.height}, another shape than its image, "
            f"which is {width} × {height}. Export the mask of the whole image."
        )
    values = np.asarray(image).max(2)
    # JPEG leaves faint ripples in the black.
    return Regions(scene_size, {"": values > (127 if image.format == "JPEG" else 0)})


def read_annotations(path: Path, scene_size: tuple[int, int], tile: int) -> Regions:
    """Polygons in full-resolution pixels. QuPath's ignored classes, such as Ignore*, cut holes."""
    if path.stat().st_size > MAX_GEOJSON_BYTES:
        raise UserError(
            f"{path} is over {MAX_GEOJSON_BYTES:,} bytes. Export the annotations alone."
        )
    cure = "In QuPath, use File > Export objects as GeoJSON."
    try:
        polygons = list(_polygons(json.loads(path.read_text("utf-8-sig"))))
    except (ValueError, KeyError, TypeError, AttributeError, IndexError, RecursionError) as error:
        raise UserError(f"{path} is not GeoJSON that can be read ({error!r}). {cure}") from error
    cell = max(1, tile / _CELLS_PER_TILE, max(scene_size) / _MAX_RASTER_SIDE)
    cells = np.ceil(np.array(scene_size) / cell).astype(int)
    rasters: dict[str, np.ndarray] = {}
    for name, rings in polygons:
        # OpenCV counts from a cell's centre, GeoJSON from its corner.
        scaled = [(ring * cells / scene_size - 0.5) * 2**_SUBPIXEL_BITS for ring in rings]
        if name not in rasters:
            rasters[name] = np.zeros(cells[::-1], np.uint8)
        outlines = [ring.round().astype(np.int32) for ring in scaled]
        cv2.fillPoly(rasters[name], outlines, 1, shift=_SUBPIXEL_BITS)
    # Region* is QuPath's name for an area of interest that has no class.
    if (region := rasters.pop("Region*", None)) is not None:
        rasters[""] = region | rasters.get("", 0)
    for ignored in [rasters.pop(name) for name in list(rasters) if name.endswith("*")]:
        for raster in rasters.values():
            raster[ignored > 0] = 0
    if not any(raster.any() for raster in rasters.values()):
        raise UserError(
            f"{path} marks no area inside its image of {scene_size[0]} × {scene_size[1]} pixels. "
            f"Check that it belongs to that image. {cure}"
        )
    return Regions(scene_size, rasters)


def _polygons(content: Any) -> Iterator[tuple[str, list[np.ndarray]]]:
    """Each annotated polygon's class and rings. Points, lines and detections have no part."""
    for feature in content if isinstance(content, list) else content.get("features", [content]):
        properties = feature.get("properties") or {}
        if properties.get("objectType", properties.get("object_type")) in ("detection", "cell"):
            continue
        given = properties.get("classification") or ""
        name = given if isinstance(given, str) else given.get("name") or ": ".join(given["names"])
        geometry = feature.get("geometry", feature)
        for part in geometry.get("geometries", [geometry]) if geometry else []:
            if part["type"] in ("Polygon", "MultiPolygon"):
                points = part["coordinates"]
                for polygon in [points] if part["type"] == "Polygon" else points:
                    rings = [np.array(ring, float)[:, :2] for ring in polygon]
                    if not all(r.shape[1] == 2 and (np.abs(r) < 1e7).all() for r in rings):
                        raise ValueError("a coordinate is not a position in pixels")
                    yield tidy(name), rings
