"""Does attention find a small lesion? Slides composed of Kather tiles, with 5% tumour or none.

A composed slide takes all its tiles from one real slide, and the folds keep real slides whole.
"""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.metrics import roc_auc_score

import oscc_tl
from oscc_tl.terminal.command_line import run_command
from oscc_tl.terminal.console import say

ROWS, COLUMNS, TUMOUR_TILES, TILE, MICRONS = 6, 10, 3, 150, 0.495
# Complex stroma holds tumour cells, and fat and glass are not tissue to the tiler.
BENIGN = ("02_STROMA", "04_LYMPHO", "05_DEBRIS", "06_MUCOSA")
# Validation holds one or two real slides, which can show neither a gain nor the best epoch.
ARMS: dict[str, dict[str, Any]] = {
    "mean": {"aggregate": "mean"},
    "attention-last": {"best_by": "last"},
}


def compose(kather: Path, out: Path, slides: int, seed: int) -> pd.DataFrame:
    """Writes the slides. The column `tumour` lists the cells that hold it."""
    random, rows = np.random.default_rng(seed), []
    out.mkdir(parents=True, exist_ok=True)
    for number in range(slides):
        source, positive = f"HE-{number // 2 % 10 + 1:02}", number % 2
        tumour = sorted(kather.rglob(f"01_TUMOR/*{source}*"))
        benign = sorted(path for name in BENIGN for path in kather.rglob(f"{name}/*{source}*"))
        if not tumour:
            continue
        tiles = [benign[index] for index in random.integers(len(benign), size=ROWS * COLUMNS)]
        cells = random.permutation(len(tiles))[: TUMOUR_TILES * positive]
        for cell in cells:
            tiles[cell] = tumour[random.integers(len(tumour))]
        slide = Image.new("RGB", (COLUMNS * TILE, ROWS * TILE))
        for cell, path in enumerate(tiles):
            slide.paste(Image.open(path), (cell % COLUMNS * TILE, cell // COLUMNS * TILE))
        slide.save(path := out / f"slide{number}.jpg", quality=95)
        rows.append((str(path), ("benign", "tumour")[positive], source, " ".join(map(str, cells))))
    return pd.DataFrame(rows, columns=["path", "label", "group", "tumour"])


def judge_maps(slides: pd.DataFrame, run: Path, out: Path) -> None:
    """Each positive bag is weighed by the fold that never saw its source. One a fold is drawn."""
    fold_of = pd.read_csv(run / "split.csv").groupby("group")["fold"].first()
    positive, on_top, ranked = slides[slides["label"] == "tumour"], [], []
    for fold, held in positive.groupby(positive["group"].map(fold_of)):
        oscc_tl.predict(
            run / f"fold-{fold}",
            [*held["bag"], held["path"].iloc[0]],
            out=out / f"fold-{fold}.csv",
            microns_per_pixel=MICRONS,
            explain=True,
            overwrite=True,
        )
        for bag, cells in zip(held["bag"], held["tumour"], strict=True):
            tiles = pd.read_csv(out / f"fold-{fold}_files" / f"{Path(bag).name}.attention.csv")
            cell = tiles["y"] // TILE * COLUMNS + tiles["x"] // TILE
            is_tumour = cell.isin([*map(int, cells.split())])
            on_top.append(is_tumour[tiles["attention"].idxmax()])
            ranked.append(roc_auc_score(is_tumour, tiles["attention"]))
    say(f"The heaviest tile is tumour in {sum(on_top)} of {len(on_top)} positive slides.")
    say(f"The weights' mean AUROC for tumour tiles is {np.mean(ranked):.3f}.")


def judge_within_sources(run: Path) -> None:
    """Stain shifts all the scores of one real slide together, which blurs the pooled AUROC."""
    scored = pd.read_csv(run / "predictions.csv").groupby("group")
    each = [roc_auc_score(rows["label"] == "tumour", rows["p_tumour"]) for _, rows in scored]
    say(f"{run.name}: mean AUROC within a real slide {np.mean(each):.3f}, of {np.round(each, 2)}")


def composed_slides(
    kather: Annotated[str, "the folder of Kather's class folders"],
    *,
    out: Annotated[str, "a folder for slides, bags, runs and maps"],
    slides: Annotated[int, "how many to compose"] = 160,
    seed: Annotated[int, "for the choice of tiles"] = 0,
    model: Annotated[str, "the encoder"] = "resnet18",
    image_size: Annotated[int, "its input in pixels"] = 112,
) -> None:
    """Train attention and the mean on composed slides, compare them, and check the maps."""
    top = Path(out)
    table = compose(Path(kather), top / "slides", slides, seed)
    bags = oscc_tl.embed(
        table.drop(columns="tumour"),
        model=model,
        out=top / "bags",
        size=TILE,
        image_size=image_size,
        source_microns_per_pixel=MICRONS,
        min_tissue=0,
        min_sharpness=0,
    )
    for name, flags in ARMS.items():
        oscc_tl.train(data=bags, out=top / name, folds=5, resume=True, **flags)
    oscc_tl.compare([top / name for name in ARMS], out=top / "comparison", overwrite=True)
    for name in ARMS:
        judge_within_sources(top / name)
    listed = pd.read_csv(bags)
    bag_of = {Path(row.source).name: bags.parent / row.path for row in listed.itertuples()}
    table["bag"] = [bag_of[Path(path).name] for path in table["path"]]
    judge_maps(table, top / "attention-last", top / "maps")


if __name__ == "__main__":
    run_command(composed_slides, None)
