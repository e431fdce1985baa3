"""`predict`: from sources to its tables, and what it says at the end."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from oscc_tl.inference.tiling import Scale
from oscc_tl.inference.trained_run import TrainedRun
from oscc_tl.jobs.predicting.bags import BagScoring
from oscc_tl.jobs.predicting.details import Details
from oscc_tl.jobs.predicting.scoring import ImageScoring
from oscc_tl.jobs.predicting.sources import Source
from oscc_tl.jobs.predicting.verdicts import image_table, verdicts_of_groups
from oscc_tl.runs.arrays import write_arrays
from oscc_tl.runs.names import GROUPS
from oscc_tl.runs.verdict import counted, rule_lines
from oscc_tl.storage.tables import write_table
from oscc_tl.terminal.console import say, warn
from oscc_tl.terminal.errors import UserError, some_of


@dataclass(frozen=True)
class Wanted:
    """Where the table and the other files go, and which of those are asked for."""

    table: Path
    details: Path
    embeddings: bool
    explain: bool


def run_prediction(
    run: TrainedRun, sources: Sequence[Source], scale: Scale, wanted: Wanted
) -> pd.DataFrame:
    """Write everything, and return the table, which is in the order of the sources."""
    if wanted.explain and not run.explains:
        raise UserError("This model's feature map is one cell, so --explain has nothing to show.")
    details = Details(run, wanted.details, wanted.embeddings, wanted.explain)
    on_bags = run.record.data.bags is not None
    scoring: BagScoring | ImageScoring = (
        BagScoring(run, wanted.details, wanted.explain)
        if on_bags
        else ImageScoring(run, scale, details)
    )
    found = {
        result.source: replace(
            result, attention=None, features=result.features if wanted.embeddings else None
        )
        for result in scoring.results(sources)
    }
    results = [found[source] for source in sources if source in found]
    failures = {s.path: scoring.failures[s] for s in sources if s in scoring.failures}
    if not results:
        reasons = some_of(list(failures.values()), 5, " ")
        raise UserError(f"No {'file' if on_bags else 'image'} could be scored. {reasons}")

    table, groups = image_table(run, results), verdicts_of_groups(run, results)
    write_table(wanted.table, table)
    if groups is not None:
        write_table(wanted.details / GROUPS, groups)
    if wanted.embeddings:
        features = np.array([result.features for result in results])
        arrays = {"path": table["path"].to_numpy(str), "features": features}
        write_arrays(wanted.details / "embeddings.npz", arrays)
    if failures:
        failed = pd.DataFrame(sorted(failures.items()), columns=["path", "reason"])
        write_table(wanted.details / "failed.csv", failed)
        named = some_of(list(failures.values()), 10, "\n  ")
        warn(f"{len(failures)} of {len(sources)} files were not scored:\n  {named}")
    for warning in scoring.warnings:
        warn(warning)
    _summarise(run, table, groups)
    return table


def _summarise(run: TrainedRun, table: pd.DataFrame, groups: pd.DataFrame | None) -> None:
    row = "bag" if run.record.data.bags else "image"
    if unfamiliar := table["unfamiliar"].sum():
        warn(f"{unfamiliar} of {len(table)} {row}s are unlike the training data; see 'unfamiliar'.")
    for rows, word in ((groups, run.record.settings.group_name), (table, row)):
        if rows is not None:
            counts = (f"{name} {n:,}" for name, n in rows["predicted"].value_counts().items())
            say(f"Scored {counted(len(rows), word)}: {', '.join(counts)}")
    say("\n".join(rule_lines(run.record, run.calibration)))
