"""Reading drawn regions: QuPath's GeoJSON, and the XML of ASAP and ImageScope."""

import gzip
import json
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import shapely

from oscc_tl.images.positions import Origin
from oscc_tl.messages.errors import UserError
from oscc_tl.settings import MAX_CLASSES
from oscc_tl.storage.names import tidy

MAX_ANNOTATION_BYTES = 256_000_000
MAX_REGIONS = 100_000
ANNOTATION_SUFFIXES = (".geojson", ".geojson.gz", ".zip", ".json", ".json.gz", ".xml")
CURE = "In QuPath, use File > Export objects as GeoJSON."
# What a program made, as `predict` does its tiles. QuPath 0.2 gave the kind as the id.
_NOT_DRAWN = re.compile(r"(path)?(detection|cell|tile)(object)?", re.IGNORECASE)
_CORE = re.compile(r"tma_?core(object)?", re.IGNORECASE)
_FAULTS = (ValueError, LookupError, TypeError, AttributeError, RecursionError, MemoryError)
_FAULTS_OF_FILES = (SyntaxError, OSError, EOFError, zlib.error, zipfile.BadZipFile, RuntimeError)


@dataclass
class Drawn:
    """One polygon: its outline, then its holes."""

    rings: list[np.ndarray]
    classification: str = ""
    name: str = ""
    # ImageScope's negative pen takes its area from the regions of its own layer.
    erases: bool = False
    layer: int = 0


@dataclass
class Annotations:
    regions: list[Drawn] = field(default_factory=list)
    # Those of a microarray, each with the details that were typed for it, such as its Case ID.
    cores: list[tuple[Drawn, dict[str, str]]] = field(default_factory=list)
    origin: Origin = "scanned area"
    passed_over: int = 0
    # Of a stack in depth or time, only the first plane is read.
    on_other_planes: int = 0


def holds_annotations(path: Path) -> bool:
    """For a file beside an image, where JSON and XML are as likely to be a camera's notes."""
    if ".geojson" in path.name.lower() or path.suffix.lower() not in (".xml", ".zip"):
        return ".geojson" in path.name.lower()
    if path.suffix.lower() == ".zip":
        with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
            return [Path(name).suffix for name in archive.namelist()] == [".geojson"]
        return False
    with path.open("rb") as file:
        start = file.read(2**20).replace(b"\0", b"")
    return b"Annotations" in start and bool(re.search(rb"<(Vertex|Coordinate)\s", start))


def read_annotations(path: Path) -> Annotations:
    is_xml = path.suffix.lower() == ".xml"
    try:
        content = _unpacked(path)
        found = _from_xml(content) if is_xml else _from_geojson(json.loads(content))
    except _FAULTS + _FAULTS_OF_FILES as error:
        kind, cure = (
            ("ASAP's or ImageScope's XML", "Save it again.") if is_xml else ("GeoJSON", CURE)
        )
        raise UserError(f"{path} is not {kind} that can be read ({error!r}). {cure}") from error
    if len(found.regions) > MAX_REGIONS:
        raise UserError(
            f"{path} has {len(found.regions):,} regions; the limit is {MAX_REGIONS:,}. "
            "Export the annotations alone."
        )
    check_class_count({region.classification for region in found.regions} - {""}, path)
    return found


def check_class_count(classes: set[str], path: Path) -> None:
    if len(classes) > MAX_CLASSES:
        raise UserError(
            f"{path} has {len(classes):,} classes; the limit is {MAX_CLASSES:,}. "
            "Give regions of one kind the same class."
        )


def _unpacked(path: Path) -> bytes:
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive, archive.open(archive.namelist()[0]) as member:
            content = member.read(MAX_ANNOTATION_BYTES + 1)
    else:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            content = file.read(MAX_ANNOTATION_BYTES + 1)
    if len(content) > MAX_ANNOTATION_BYTES:
        raise UserError(
            f"{path} holds over {MAX_ANNOTATION_BYTES:,} bytes. Export the annotations alone."
        )
    return bytes(content)


def _ring(points: Any) -> np.ndarray:
    ring = np.array(points, float)[:, :2]
    if ring.shape[1] != 2 or not (np.abs(ring) < 1e7).all():
        raise ValueError("a coordinate is not a position in pixels")
    return ring


