"""Does a model of slides find a small lesion? On composed slides, held out by their source."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

import pandas as pd
from lesion_slides import LESION_PX, compose

import oscc_tl
from oscc_tl.runs.tile_maps import MARKED_FROM
from oscc_tl.terminal.command_line import run_command
from oscc_tl.terminal.console import say
from oscc_tl.terminal.flags import AggregateName


def judged(run: Path, slides: Path, truth: pd.DataFrame) -> dict[str, float]:
    """`predict` gives each of a run's own slides the map of the fold that held it out."""
    scores = run.with_name(f"{run.name}.csv")
    oscc_tl.predict(run, slides / "manifest.csv", out=scores, overwrite=True)
    touches, marked = [], []
    for slide in truth.itertuples():
        tiles = pd.read_csv(scores.with_name(f"{run.name}_files") / f"{slide.path}.tiles.csv")
        top = tiles.loc[tiles["score"].idxmax()]
        if pd.isna(slide.lesion_x):
            marked.append((tiles["score"] >= MARKED_FROM).mean())
        else:
            gaps = top["x"] - slide.lesion_x, top["y"] - slide.lesion_y
            touches.append(all(-top["side"] < gap < LESION_PX for gap in gaps))
    test = json.loads((run / "metrics.json").read_text())["test"]
    return {
        "AUROC": test["auroc"],
        "Balanced accuracy": test["balanced_accuracy"],
        "The top tile touches the lesion": pd.Series(touches).mean(),
        "Tiles marked on benign slides": pd.Series(marked).mean(),
    }


def small_lesions(
    tiles: Annotated[str, "the folder of Kather's classes, or of ORCA's manifest"],
    *,
    out: Annotated[str, "a folder for slides, runs and maps"],
    seeds: Annotated[Sequence[int], "each composes 80 slides"] = (1, 2, 3),
    aggregates: Annotated[Sequence[AggregateName], "the poolings to try"] = ("worst", "mean"),
    power: Annotated[Literal["low", "high"], "at which the slides are read"] = "low",
) -> None:
    """Cross-validate on composed slides, and check the maps."""
    rows = {}
    for seed in seeds:
        truth = compose(Path(tiles), slides := Path(out) / f"slides-{seed}", seed)
        for aggregate in aggregates:
            run = Path(out) / f"{aggregate}-{power}-{seed}"
            data = slides / "manifest.csv"
            oscc_tl.train(
                data=data, out=run, aggregate=aggregate, power=power, report=False, overwrite=True
            )
            rows[aggregate, seed] = judged(run, slides, truth)
    table = pd.DataFrame(rows).T
    say(f"{table.round(3).to_string()}\n\n{table.groupby(level=0).mean().round(3).to_string()}")


if __name__ == "__main__":
    run_command(small_lesions, None)
