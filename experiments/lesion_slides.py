"""Composes slides with a small lesion, or none, from a public set's labelled tiles.

A slide is a mosaic of one source's benign tiles, turned and flipped. Every second one gets a square
of that source's tumour. Folds keep sources whole. Tiles recur within a source, so these slides are
easier than real ones.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import tifffile
from PIL import Image

from oscc_tl.images.reading import read_image, resize

CELL, LESION_CELLS, MICRONS, FOLDS = 150, 2, 0.5, 5
LESION_PX = LESION_CELLS * CELL
# Complex stroma holds tumour cells, and fat and glass are not tissue to the tiler.
KATHER_BENIGN = ("02_STROMA", "04_LYMPHO", "05_DEBRIS", "06_MUCOSA")


@dataclass(frozen=True)
class Source:
    """The tiles of one real slide, or of a few patients of one hospital."""

    benign: list[Path]
    tumour: list[Path]


def kather_sources(folder: Path) -> list[Source]:
    def tiles(slide: int, *classes: str) -> list[Path]:
        return sorted(path for name in classes for path in folder.glob(f"{name}/*HE-{slide:02}*"))

    return [Source(tiles(n, *KATHER_BENIGN), tiles(n, "01_TUMOR")) for n in range(1, 11)]


def orca_sources(folder: Path) -> list[Source]:
    """One patient has too few benign tiles for a slide, so ten sets of patients are mixed."""
    table = pd.read_csv(folder / "manifest.csv").sort_values(["site", "group", "path"])
    benign_before = (table["label"] == "other").cumsum().groupby(table["group"]).transform("min")
    tenth = np.minimum(10 * benign_before // benign_before.max(), 9)
    return [
        Source(*([folder / p for p in own["path"][own["label"] == k]] for k in ("other", "tumour")))
        for _, own in table.groupby(tenth)
    ]


def sources_in(folder: Path) -> list[Source]:
    return kather_sources(folder) if (folder / "01_TUMOR").is_dir() else orca_sources(folder)


@cache
def _cell(path: Path) -> np.ndarray:
    return resize(read_image(path), CELL)


def mosaic(tiles: list[Path], cells: int, random: np.random.Generator) -> np.ndarray:
    pixels = np.empty((cells, CELL, cells, CELL, 3), np.uint8)
    for row, column in np.ndindex(cells, cells):
        turned = np.rot90(_cell(tiles[random.integers(len(tiles))]), int(random.integers(4)))
        pixels[row, :, column] = turned[::-1] if random.integers(2) else turned
    return pixels.reshape(cells * CELL, cells * CELL, 3)


def write_slide(path: Path, pixels: np.ndarray, microns: float = MICRONS) -> None:
    """As a scanner does: tiles of JPEG, and a level at every fourth of the size."""
    picture = Image.fromarray(pixels)
    with tifffile.TiffWriter(path) as file:
        for step in (1, 4, 16):
            file.write(
                np.asarray(picture.reduce(step)),
                tile=(256, 256),
                compression="jpeg",
                subfiletype=int(step > 1),
                resolution=(1e4 / microns / step,) * 2,
                resolutionunit="centimeter",
            )


def compose(tiles: Path, out: Path, seed: int, slides: int = 80, cells: int = 12) -> pd.DataFrame:
    """Writes the slides and their manifest. `lesion_x` and `lesion_y` are the lesion's corner."""
    random, sources, rows = np.random.default_rng(seed), sources_in(tiles), []
    out.mkdir(parents=True, exist_ok=True)
    for number in range(slides):
        index = number // 2 % len(sources)
        source, name = sources[index], f"slide{number:03}"
        pixels, row = mosaic(source.benign, cells, random), {"label": "Benign"}
        if number % 2 and source.tumour:
            x, y = random.integers(cells * CELL - LESION_PX + 1, size=2)
            pixels[y:, x:][:LESION_PX, :LESION_PX] = mosaic(source.tumour, LESION_CELLS, random)
            row = {"label": "Cancer", "lesion_x": x, "lesion_y": y}
        write_slide(out / f"{name}.tif", pixels)
        place = {"path": f"{name}.tif", "group": name, "kept_together": index}
        rows.append(place | {"fold": index % FOLDS} | row)
    table = pd.DataFrame(rows)
    table.to_csv(out / "manifest.csv", index=False)
    return table
