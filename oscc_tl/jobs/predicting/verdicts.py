"""The tables that `predict` writes: a row for each case, tile or group."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
import pandas as pd

from oscc_tl.jobs.predicting.scoring import Result
from oscc_tl.jobs.predicting.training_overlap import OWN
from oscc_tl.runs.groups import SUMMED_UP, group_table, with_tile_counts
from oscc_tl.runs.tile_maps import TILES, TileMap, tile_counts
from oscc_tl.storage.owners import owners_of
from oscc_tl.tasks.classification.task import Classification
from oscc_tl.tasks.predictions import Predictions
from oscc_tl.tasks.task import Task


def verdict_table(part: Predictions, novelty: np.ndarray) -> pd.DataFrame:
    table, fits = part.table(), part.calibrations
    unfitted = ["conformal_set"] if all(fit.conformal_quantile is None for fit in fits) else []
    if all(fit.threshold is None for fit in fits):
        unfitted += ["call_at_threshold", "threshold"]
    place = [*table, "conformal_set"].index("conformal_set")
    table.insert(place, "unfamiliar", novelty > 1)
    table.insert(place, "novelty", novelty.round(3))
    return table.drop(columns=unfitted, errors="ignore")


def without_tissue_verdicts(table: pd.DataFrame, task: Task, many: np.ndarray) -> pd.DataFrame:
    """A patient is not "stroma". The rows that join `many` tiles say only if there is tumour."""
    if not (isinstance(task, Classification) and task.are_tissues and many.any()):
        return table
    well, table = task.healthy_logits, table.copy()
    tumours = list(compress(task.classes, ~well)) if well.any() else []
    nothing = f"No {' or '.join(tumours)}" if tumours else ""
    for column in {"predicted", "call_at_threshold"} & set(table):
        table.loc[many & ~table[column].isin([*tumours, ""]), column] = nothing
    if "conformal_set" in table:
        table.loc[many, "conformal_set"] = ""
    chance = table[[f"p_{name}" for name in tumours]].sum(axis=1)
    denied = many & (table["predicted"] == nothing)
    table.loc[denied, "confidence"] = 1 - chance[denied] if tumours else np.nan
    return table


def case_table(part: Predictions, results: Sequence[Result]) -> pd.DataFrame:
    table = verdict_table(part, np.array([result.novelty for result in results]))
    table.insert(0, "path", part.column("path"))
    table["tiles"] = [result.tiles for result in results]
    if any(result.dropped for result in results):
        table["tiles_skipped"] = [result.dropped.total() for result in results]
    if (summed := np.array([result.is_summary for result in results])).any():
        # These were fitted on single tiles, and say nothing of a summary of many.
        fitted = {"conformal_set": "", "call_at_threshold": "", "threshold": np.nan}
        for column in fitted.keys() & set(table):
            table.loc[summed, column] = fitted[column]
        if summed.all():
            table = table.drop(columns=list(fitted), errors="ignore")
    if any(maps := [result.tile_map for result in results]):
        table = table.assign(**tile_counts(part.task.call_names, maps, part.calls))
    table = without_tissue_verdicts(table, part.task, summed)
    given = [name for name in ("group", "label", OWN) if (part.column(name) != "").any()]
    further = [name for name in part.rows if name not in (*table, "group", "label", OWN, "split")]
    return table.join(part.rows[given + further])


def as_members(part: Predictions, results: Sequence[Result]) -> Predictions:
    """Ready to be pooled: every row has a group, and says whether it sums up tiles."""
    summed = [str(result.is_summary) for result in results]
    return replace(part, rows=part.rows.assign(group=owners_of(part.rows), **{SUMMED_UP: summed}))


def verdicts_of_groups(part: Predictions, results: Sequence[Result]) -> pd.DataFrame | None:
    """None for single tiles without groups: each is its own verdict."""
    if (part.column("group") == "").all() and all(result.is_tile for result in results):
        return None
    table = group_table(with_tile_counts(as_members(part, results), [r.tile_map for r in results]))
    many = table.get(TILES, table["images"]).astype(int).to_numpy() > 1
    return without_tissue_verdicts(table, part.task, many)


def region_table(paths: Sequence[str], maps: Sequence[TileMap | None]) -> pd.DataFrame | None:
    """Each large picture's most suspicious regions, the worst first."""
    each = {
        path: own.regions().drop(columns="top_tile")
        for path, own in zip(paths, maps, strict=True)
        if own and own.boxes is not None
    }
    return pd.concat(each, names=["path"]).reset_index(0) if each else None
