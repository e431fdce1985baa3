"""The polygons that a run or `predict` keeps of each picture."""

import json
from pathlib import Path
from typing import Any

from oscc_tl.runs.predictions import damaged

# The column that names a row's file of the model's polygons.
GEOJSON = "geojson"
# By class, its polygons: each one's outer ring, and then its holes.
Polygons = dict[str, list[Any]]


def given_beside(path: Path) -> Path:
    """Where the outlines lie that the model's were scored against."""
    return path.with_suffix(".given.geojson")


def read_polygons(path: Path) -> Polygons:
    found: Polygons = {}
    try:
        for feature in json.loads(path.read_bytes())["features"]:
            name = feature["properties"]["classification"]["name"]
            found.setdefault(name, []).append(feature["geometry"]["coordinates"])
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise damaged(path) from error
    return found
