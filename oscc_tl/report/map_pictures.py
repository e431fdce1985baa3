"""A map as pictures: over its slide, and as a gallery of its most suspicious regions."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw

from oscc_tl.images.scenes import Scene
from oscc_tl.report.canvas import LINE, MARGIN, Canvas, font, wrapped
from oscc_tl.report.geojson import class_colour
from oscc_tl.report.style import figure_names
from oscc_tl.runs.tile_maps import MARKED_FROM, TileMap

OPACITY = 0.65
PANEL_PX, GALLERY_PX, GALLERY_COLUMNS = 900, 300, 3
_LEAST_WIDTH, _KEY_PX = 640, 200
# A gallery shows so many tiles' widths, so that a tile is seen in its surroundings.
_SURROUNDINGS = 1.5


@dataclass(frozen=True)
class Legend:
    title: Sequence[str]
    # What a high score means or, for a map of classes, their names.
    score: str
    classes: Sequence[str] = ()


def score_colours(scores: np.ndarray) -> np.ndarray:
    """RGBA: clear at 0, yellow where marks begin, and red at 1."""
    green = np.interp(scores, (MARKED_FROM, 1), (215, 30))
    opacity = 255 * OPACITY * np.minimum(scores / MARKED_FROM, 1) ** 2
    return np.column_stack(np.broadcast_arrays(255, green, 0, opacity)).round().astype(int)


def pale_grey(picture: Image.Image) -> Image.Image:
    """To lie under a map, so that no stain can pass for one of its colours."""
    return picture.convert("L").point(lambda level: 80 + level * 175 // 255)


def painted(
    picture: Image.Image, size: Sequence[int], boxes: np.ndarray, colours: np.ndarray
) -> Image.Image:
    """`size` is that of its full resolution."""
    layer = Image.new("RGBA", picture.size)
    pen, places = ImageDraw.Draw(layer), boxes * np.tile(np.divide(picture.size, size), 2)
    # Backwards, so that a tile that stepped back from the edge covers only the strip it adds.
    for (x, y, across, down), colour in zip(places[::-1], colours[::-1].tolist(), strict=True):
        pen.rectangle((x, y, x + across, y + down), tuple(colour))
    return Image.alpha_composite(pale_grey(picture).convert("RGBA"), layer).convert("RGB")


def _outline(picture: Image.Image, size: Sequence[int], regions: pd.DataFrame) -> None:
    """A small lesion is a few pixels of a whole slide, and would be overlooked."""
    pen, (across, down) = ImageDraw.Draw(picture), np.divide(picture.size, size)
    for region in regions[regions["marked"]].itertuples():
        left, top = region.x * across - 3, region.y * down - 3
        box = left, top, left + region.width * across + 6, top + region.height * down + 6
        pen.rectangle(box, outline="black", width=2)
        corner = min(max(left, 2), picture.width - 14), max(top - 21, 2)
        pen.text(corner, str(region.rank), "black", font(), stroke_width=2, stroke_fill="white")


def over_picture(picture: Image.Image, size: Sequence[int], tiles: TileMap) -> Image.Image:
    assert tiles.boxes is not None
    heat = painted(picture, size, tiles.boxes, score_colours(tiles.scores))
    _outline(heat, size, tiles.regions())
    return heat


def write_side_by_side(
    path: Path, scene: Scene, pictures: Sequence[Image.Image], legend: Legend
) -> None:
    width = max(2 * pictures[0].width + 3 * MARGIN, _LEAST_WIDTH)
    title = [line for text in legend.title for line in wrapped(text, width - 2 * MARGIN)]
    meaning = wrapped(f"Score: {legend.score}. Marked from {MARKED_FROM}.", width - 2 * MARGIN)
    names = figure_names(legend.classes)
    columns = max(1, int(width // (max(map(font().getlength, names), default=0) + 3 * LINE)))
    top = MARGIN + LINE * len(title)
    below = top + pictures[0].height + LINE + MARGIN // 2
    key_lines = -(-len(names) // columns) if names else 1 + len(meaning)
    canvas = Canvas(width, below + LINE * key_lines + MARGIN // 2)
    for number, line in enumerate(title):
        canvas.write(MARGIN, MARGIN // 2 + LINE * number, line)
    for number, picture in enumerate(pictures):
        left = MARGIN + number * (picture.width + MARGIN)
        canvas.show(left, top, picture, scene.size[0], scene.microns_per_pixel)
    for number, name in enumerate(names):
        x, y = MARGIN + number % columns * width // columns, below + number // columns * LINE
        canvas.pen.rectangle((x, y + 1, x + 18, y + 19), class_colour(number))
        canvas.write(x + LINE, y, name)
    if not names:
        _draw_key(canvas, below, meaning)
    canvas.save(path)


def _draw_key(canvas: Canvas, top: int, meaning: Sequence[str]) -> None:
    steps = np.column_stack(np.broadcast_arrays(np.arange(_KEY_PX), 0, 1, 18))
    grey, colours = Image.new("L", (_KEY_PX, 18), 200), score_colours(np.linspace(0, 1, _KEY_PX))
    left = round(canvas.write(MARGIN, top, "0 "))
    canvas.image.paste(painted(grey, grey.size, steps, colours), (left, top + 1))
    canvas.write(left + _KEY_PX, top, " 1")
    for number, line in enumerate(meaning, 1):
        canvas.write(MARGIN, top + LINE * number, line)


def write_heatmap(path: Path, scene: Scene, tiles: TileMap, legend: Legend) -> None:
    """The picture beside a copy under its map."""
    plain = Image.fromarray(scene.thumbnail(PANEL_PX))
    if legend.classes:
        assert tiles.boxes is not None and tiles.calls is not None
        colours = [(*class_colour(n), round(255 * OPACITY)) for n in range(len(legend.classes))]
        heat = painted(plain, scene.size, tiles.boxes, np.array(colours)[tiles.calls])
    else:
        heat = over_picture(plain, scene.size, tiles)
    write_side_by_side(path, scene, [plain, heat], legend)


def write_gallery(path: Path, scene: Scene, tiles: TileMap) -> None:
    """The highest tile of each region."""
    assert tiles.boxes is not None
    regions, (across, down) = tiles.regions(), (GALLERY_PX + MARGIN, GALLERY_PX + 3 * LINE + MARGIN)
    columns, rows = min(len(regions), GALLERY_COLUMNS), -(-len(regions) // GALLERY_COLUMNS)
    canvas = Canvas(MARGIN + across * columns, down * rows + MARGIN // 2)
    for number, region in enumerate(regions.itertuples()):
        x, y, *sides = tiles.boxes[region.top_tile].tolist()
        side = min(round(_SURROUNDINGS * max(sides)), *scene.size)
        corner = np.clip(
            np.add((x, y), np.subtract(sides, side) // 2), 0, np.subtract(scene.size, side)
        )
        picture = Image.fromarray(
            scene.read(int(corner[0]), int(corner[1]), side, side, GALLERY_PX)
        )
        left, top = MARGIN + number % columns * across, MARGIN // 2 + number // columns * down
        mark = "" if region.marked else ", not marked"
        canvas.write(left, top, f"{region.rank}. Score {region.score:.2f}{mark}")
        canvas.write(left, top + LINE - 2, f"x {x:,}, y {y:,}")
        canvas.show(left, top + 2 * LINE, picture, side, scene.microns_per_pixel)
    canvas.save(path)
