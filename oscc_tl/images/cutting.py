"""Cutting one photograph or slide into labelled tiles."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from oscc_tl.errors import UserError
from oscc_tl.images.regions import Regions, read_annotations, read_mask
from oscc_tl.images.slides import Scene, open_scene
from oscc_tl.images.tiling import Box, Tiler, grid
from oscc_tl.images.tissue import TissueRule

MAX_TILE_SIDE = 4096
_OVERVIEW_SIDE = 1024
_OUTLINE_COLOURS = ((0, 158, 115), (230, 159, 0), (0, 114, 178), (213, 94, 0), (0, 0, 0))


@dataclass(frozen=True)
class Rules:
    size: int
    stride: int
    microns_per_pixel: float | None
    source_microns_per_pixel: float | None
    tissue: TissueRule
    min_inside: float

    def __post_init__(self) -> None:
        if not 16 <= self.size <= MAX_TILE_SIDE or self.stride < 1:
            raise UserError(f"--size must be 16 to {MAX_TILE_SIDE}, and --stride at least 1.")
        for scale in (self.microns_per_pixel, self.source_microns_per_pixel):
            if scale is not None and not 0.01 <= scale <= 100:
                raise UserError(f"{scale} is not a scale. Give 0.01 to 100 microns per pixel.")
        if not 0 < self.min_inside <= 1:
            raise UserError("--min-inside is a fraction, above 0 and at most 1.")


@dataclass(frozen=True)
class Source:
    path: Path
    label: str
    # Unique among the sources, and safe in a file name.
    key: str
    annotations: Path | None
    mask: Path | None
    # As the manifest states it.
    microns_per_pixel: float | None


def safe_name(text: str) -> str:
    return re.sub(r"[^\w.-]+", "_", text).strip("._")[:60] or "unnamed"


def cut(source: Source, rules: Rules, folder: Path) -> tuple[list[dict], Counter[str]]:
    """Write the tiles and an overview. Gives a row for each tile, and why others were dropped."""
    stated = rules.source_microns_per_pixel or source.microns_per_pixel
    with open_scene(source.path, stated) as scene:
        side, stride = _source_pixels(scene, source, rules)
        scale = scene.microns_per_pixel
        mask = source.mask and read_mask(source.mask, scene.size)
        marked = source.annotations and read_annotations(source.annotations, scene.size, side)

        tiler = Tiler(scene, rules.tissue, f"Cutting {source.path.name}")
        boxes, label_of = grid(scene.size, side, stride), {}
        for box in boxes:
            x, y, *_ = box
            labels = _labels(marked, x, y, side, source, rules) if marked else {source.label}
            if not labels or (mask and mask.shares(x, y, side)[""] < rules.min_inside):
                tiler.dropped["outside the regions"] += 1
            elif len(labels) > 1:
                tiler.dropped["in two classes"] += 1
            else:
                label_of[box] = labels.pop()

        def save(box: Box, pixels: np.ndarray, tissue: float) -> dict:
            (x, y, *_), label = box, label_of[box]
            name = f"{safe_name(label or 'unlabelled')}/{source.key}/{source.key}_x{x}_y{y}.png"
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(folder / name, compress_level=1)
            return {
                "path": name,
                "label": label,
                "source": str(source.path),
                "x": x,
                "y": y,
                "side": side,
                "tissue": round(tissue, 3),
                "microns_per_pixel": round(scale * side / rules.size, 5) if scale else "",
                "tissue_rule": str(rules.tissue),
            }

        tiles = list(tiler.map(list(label_of), rules.size, save))
        _draw_overview(scene, tiles, folder / f"{source.key}.jpg")
    return tiles, tiler.dropped if boxes else Counter(["from an image smaller than a tile"])


def _source_pixels(scene: Scene, source: Source, rules: Rules) -> tuple[int, int]:
    """A tile's side and the stride, at the source's full resolution."""
    zoom = 1.0
    if rules.microns_per_pixel:
        if scene.microns_per_pixel is None:
            raise UserError(
                f"{source.path} does not state its scale. Give --source-microns-per-pixel."
            )
        zoom = rules.microns_per_pixel / scene.microns_per_pixel
    return max(1, round(rules.size * zoom)), max(1, round(rules.stride * zoom))


def _labels(marked: Regions, x: int, y: int, side: int, source: Source, rules: Rules) -> set[str]:
    inside = {
        name for name, share in marked.shares(x, y, side).items() if share >= rules.min_inside
    }
    if inside != {""}:
        return inside - {""}
    # Beside classified regions, an unclassified one counts only if the source has a label.
    return {source.label} if source.label or len(marked.rasters) == 1 else set()


def _draw_overview(scene: Scene, tiles: list[dict], path: Path) -> None:
    picture = scene.thumbnail(_OVERVIEW_SIDE).copy()
    shrink = picture.shape[1] / scene.size[0]
    labels = sorted({tile["label"] for tile in tiles})
    for tile in tiles:
        left, top, side = (tile[name] * shrink for name in ("x", "y", "side"))
        colour = _OUTLINE_COLOURS[labels.index(tile["label"]) % len(_OUTLINE_COLOURS)]
        corners = (round(left), round(top)), (round(left + side) - 1, round(top + side) - 1)
        cv2.rectangle(picture, *corners, colour)
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(picture).save(path, quality=90, subsampling=0)
