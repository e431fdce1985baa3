"""The tables that `predict` writes: a row for each case, tile or group."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from oscc_tl.jobs.predicting.scoring import Result
from oscc_tl.jobs.predicting.training_overlap import OWN
from oscc_tl.runs.groups import SUMMED_UP, group_table
from oscc_tl.storage.owners import owners_of
from oscc_tl.tasks.predictions import Predictions


def verdict_table(part: Predictions, novelty: np.ndarray) -> pd.DataFrame:
    table, fits = part.table(), part.calibrations
    unfitted = ["conformal_set"] if all(fit.conformal_quantile is None for fit in fits) else []
    if all(fit.threshold is None for fit in fits):
        unfitted += ["call_at_threshold", "threshold"]
    place = [*table, "conformal_set"].index("conformal_set")
    table.insert(place, "unfamiliar", novelty > 1)
    table.insert(place, "novelty", novelty.round(3))
    return table.drop(columns=unfitted, errors="ignore")


def _by_class(part: Predictions, results: Sequence[Result], areas: bool) -> pd.DataFrame:
    """The tiles, or their areas, that were called each class. A whole case counts as one tile."""
    classes = part.task.call_names
    sums = np.full((len(results), len(classes)), np.nan)
    for row, (result, call) in enumerate(zip(results, part.calls, strict=True)):
        if classes and (not areas or result.areas is not None):
            calls = [call] if result.calls is None else result.calls
            sums[row] = np.bincount(calls, result.areas if areas else None, len(classes))
    prefix = "area_mm2_" if areas else "share_"
    return pd.DataFrame(sums, columns=[prefix + name for name in classes]).dropna(axis=1, how="all")


def case_table(part: Predictions, results: Sequence[Result]) -> pd.DataFrame:
    table = verdict_table(part, np.array([result.novelty for result in results]))
    table.insert(0, "path", part.column("path"))
    table["tiles"] = [result.tiles for result in results]
    if any(result.dropped for result in results):
        table["tiles_skipped"] = [result.dropped.total() for result in results]
    if (summed := np.array([result.calls is not None for result in results])).any():
        # These were fitted on single tiles, and say nothing of a summary of many.
        fitted = {"conformal_set": "", "call_at_threshold": "", "threshold": np.nan}
        for column in fitted.keys() & set(table):
            table.loc[summed, column] = fitted[column]
        if summed.all():
            table = table.drop(columns=list(fitted), errors="ignore")
        table = table.join(_by_class(part, results, areas=True))
    given = [name for name in ("group", "label", OWN) if (part.column(name) != "").any()]
    further = [name for name in part.rows if name not in (*table, "group", "label", OWN, "split")]
    return table.join(part.rows[given + further])


def with_tile_counts(
    groups: pd.DataFrame, part: Predictions, results: Sequence[Result]
) -> pd.DataFrame:
    """A table of groups, in which shares count the tiles of large images, and areas are added."""
    if all(result.calls is None for result in results):
        return groups
    counts = _by_class(part, results, areas=False)
    counts["tiles"] = [1 if result.calls is None else len(result.calls) for result in results]
    counts = counts.groupby(owners_of(part.rows)).sum().loc[groups["group"]].set_axis(groups.index)
    groups = groups.assign(tiles=counts.pop("tiles"))
    groups = groups.assign(**counts.div(groups["tiles"], axis=0))
    areas = _by_class(part, results, areas=True).groupby(owners_of(part.rows)).sum(min_count=1)
    return groups.join(areas, on="group")


def verdicts_of_groups(part: Predictions, results: Sequence[Result]) -> pd.DataFrame | None:
    """None for single tiles without groups: each is its own verdict."""
    if (part.column("group") == "").all() and all(result.is_tile for result in results):
        return None
    summed = [str(result.calls is not None) for result in results]
    rows = part.rows.assign(group=owners_of(part.rows), **{SUMMED_UP: summed})
    table = group_table(replace(part, rows=rows))
    return with_tile_counts(table, part, results)
