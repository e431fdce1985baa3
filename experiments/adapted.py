"""Does `adapt` help? A fold's model meets a few patients of the hospital that it held out."""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd

import oscc_tl
from oscc_tl.runs.record import read_record
from oscc_tl.terminal.command_line import run_command

SCORES = ("balanced_accuracy", "ece")
QUICK: dict[str, Any] = {"report": False, "overwrite": True}


def adapted(
    run: Annotated[str, "a cross-validation made with --split-by"],
    *,
    out: Annotated[str, "a folder for the adapted runs"],
    patients: Annotated[int, "how many adapt sees"] = 10,
    draws: Annotated[int, "of those patients, in each fold"] = 5,
) -> None:
    """Print the scores on the hospital's other patients, before and after, in per cent."""
    random, lines = np.random.default_rng(0), []
    for fold, held in pd.read_csv(Path(run, "predictions.csv"), dtype=str).groupby("fold"):
        parent, cases = Path(run, f"fold-{fold}"), held[["path", "label", "group"]]
        for draw in range(draws if cases["group"].nunique() >= 1.5 * patients else 0):
            local = cases["group"].isin(random.choice(cases["group"].unique(), patients, False))
            new = Path(out, f"{fold}-{draw}")
            oscc_tl.adapt(parent, data=cases[local], out=new, **QUICK)
            before, after = (
                oscc_tl.evaluate(model, data=cases[~local], out=Path(out, "test"), **QUICK)["test"]
                for model in (parent, new)
            )
            changes = (f"{100 * before[name]:.1f} to {100 * after[name]:.1f}" for name in SCORES)
            made = read_record(new).adaptation
            refitted = ", ".join(made.refitted if made else []) or "nothing"
            lines.append(f"| {fold} | {refitted} | {' | '.join(changes)} |")
    print("| Fold | Refitted | Balanced accuracy | ECE |", *lines, sep="\n")


if __name__ == "__main__":
    run_command(adapted, None)
