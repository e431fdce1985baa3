"""Checks a run on ORCA's cores: Dice from its polygons, and what it draws where no tumour is."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import shapely
from PIL import Image

import oscc_tl
from oscc_tl.terminal.command_line import run_command

TILES_ACROSS = 4


def dice_of_polygons(run: Path, rows: pd.DataFrame) -> float:
    """Pixel by pixel, with none of the package's own counting."""
    both = each = 0
    for mask, name in zip(rows["outlines"], rows["geojson"], strict=True):
        given = np.asarray(Image.open(mask)) > 0
        features = json.loads((run / "model-outlines" / name).read_text())["features"]
        own = [f for f in features if f["properties"]["classification"]["name"] == "Tumour"]
        tumour = shapely.MultiPolygon([shapely.geometry.shape(f["geometry"]) for f in own])
        ys, xs = np.indices(given.shape) + 0.5
        drawn = shapely.contains_xy(tumour, xs, ys)
        both, each = both + (given & drawn).sum(), each + given.sum() + drawn.sum()
    return 2 * both / each


def composed(paths: Sequence[Path]) -> list[np.ndarray]:
    """Square pictures of the tiles in their order. Those that fill none are left over."""
    tiles = np.array([np.asarray(Image.open(path)) for path in paths])
    tiles = tiles[: len(tiles) // TILES_ACROSS**2 * TILES_ACROSS**2]
    grids = tiles.reshape(-1, TILES_ACROSS, TILES_ACROSS, *tiles.shape[1:])
    return [np.vstack([np.hstack(row) for row in grid]) for grid in grids]


def outlines(
    run: Annotated[str | Path, "a run on cores.csv, with --split-by site"],
    *,
    tiles: Annotated[str | Path, "the manifest of ORCA's tiles"],
    out: Annotated[str | Path, "a folder for the outlines of the composed pictures"],
) -> None:
    """Each hospital's tiles of other tissue are outlined by the fold that held it out."""
    run, tiles, out = Path(run), Path(tiles), Path(out)
    rows = pd.read_csv(run / "predictions.csv")
    print(f"Dice of the polygons: {dice_of_polygons(run, rows):.4f}")
    others, shares = pd.read_csv(tiles).query("label == 'other'").sort_values("path"), []
    for site, fold in rows.groupby("site")["fold"].first().items():
        if pictures := composed([tiles.parent / p for p in others["path"][others["site"] == site]]):
            table = out / f"{site}.csv"
            found = oscc_tl.predict(run / f"fold-{fold}", pictures, out=table, overwrite=True)
            shares += found["share_Tumour"].tolist()
    print(f"Drawn as tumour on {len(shares)} pictures of other tissue: {np.mean(shares):.1%}")


if __name__ == "__main__":
    run_command(outlines, None)