def _with_children(features: Iterable[Any]) -> Iterator[Any]:
    for feature in features:
        yield feature
        properties = feature.get("properties") or {}
        children = properties.get("childObjects", properties.get("children"))
        yield from _with_children(children if isinstance(children, list) else [])


def _from_geojson(content: Any) -> Annotations:
    found = Annotations()
    if not isinstance(content, list):  # A collection, a whole hierarchy, or one object.
        content = content.get("features", [content.get("root", content)])
    for feature in _with_children(content):
        properties, geometry = feature.get("properties") or {}, feature.get("geometry", feature)
        kinds = (properties.get(name) for name in ("objectType", "object_type", "type"))
        kind = str(next(filter(None, kinds), feature.get("id")))
        if _NOT_DRAWN.fullmatch(kind):
            found.passed_over += 1
            continue
        if any(((geometry or {}).get("plane") or {}).get(axis) for axis in "zt"):
            found.on_other_planes += 1
            continue
        given = properties.get("classification") or ""
        if isinstance(given, dict):
            given = given.get("name") or ": ".join(given["names"])
        # The name of a microarray's core is its place in the grid, such as A-1.
        name = "" if _CORE.fullmatch(kind) else tidy(str(properties.get("name") or ""))
        core = _details(properties) if _CORE.fullmatch(kind) else None
        for polygon in _polygons(geometry):
            drawn = Drawn([_ring(ring) for ring in polygon], tidy(str(given)), name)
            if core is not None:
                found.cores.append((drawn, core))
            if not properties.get("isMissing"):
                found.regions.append(drawn)
    return found


def _details(properties: dict[str, Any]) -> dict[str, str]:
    typed = properties | (properties.get("metadata") or {})
    return {key: tidy(str(value)) for key, value in typed.items() if isinstance(value, str | int)}


def _polygons(geometry: Any) -> Iterator[list[Any]]:
    """Points and lines have no area, and so no part."""
    for part in geometry.get("geometries", [geometry]) if geometry else []:
        if part["type"] in ("Polygon", "MultiPolygon"):
            points = part["coordinates"]
            yield from filter(None, [points] if part["type"] == "Polygon" else points)


def _from_xml(content: bytes) -> Annotations:
    root = ElementTree.fromstring(content)
    if root.tag not in ("ASAP_Annotations", "Annotations"):
        raise ValueError(f"it starts with <{root.tag}>")
    regions = _from_asap(root) if root.tag == "ASAP_Annotations" else _from_imagescope(root)
    return Annotations(list(regions), origin="file")


def _points(parent: ElementTree.Element, tag: str) -> list[list[str]]:
    """Both programs write a decimal comma where Windows is set to one."""
    return [[point.attrib[axis].replace(",", ".") for axis in "XY"] for point in parent.iter(tag)]


def _from_asap(root: ElementTree.Element) -> Iterator[Drawn]:
    for drawn in root.iter("Annotation"):
        points = _points(drawn, "Coordinate")
        if points and drawn.get("Type") not in ("Dot", "PointSet", "Measurement"):
            # "None" and "Annotation 3" are what ASAP writes when the user typed nothing.
            group = re.sub("^None$", "", tidy(drawn.get("PartOfGroup", "")))
            name = re.sub(r"^(Annotation |_)?\d+$", "", tidy(drawn.get("Name", "")))
            yield Drawn([_ring(points)], group, name)


def _from_imagescope(root: ElementTree.Element) -> Iterator[Drawn]:
    for number, layer in enumerate(root.iter("Annotation")):
        for region in layer.iter("Region"):
            if not (points := _points(region, "Vertex")):
                continue
            ring = _ring(points)
            if region.get("Type") == "2":  # An ellipse, by the corners of its box.
                circle = shapely.get_coordinates(shapely.Point(0.5, 0.5).buffer(0.5, 32))
                ring = ring.min(0) + circle * np.ptp(ring, axis=0)
            texts = tidy(layer.get("Name", "")), tidy(region.get("Text", ""))
            yield Drawn([ring], *texts, region.get("NegativeROA") == "1", number)
