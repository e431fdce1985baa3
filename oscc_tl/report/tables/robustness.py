"""What another laboratory might do to the scores."""

from dataclasses import replace

import numpy as np

from oscc_tl.messages.words import counted, plural
from oscc_tl.report.run_view import RunView
from oscc_tl.report.tables.scores import INTERVALS, estimate
from oscc_tl.report.tables.table import Table
from oscc_tl.report.wording.scores import shown
from oscc_tl.runs.metrics import strict
from oscc_tl.runs.sites import FOLDS

_TITLES = {
    "stain": "Another stain: paler, and 20° redder",
    "white_balance": "White balance: green −10%, blue −25%",
    "blur": "Blur of 1.5 px",
    "jpeg": "JPEG quality 25",
    "magnification": "Magnified 1.5 times",
}


def shifts_table(run: RunView) -> Table | None:
    if not run.part.shifted:
        return None
    task, score = run.task, run.scoring.key_scores[0]
    part = run.part.take(np.isfinite(next(iter(run.part.shifted.values()))[:, 0]))
    if not len(part.rows):
        return None
    before = run.scoring.resampled(part)
    first = estimate(strict(before.observed[score]), strict(before.interval(score)), score)
    rows = [["None", first, "", ""]]
    for name, logits in part.shifted.items():
        shifted = replace(part, logits=logits)
        after, changed = run.scoring.resampled(shifted), shifted.calls != part.calls
        change, *interval = after.difference(before, score)
        rows.append(
            [
                _TITLES[name],
                shown(strict(after.observed[score]), score),
                estimate(strict(change), strict(interval), score),
                f"{changed.sum():,} ({changed.mean():.0%})",
            ]
        )
    header = ["Shift", run.scoring.titles[score], "Change", "Calls that change"]
    if not task.call_names:
        header, *rows = (row[:-1] for row in [header, *rows])
    note = "The shifts are simulated"
    if run.record.settings.penalises_stain:
        note += ", and of another kind or size than any that the stain penalty saw"
    note += f". Only another laboratory's cases show what its own will do. {INTERVALS}"
    if run.record.data.cut:
        note += f" Each {run.noun} is moved as far as a sample of its tiles was."
    sample = counted(len(part.rows), f"held-out {run.noun}")
    return Table("shifts", f"Scores under a shift, on a sample of {sample}", header, rows, note)


def sites_table(run: RunView) -> Table | None:
    rows = [
        [column, f"{sites:,}", shown(score), shown(1 / sites)] for column, sites, score in run.sites
    ]
    whole = plural(run.unit)
    note = (
        f"A linear model guesses the column, over {FOLDS} folds that keep {whole} whole. Values "
        f"with fewer than {FOLDS} {whole} are left out. Far above chance, a model can tell where "
        "a case is from. Only a test on other values of the column shows whether it relies on that."
    )
    header = ["Column", "Values", "Balanced accuracy", "Chance"]
    return Table("sites", "What the vectors alone reveal", header, rows, note) if rows else None
