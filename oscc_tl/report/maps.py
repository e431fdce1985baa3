"""A large image's tile scores as a heatmap, and as GeoJSON for QuPath."""

import json
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from PIL import Image, ImageDraw

from oscc_tl.files import atomic
from oscc_tl.report.style import COLOURS, figure_names
from oscc_tl.runs.record import RunRecord

OPACITY = 0.6


def _class_colours(count: int) -> np.ndarray:
    return to_rgba_array([COLOURS[number % len(COLOURS)] for number in range(count)])


def write_heatmap(
    path: Path,
    record: RunRecord,
    thumbnail: np.ndarray,
    boxes: np.ndarray,
    scores: np.ndarray,
    unfamiliar: int,
) -> None:
    """`boxes` are in the thumbnail's pixels. Two classes show a probability, more the call."""
    names, positive = figure_names(record.classes), record.positive_class
    if positive:
        colours = colormaps["viridis"](scores[:, record.classes.index(positive)])
    else:
        colours = _class_colours(len(names))[scores.argmax(axis=1)]
    colours[:, 3] = OPACITY
    layer = Image.new("RGBA", thumbnail.shape[1::-1])
    pen = ImageDraw.Draw(layer)
    # Backwards, so that a tile that stepped back from the edge covers only the strip it adds.
    for (x, y, width, height), colour in zip(
        boxes[::-1], (255 * colours[::-1]).astype(int), strict=True
    ):
        pen.rectangle((x, y, x + width, y + height), tuple(colour))

    panel_height = np.clip(5 * thumbnail.shape[0] / thumbnail.shape[1], 2.5, 10)
    figure = Figure((11.5, panel_height + 0.4), layout="constrained")
    plain, mapped = figure.subplots(1, 2)
    plain.imshow(thumbnail)
    mapped.imshow(Image.fromarray(thumbnail).convert("L").convert("RGB"))
    mapped.imshow(layer)
    for axes in (plain, mapped):
        axes.set_axis_off()
    mapped.set_title(
        f"Tiles unlike the training data: {unfamiliar:,} of {len(boxes):,}",
        fontsize=10,
        color="firebrick" if unfamiliar > len(boxes) / 2 else "black",
    )
    if positive:
        bar = figure.colorbar(ScalarMappable(cmap="viridis"), ax=mapped, alpha=OPACITY, shrink=0.8)
        bar.set_label(f"Probability of {names[record.classes.index(positive)]}", parse_math=False)
    else:
        keys = [Patch(color=colour, alpha=OPACITY) for colour in _class_colours(len(names))]
        legend = figure.legend(keys, names, loc="outside right center", frameon=False)
        for text in legend.get_texts():
            text.set_parse_math(False)
    with atomic(path) as partial:
        figure.savefig(partial, dpi=150)


def write_geojson(path: Path, classes: list[str], boxes: np.ndarray, scores: np.ndarray) -> None:
    """`boxes` are in full-resolution pixels. Tiles are written one by one, to keep memory flat."""
    colours = (255 * _class_colours(len(classes))[:, :3]).round().astype(int).tolist()
    with atomic(path) as partial, partial.open("w", encoding="utf-8") as file:
        file.write('{"type": "FeatureCollection", "features": [')
        for number, (box, row) in enumerate(zip(boxes, scores, strict=True)):
            x, y, width, height = box.tolist()
            ring = [[x, y], [x + width, y], [x + width, y + height], [x, y + height], [x, y]]
            properties = {
                "objectType": "tile",
                "classification": {"name": classes[row.argmax()], "color": colours[row.argmax()]},
                "measurements": {f"p_{n}": float(p) for n, p in zip(classes, row, strict=True)},
            }
            geometry = {"type": "Polygon", "coordinates": [ring]}
            file.write(",\n" if number else "\n")
            json.dump({"type": "Feature", "geometry": geometry, "properties": properties}, file)
        file.write("\n]}\n")
