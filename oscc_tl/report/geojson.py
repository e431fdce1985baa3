"""GeoJSON for QuPath, in full-resolution pixels."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely
from PIL import ImageColor

from oscc_tl.report.style import COLOURS
from oscc_tl.storage.files import atomic

_BOX = ["x", "y", "width", "height"]
_NO_MEASUREMENTS = [*_BOX, "side", "confidence", "threshold", "novelty"]


def class_colour(number: int) -> tuple[int, ...]:
    return ImageColor.getrgb(COLOURS[number % len(COLOURS)])


def classification(names: Sequence[str], number: int) -> dict[str, Any]:
    return {"classification": {"name": names[number], "color": class_colour(number)}}


def write_features(path: Path, features: Iterable[tuple[Any, dict[str, Any]]]) -> None:
    """Each is a polygon's rings and its properties. One at a time, to keep memory flat."""
    with atomic(path) as partial, partial.open("w", encoding="utf-8") as file:
        file.write('{"type": "FeatureCollection", "features": [')
        for number, (rings, properties) in enumerate(features):
            geometry = {"type": "Polygon", "coordinates": rings}
            feature = {"type": "Feature", "geometry": geometry, "properties": properties}
            file.write((",\n" if number else "\n") + json.dumps(feature))
        file.write("\n]}\n")


def write_polygons(
    path: Path,
    polygons: Iterable[Iterable[shapely.Polygon]],
    names: Sequence[str],
    microns_per_pixel: float | None,
) -> None:
    """Those of each class in turn, as annotations, which QuPath lets a user correct."""

    def feature(number: int, polygon: shapely.Polygon) -> tuple[Any, dict[str, Any]]:
        rings = [shapely.get_coordinates(ring).tolist() for ring in shapely.get_rings(polygon)]
        properties = {"objectType": "annotation", **classification(names, number)}
        if microns_per_pixel:
            area = polygon.area * (microns_per_pixel / 1000) ** 2
            properties["measurements"] = {"area_mm2": float(f"{area:.6g}")}
        return rings, properties

    write_features(path, (feature(n, one) for n, own in enumerate(polygons) for one in own))


def write_tile_geojson(
    path: Path, tiles: pd.DataFrame, calls: np.ndarray | None, names: Sequence[str]
) -> None:
    """From the table of NAME.tiles.csv, whose numbers become measurements."""
    numbers = tiles.select_dtypes("number").drop(columns=_NO_MEASUREMENTS, errors="ignore")
    measured = numbers.dropna(axis=1).to_dict("records")
    classes = [classification(names, number) for number in range(len(names))]

    def feature(row: int, box: list[int]) -> tuple[Any, dict[str, Any]]:
        x, y, width, height = box
        ring = [[x, y], [x + width, y], [x + width, y + height], [x, y + height], [x, y]]
        called = {} if calls is None else classes[calls[row]]
        return [ring], {"objectType": "tile", **called, "measurements": measured[row]}

    write_features(path, (feature(*each) for each in enumerate(tiles[_BOX].to_numpy().tolist())))
