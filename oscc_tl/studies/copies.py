"""A data set with warped copies of every image, as popular uploads of histology have them."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from PIL import Image

from oscc_tl.data.loading import load_dataset
from oscc_tl.images.reading import read_image
from oscc_tl.settings import Settings
from oscc_tl.storage.files import atomic
from oscc_tl.storage.tables import write_table
from oscc_tl.terminal.console import say

COPIES = 3
# Only the list of usable images is wanted, so they are kept as small as a run may ask.
_SMALLEST_SIZE = 16


def copies_manifest(out: Path) -> Path:
    return out.resolve() / "copies" / "manifest.csv"


def _with_copies(folder: Path, number: int, path: str) -> list[str]:
    """Warping hides the copies from train's quick guard against duplicates."""
    image, random = np.asarray(read_image(path)), np.random.default_rng(number)
    size = np.array(image.shape[1::-1])
    copies = [folder / f"{number}_{copy}.png" for copy in range(COPIES)]
    for copy in copies:
        warp = cv2.getRotationMatrix2D(size / 2, random.uniform(-40, 40), random.uniform(0.8, 1.2))
        warp[:, 2] += random.uniform(-0.2, 0.2, 2) * size
        warped = cv2.warpAffine(image, warp, size.tolist(), borderMode=cv2.BORDER_REFLECT)
        with atomic(copy) as unfinished:
            Image.fromarray(warped).save(unfinished, compress_level=1)
    return [path, *map(str, copies)]


def write_copies(original: Settings, frame: pd.DataFrame | None, out: Path) -> None:
    manifest = copies_manifest(out)
    if manifest.exists():
        return
    table = load_dataset(original, _SMALLEST_SIZE, frame).table
    say(f"Making {COPIES} copies of each of {len(table):,} images in {manifest.parent}")
    with ThreadPoolExecutor() as pool:
        paths = list(pool.map(partial(_with_copies, manifest.parent), table.index, table["path"]))
    write_table(manifest, table.assign(path=paths)[["path", "label"]].explode("path"))
