"""Cutting one photograph or slide into labelled tiles."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import cv2
from PIL import Image

from oscc_tl.errors import UserError
from oscc_tl.images.regions import Regions, read_annotations, read_mask
from oscc_tl.images.slides import Scene, open_scene
from oscc_tl.images.tissue import sharpness, tissue_fraction
from oscc_tl.parallel import map_in_threads

MAX_TILE_SIDE = 4096
MAX_POSITIONS = 5_000_000
_OVERVIEW_SIDE = 1024
_OUTLINE_COLOURS = ((0, 158, 115), (230, 159, 0), (0, 114, 178), (213, 94, 0), (0, 0, 0))


@dataclass(frozen=True)
class Rules:
    size: int
    stride: int
    microns_per_pixel: float | None
    source_microns_per_pixel: float | None
    min_tissue: float
    min_sharpness: float
    min_inside: float

    def __post_init__(self) -> None:
        if not 16 <= self.size <= MAX_TILE_SIDE or self.stride < 1:
            raise UserError(f"--size must be 16 to {MAX_TILE_SIDE}, and --stride at least 1.")
        for scale in (self.microns_per_pixel, self.source_microns_per_pixel):
            if scale is not None and not 0.01 <= scale <= 100:
                raise UserError(f"{scale} is not a scale. Give 0.01 to 100 microns per pixel.")
        if not (0 <= self.min_tissue <= 1 and 0 <= self.min_sharpness <= 1):
            raise UserError("--min-tissue and --min-sharpness are fractions, from 0 to 1.")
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


def grid(size: tuple[int, int], tile: int, stride: int) -> list[tuple[int, int]]:
    """The top left corners (x, y), row by row, of the tiles that fit wholly in (width, height)."""
    width, height = size
    columns = range(0, width - tile + 1, stride)
    return [(x, y) for y in range(0, height - tile + 1, stride) for x in columns]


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

        def tile_at(corner: tuple[int, int]) -> dict | str:
            x, y = corner
            if mask and mask.shares(x, y, side)[""] < rules.min_inside:
                return "outside the regions"
            labels = _labels(marked, x, y, side, source, rules) if marked else {source.label}
            if len(labels) != 1:
                return "in two classes" if labels else "outside the regions"
            pixels = scene.read(x, y, side, side, rules.size)
            if (tissue := tissue_fraction(pixels)) < rules.min_tissue:
                return "glass"
            # Glass that was asked for has no detail to judge.
            if tissue > 0.1 and sharpness(pixels) < rules.min_sharpness:
                return "blurred"
            label = labels.pop()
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
            }

        corners = grid(scene.size, side, stride)
        results = list(map_in_threads(tile_at, corners, f"Cutting {source.path.name}"))
        tiles = [result for result in results if isinstance(result, dict)]
        _draw_overview(scene, tiles, folder / f"{source.key}.jpg")
    dropped = Counter(result for result in results if isinstance(result, str))
    return tiles, dropped if corners else Counter(["from an image smaller than a tile"])


def _source_pixels(scene: Scene, source: Source, rules: Rules) -> tuple[int, int]:
    """A tile's side and the stride, at the source's full resolution."""
    zoom = 1.0
    if rules.microns_per_pixel:
        if scene.microns_per_pixel is None:
            raise UserError(
                f"{source.path} does not state its scale. Give --source-microns-per-pixel."
            )
        zoom = rules.microns_per_pixel / scene.microns_per_pixel
    side, stride = max(1, round(rules.size * zoom)), max(1, round(rules.stride * zoom))
    if (scene.size[0] // stride) * (scene.size[1] // stride) > MAX_POSITIONS:
        raise UserError(f"{source.path} would give over {MAX_POSITIONS:,} tiles. Raise --stride.")
    return side, stride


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
