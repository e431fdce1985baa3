"""What does another stain cost? Each fold scores restained copies of images that it held out."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
from PIL import Image

import oscc_tl
from oscc_tl.images.shifts import Restaining
from oscc_tl.planning.defaults import USUAL_STAIN_JITTER
from oscc_tl.terminal.command_line import run_command

DRAWS = 2000


def scored(run: Path, images: int, out: Path) -> pd.DataFrame:
    """A sample in which the classes take turns, with the column `restained` beside `predicted`."""
    rows = pd.read_csv(run / "predictions.csv", dtype=str).sort_values("digest")
    rows = rows.iloc[np.argsort(rows.groupby("label").cumcount(), kind="stable")[:images]]
    rows = rows.assign(copy=[str(out / "images" / f"{digest}.png") for digest in rows["digest"]])
    (out / "images").mkdir(parents=True, exist_ok=True)
    for path, copy in zip(rows["path"], rows["copy"], strict=True):
        pixels = np.asarray(Image.open(path).convert("RGB"))
        Image.fromarray(Restaining(USUAL_STAIN_JITTER)(pixels)).save(copy, compress_level=1)
    calls = pd.concat(
        oscc_tl.predict(run / f"fold-{fold}", [*own["copy"]], out=out / "fold.csv", overwrite=True)
        for fold, own in rows.groupby("fold")
    )
    call_of = {Path(row.path).stem: str(row.predicted) for row in calls.itertuples()}
    return rows.assign(restained=rows["digest"].map(call_of))


def losses(rows: pd.DataFrame, random: np.random.Generator) -> np.ndarray:
    """The fall in balanced accuracy, in points: as observed, then with the groups resampled."""
    lost = (rows["predicted"] == rows["label"]).astype(int) - (rows["restained"] == rows["label"])
    sums, counts = (
        pd.crosstab(rows["group"], rows["label"], lost, aggfunc=how).fillna(0).to_numpy()
        for how in ("sum", "count")
    )
    drawn = random.multinomial(len(sums), np.full(len(sums), 1 / len(sums)), DRAWS)
    weights = np.vstack([np.ones(len(sums)), drawn])
    with np.errstate(invalid="ignore"):
        return 100 * np.nanmean((weights @ sums) / (weights @ counts), axis=1)


def restained(
    runs: Annotated[Sequence[str], "cross-validations on tiles"],
    *,
    out: Annotated[str, "a folder for the copies"],
    images: Annotated[int, "of each run"] = 600,
) -> None:
    """Print the balanced accuracy that each run loses, and their mean, with 95% intervals."""
    random = np.random.default_rng(0)
    found = {run: losses(scored(Path(run), images, Path(out).absolute()), random) for run in runs}
    found["Mean"] = np.mean([*found.values()], axis=0)
    for name, (loss, *drawn) in found.items():
        low, high = np.percentile(drawn, [2.5, 97.5])
        print(f"| {name} | {loss:.1f} ({low:.1f} to {high:.1f}) |")


if __name__ == "__main__":
    run_command(restained, None)
