"""One model on a grouped split, on a random one, and with copies made before the split."""

import argparse
import io
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import runner
from PIL import Image

import oscc_tl

COPIES = 3


def _with_copies(folder: Path, number: int, path: str) -> list[str]:
    """Copies as popular uploads make them. Warping hides them from train's quick guard."""
    image, random = np.asarray(Image.open(path).convert("RGB")), np.random.default_rng(number)
    size = np.array(image.shape[1::-1])
    copies = [folder / f"{number}_{copy}.png" for copy in range(COPIES)]
    for copy in copies:
        warp = cv2.getRotationMatrix2D(size / 2, random.uniform(-40, 40), random.uniform(0.8, 1.2))
        warp[:, 2] += random.uniform(-0.2, 0.2, 2) * size
        warped = cv2.warpAffine(image, warp, size.tolist(), borderMode=cv2.BORDER_REFLECT)
        Image.fromarray(warped).save(copy, compress_level=1)
    return [path, *map(str, copies)]


def _manifest_with_copies(options: argparse.Namespace) -> Path:
    folder = options.out.resolve() / "copies"
    manifest = folder / "manifest.csv"
    if not manifest.exists():
        given = {name: getattr(options, name) for name in ("data", "root", "config", "backend")}
        # Only the list of usable images is wanted, so the plan is hidden and needs no weights.
        with redirect_stdout(io.StringIO()):
            oscc_tl.train(out=folder / "listing", dry_run=True, model="baseline", **given)
        table = pd.read_csv(folder / "listing" / "split.csv", dtype=str, keep_default_na=False)
        with ThreadPoolExecutor() as pool:
            paths = list(pool.map(_with_copies, [folder] * len(table), table.index, table.path))
        table.assign(path=paths)[["path", "label"]].explode("path").to_csv(manifest, index=False)
    return manifest


def study() -> None:
    flags = runner.parser(__doc__)
    flags.add_argument("--model", help="as for train")
    options = flags.parse_args()
    splits: dict[str, dict[str, object]] = {
        "grouped": {},
        "random": {"ignore_groups": True},
        "copies before the split": {"ignore_groups": True, "data": _manifest_with_copies(options)},
    }
    variants = [
        ({"split": n}, settings | {"model": options.model}) for n, settings in splits.items()
    ]
    results = runner.run_all(options, variants)
    panels = {"accuracy": "Test accuracy", "balanced_accuracy": "Test balanced accuracy"}
    runner.summarise(options.out, results, ["split"], list(panels))
    runner.plot(options.out / "leakage.png", results, "split", panels)


if __name__ == "__main__":
    runner.main(study)
