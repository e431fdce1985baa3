"""Does a model of labelled tiles call a picture with 3 tiles of tumour in 81?

It learns from half of the sources. The pictures are composed of the other half's tiles.
"""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
from lesion_slides import CELL, Source, mosaic, sources_in
from PIL import Image

import oscc_tl
from oscc_tl.terminal.command_line import run_command
from oscc_tl.terminal.console import say

CELLS, TUMOUR_CELLS, PICTURES = 9, 3, 60


def labelled_tiles(sources: list[Source]) -> pd.DataFrame:
    rows = [
        (str(path), label, f"source{number}")
        for number, source in enumerate(sources)
        for label, paths in (("Benign", source.benign), ("Cancer", source.tumour))
        for path in paths
    ]
    return pd.DataFrame(rows, columns=["path", "label", "group"])


def pictures(sources: list[Source], out: Path, seed: int) -> pd.DataFrame:
    random, rows = np.random.default_rng(seed), []
    out.mkdir(parents=True, exist_ok=True)
    for number in range(PICTURES):
        source, ill = sources[number // 2 % len(sources)], number % 2
        pixels = mosaic(source.benign, CELLS, random)
        for cell in random.permutation(CELLS**2)[: TUMOUR_CELLS * ill]:
            y, x = (CELL * place for place in divmod(cell, CELLS))
            pixels[y : y + CELL, x : x + CELL] = mosaic(source.tumour, 1, random)
        Image.fromarray(pixels).save(path := out / f"picture{number}.png", compress_level=1)
        rows.append((str(path), ("Benign", "Cancer")[ill], f"patient{number}"))
    return pd.DataFrame(rows, columns=["path", "label", "group"])


def _line(name: str, scores: dict[str, Any]) -> str:
    found = round(scores["recall"] * PICTURES / 2)
    rest = f"specificity {scores['specificity']:.0%}, AUROC {scores['auroc']:.3f}"
    return f"{name}: {found} of {PICTURES // 2} cancers, {rest}"


def tile_model_lesions(
    tiles: Annotated[str, "the folder of Kather's classes, or of ORCA's manifest"],
    *,
    out: Annotated[str, "a folder for pictures and runs"],
    seed: Annotated[int, "for the choice of tiles"] = 1,
    image_size: Annotated[int, "the network's input"] = 224,
) -> None:
    """Train on tiles, evaluate on the pictures under each pooling, and adapt to them."""
    top, sources, lines = Path(out), sources_in(Path(tiles)), []
    quiet: dict[str, Any] = {"report": False, "overwrite": True}
    oscc_tl.train(
        data=labelled_tiles(sources[::2]), out=top / "run", image_size=image_size, **quiet
    )
    data = pictures(sources[1::2], top / "pictures", seed)
    new: dict[str, Any] = {"data": data, "tile_size": CELL, **quiet}
    for aggregate in ("worst", "top", "mean"):
        metrics = oscc_tl.evaluate(top / "run", out=top / aggregate, aggregate=aggregate, **new)
        lines.append(_line(aggregate, metrics["test"]))
    adapted = oscc_tl.adapt(top / "run", out=top / "adapted", **new)
    say("\n".join([*lines, _line("adapted", adapted["test"])]))


if __name__ == "__main__":
    run_command(tile_model_lesions, None)
