"""A large image's tile scores or attention: as a map, as GeoJSON for QuPath, and as a gallery.

Boxes are rows of left, top, width and height, in full-resolution pixels.
"""

import json
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_rgba_array
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar
from PIL import Image, ImageDraw

from oscc_tl.report.style import COLOURS, COLUMN, figure_names, figure_style
from oscc_tl.report.wording.base import wording_of
from oscc_tl.storage.files import atomic
from oscc_tl.tasks.predictions import Predictions

OPACITY = 0.6
GALLERY_TILES = 12
_GALLERY_COLUMNS, _GALLERY_PX = 4, 384
_DPI = 300


@dataclass(frozen=True)
class Overview:
    """A slide or photograph in small, with the width and the scale of its full resolution."""

    thumbnail: np.ndarray
    width: int
    microns_per_pixel: float | None


def scale_bar(width: float, microns_per_pixel: float | None) -> tuple[float, str]:
    """A round length of up to a quarter of `width`: in pixels, and in words."""
    unit = microns_per_pixel or 1
    most = width * unit / 4
    power = 10.0 ** math.floor(math.log10(most))
    length = max(step * power for step in (0.5, 1, 2, 5) if step * power <= most)
    if microns_per_pixel is None:
        return length, f"{length:,g} px"
    return length / unit, f"{length / 1000:g} mm" if length >= 1000 else f"{length:g} µm"


def _show(axes: Axes, picture: Any, width: float, microns_per_pixel: float | None) -> None:
    """Draw a picture that is `width` full-resolution pixels wide, with its scale bar."""
    shown_width = axes.imshow(picture).get_size()[1]
    length, words = scale_bar(width, microns_per_pixel)
    # Under the picture, where it hides no tissue.
    place = {"loc": "upper left", "bbox_to_anchor": (0, 0), "bbox_transform": axes.transAxes}
    bar = AnchoredSizeBar(axes.transData, length * shown_width / width, words, pad=0.3, **place)
    bar.size_bar.get_children()[0].set(linewidth=2, capstyle="butt", joinstyle="bevel")
    bar.patch.set_visible(False)
    axes.add_artist(bar)
    axes.set_axis_off()


def _map(overview: Overview, boxes: np.ndarray, colours: np.ndarray) -> tuple[Figure, Axes]:
    """The image beside a grey copy under coloured tiles. Returns the copy's axes."""
    height, width = overview.thumbnail.shape[:2]
    layer = Image.new("RGBA", (width, height))
    pen, places = ImageDraw.Draw(layer), boxes * (width / overview.width)
    # Backwards, so that a tile that stepped back from the edge covers only the strip it adds.
    for (x, y, across, down), colour in zip(places[::-1], colours[::-1], strict=True):
        fill = (*(255 * colour[:3]).astype(int), round(255 * OPACITY))
        pen.rectangle((x, y, x + across, y + down), fill)
    grey = Image.fromarray(overview.thumbnail).convert("L").convert("RGBA")
    figure = Figure((2 * COLUMN, np.clip(3 * height / width, 1.7, 6.5) + 0.55))
    pictures = overview.thumbnail, Image.alpha_composite(grey, layer)
    for axes, picture in zip(figure.subplots(1, 2), pictures, strict=True):
        _show(axes, picture, overview.width, overview.microns_per_pixel)
    return figure, axes


def _save(path: Path, figure: Figure) -> None:
    with atomic(path) as partial:
        figure.savefig(partial, format="png", dpi=_DPI, pil_kwargs={"compress_level": 2})


def _class_colours(count: int) -> np.ndarray:
    return to_rgba_array([COLOURS[number % len(COLOURS)] for number in range(count)])


def write_heatmap(
    path: Path,
    overview: Overview,
    boxes: np.ndarray,
    tiles: Predictions,
    unfamiliar: int,
) -> None:
    task = tiles.task
    names = figure_names(task.answer_names)
    with figure_style():
        if mapped := wording_of(task).mapped:
            number, title = mapped
            values = tiles.answers[:, number]
            ends = (0, 1) if task.call_names else (values.min(), values.max())
            key = ScalarMappable(Normalize(*ends), "viridis")
            figure, axes = _map(overview, boxes, key.to_rgba(values))
            label = title.format(names[number])
            figure.colorbar(key, ax=axes, alpha=OPACITY, shrink=0.8, label=label)
        else:
            colours = _class_colours(len(names))
            figure, axes = _map(overview, boxes, colours[tiles.calls])
            keys = [Patch(color=colour, alpha=OPACITY) for colour in colours]
            figure.legend(keys, names, loc="outside right center")
        axes.set_title(
            f"Tiles unlike the training data: {unfamiliar:,} of {len(boxes):,}",
            fontsize=7.5,
            color="firebrick" if unfamiliar > len(boxes) / 2 else "black",
        )
        _save(path, figure)


