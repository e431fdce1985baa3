"""Cutting one photograph or slide into labelled tiles."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

from oscc_tl.images.labelling.masks import Mask
from oscc_tl.images.labelling.regions import Outlines
from oscc_tl.images.scenes import Scene
from oscc_tl.images.source import Source, extent_of
from oscc_tl.images.tiler import Tiler
from oscc_tl.images.tiling import TOO_SMALL, Box, Tiling
from oscc_tl.storage.files import writing

_OVERVIEW_SIDE = 1024
_OUTLINE_COLOURS = ((0, 158, 115), (230, 159, 0), (0, 114, 178), (213, 94, 0), (0, 0, 0))


@dataclass(frozen=True)
class Labelling:
    """How annotations and masks choose tiles and give them classes."""

    min_inside: float
    # Each class's new name, which is empty if it is dropped.
    new_names: Mapping[str, str]
    masks_carry_classes: bool


@dataclass(frozen=True)
class Marked:
    """A source with its label and its regions."""

    source: Source
    label: str
    # Unique among the sources, and safe in a file name.
    key: str
    annotations: Path | None
    mask: Path | None


def safe_name(text: str) -> str:
    return re.sub(r"[^\w.-]+", "_", text).strip("._")[:60] or "unnamed"


def cut(
    marked: Marked, tiling: Tiling, labelling: Labelling, folder: Path
) -> tuple[list[dict], Counter[str]]:
    """Write the tiles and an overview. Gives a row for each tile, and why others were dropped.

    A tile of a microarray has its `core`, as a position in `Outlines.cores`.
    """
    source, key = marked.source, marked.key
    outlines = Outlines(marked.annotations, bool(marked.label)) if marked.annotations else None
    with source.open() as scene:
        scale, boxes = scene.microns_per_pixel, tiling.boxes(extent_of(scene), source.path)
        tiler = Tiler(scene, tiling.tissue, f"Cutting {source.name}")
        label_of = _labels(scene, boxes, marked, outlines, labelling, tiler.dropped)

        def save(box: Box, pixels: np.ndarray, tissue: float) -> dict:
            (x, y, side, _), label = box, label_of[box]
            name = f"{safe_name(label or 'unlabelled')}/{key}/{key}_x{x}_y{y}.png"
            _save(Image.fromarray(pixels), folder / name, compress_level=1)
            return {
                "path": name,
                "label": label,
                "source": source.path,
                "x": x,
                "y": y,
                "side": side,
                "tissue": round(tissue, 3),
                "microns_per_pixel": round(scale * side / tiling.field[0], 5) if scale else "",
                "tissue_rule": str(tiling.tissue),
            } | ({"pixel_reading": str(source.reading)} if source.reading.camera_bits else {})

        tiles = list(tiler.map(list(label_of), tiling.field[0], save))
        if outlines and outlines.cores:
            places = [(tile["x"], tile["y"], tile["side"], tile["side"]) for tile in tiles]
            cores = zip(tiles, outlines.cores_under(scene, places), strict=True)
            tiles = [tile | {"core": int(core)} if core >= 0 else tile for tile, core in cores]
        overview = _overview(tiler.thumbnail, scene.size[0], tiles)
    _save(overview, folder / f"{key}.jpg", quality=90, subsampling=0)
    return tiles, tiler.dropped if boxes else Counter([TOO_SMALL])


def _labels(
    scene: Scene,
    boxes: list[Box],
    marked: Marked,
    outlines: Outlines | None,
    labelling: Labelling,
    dropped: Counter[str],
) -> dict[Box, str]:
    """The label of each box that lies in one class. The others are counted."""
    least, new_names, layers = labelling.min_inside, labelling.new_names, []
    if outlines:
        layers.append(outlines.covering(scene, boxes, least, new_names))
    if marked.mask:
        naming = new_names if labelling.masks_carry_classes else None
        layers.append(Mask(marked.mask).covering(scene, boxes, least, naming))
    label_of = {}
    for box, *covering in zip(boxes, *layers, strict=True):
        classes = set().union(*covering) - {""}
        if not all(covering):
            dropped["outside the regions"] += 1
        elif len(classes) > 1:
            dropped["in two classes"] += 1
        else:
            label_of[box] = classes.pop() if classes else new_names[marked.label]
    return label_of


def _overview(thumbnail: np.ndarray, full_width: int, tiles: list[dict]) -> Image.Image:
    reduced = Image.fromarray(thumbnail)
    reduced.thumbnail((_OVERVIEW_SIDE, _OVERVIEW_SIDE))
    picture, shrink = np.array(reduced), reduced.width / full_width
    labels = sorted({tile["label"] for tile in tiles})
    for tile in tiles:
        left, top, side = (tile[name] * shrink for name in ("x", "y", "side"))
        colour = _OUTLINE_COLOURS[labels.index(tile["label"]) % len(_OUTLINE_COLOURS)]
        corners = (round(left), round(top)), (round(left + side) - 1, round(top + side) - 1)
        cv2.rectangle(picture, *corners, colour)
    return Image.fromarray(picture)


def _save(image: Image.Image, path: Path, **options: Any) -> None:
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        image.save(path, **options)