def write_attention_map(
    path: Path, overview: Overview, boxes: np.ndarray, attention: np.ndarray, title: str = ""
) -> None:
    """`attention` sums to one over the tiles."""
    relative = attention * len(attention)
    # Never under twice an even share, or a flat map would look like one lesion.
    key = ScalarMappable(Normalize(0, max(2, relative.max())), "viridis")
    with figure_style():
        figure, axes = _map(overview, boxes, key.to_rgba(relative))
        label = "Attention, times an even share"
        figure.colorbar(key, ax=axes, alpha=OPACITY, shrink=0.8, label=label)
        axes.set_title(title, fontsize=7.5)
        _save(path, figure)


def write_attention_gallery(
    path: Path,
    read: Callable[[int, int, int, int, int], np.ndarray],
    boxes: np.ndarray,
    attention: np.ndarray,
    microns_per_pixel: float | None,
) -> None:
    """The tiles that weighed most. `read` takes a box and an output side, as a scene's does."""
    heaviest = np.argsort(-attention, kind="stable")[:GALLERY_TILES]
    rows = math.ceil(len(heaviest) / _GALLERY_COLUMNS)
    with figure_style():
        figure = Figure((2 * COLUMN, 2.3 * rows))
        for rank, tile in enumerate(heaviest, 1):
            x, y, width, height = map(int, boxes[tile])
            axes = figure.add_subplot(rows, _GALLERY_COLUMNS, rank)
            _show(axes, read(x, y, width, height, _GALLERY_PX), width, microns_per_pixel)
            axes.set_aspect(height / width)
            share = f"{100 * attention[tile]:.3g}%"
            axes.set_title(f"{rank}. {share} of the attention\nx {x}, y {y}", fontsize=7)
        _save(path, figure)


def _write_tiles(path: Path, boxes: np.ndarray, properties: Iterable[dict[str, Any]]) -> None:
    """Tiles are written one by one, to keep memory flat."""
    with atomic(path) as partial, partial.open("w", encoding="utf-8") as file:
        file.write('{"type": "FeatureCollection", "features": [')
        for number, (box, own) in enumerate(zip(boxes, properties, strict=True)):
            x, y, width, height = box.tolist()
            ring = [[x, y], [x + width, y], [x + width, y + height], [x, y + height], [x, y]]
            feature = {
                "type": "Feature",
                "geometry": {"type": "Polygon", "coordinates": [ring]},
                "properties": {"objectType": "tile"} | own,
            }
            file.write((",\n" if number else "\n") + json.dumps(feature))
        file.write("\n]}\n")


def write_geojson(path: Path, boxes: np.ndarray, tiles: Predictions) -> None:
    names, table = tiles.task.call_names, tiles.table().select_dtypes("number")
    table = table.drop(columns=["confidence", "threshold"], errors="ignore").dropna(axis=1)
    colours = (255 * _class_colours(len(names))[:, :3]).round().astype(int).tolist()
    properties = (
        ({"classification": {"name": names[call], "color": colours[call]}} if names else {})
        | {"measurements": dict(zip(table, row.tolist(), strict=True))}
        for row, call in zip(table.to_numpy(), tiles.calls, strict=True)
    )
    _write_tiles(path, boxes, properties)


def write_attention_geojson(path: Path, boxes: np.ndarray, attention: np.ndarray) -> None:
    """A tile that has more than an even share of the attention is classed as high."""
    levels = [
        {"name": name, "color": [*map(int, colormaps["viridis"](end, bytes=True)[:3])]}
        for name, end in (("Low attention", 0.0), ("High attention", 1.0))
    ]
    properties = (
        {
            # The margin is for rounding: tiles of equal weight are all low.
            "classification": levels[weight * len(boxes) > 1.001],
            "measurements": {"attention": weight, "relative_attention": weight * len(boxes)},
        }
        for weight in map(float, attention)
    )
    _write_tiles(path, boxes, properties)
