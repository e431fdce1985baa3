"""One verdict for each patient or slide: groups.csv, and the groups as rows to be scored."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from oscc_tl.runs.names import GROUPS
from oscc_tl.runs.tile_maps import TileMap, counts_of_groups, tile_counts
from oscc_tl.stats.scores import unit_numbers
from oscc_tl.storage.owners import owners_of
from oscc_tl.storage.tables import write_table
from oscc_tl.tasks.calibration import Calibration
from oscc_tl.tasks.calibrator import calibrator_of
from oscc_tl.tasks.predictions import Predictions

# The column that marks a row whose answer sums up those of many tiles.
SUMMED_UP = "summed_up"


def _group_numbers(rows: pd.DataFrame) -> np.ndarray:
    """Each row's group. A group that a leaky split has divided is one for each part."""
    names = (rows["split"] + "/" + rows["group"]).where(rows["group"] != "", "")
    return unit_numbers(names.to_numpy(dtype=str))


def _first_rows(units: np.ndarray) -> np.ndarray:
    return np.unique(units, return_index=True)[1]


def _of_one_truth(part: Predictions) -> Predictions | None:
    """The rows of the groups that have one true answer. Without groups, none."""
    # Outlines are scored file by file.
    if part.task.by_patch:
        return None
    rows, columns = part.rows, part.task.truth_columns(part.task.settings)
    kept = (rows[columns].groupby(_group_numbers(rows)).transform("nunique") == 1).all(axis=1)
    return part.take(kept.to_numpy()) if kept.any() and (rows["group"] != "").any() else None


def _aggregated(part: Predictions, units: np.ndarray, raw: bool = False) -> Predictions:
    """A row for each unit. One with a single row keeps that row's answer, unless `raw`."""
    task, calibrator = part.task, calibrator_of(part.task)
    first, sizes = part.take(_first_rows(units)), np.bincount(units)
    alone, names = (sizes == 1) & task.settings.risks & (not raw), owners_of(first.rows)
    # In the rows' own precision, so that a lone row's answer is the same to the last digit.
    logits = calibrator.aggregated(part, units).astype(
        "float32" if task.settings.risks else "float64"
    )
    summed = (first.column(SUMMED_UP) == "True") if SUMMED_UP in first.rows else False
    of_groups = [fit.groups or calibrator.lent(fit) for fit in part.calibrations]
    return Predictions(
        task,
        first.rows.assign(path=names, group=names, images=sizes),
        np.where(alone[:, None], first.logits, logits),
        [*part.calibrations, *of_groups, *map(calibrator.for_summary, part.calibrations)],
        first.calibrated_by + len(part.calibrations) * np.where(alone, 2 * summed, 1),
        {
            name: calibrator.aggregated_baseline(rule, units)
            for name, rule in part.baselines.items()
        },
    )


def group_predictions(predictions: Predictions) -> Predictions | None:
    """A row for each group that has one true answer, to be scored or drawn as cases are."""
    part = _of_one_truth(predictions)
    return part and _aggregated(part, _group_numbers(part.rows))


def groups_to_calibrate(predictions: Predictions) -> Predictions | None:
    """As `group_predictions`, but a group of one row is aggregated too."""
    part = _of_one_truth(predictions)
    return part and _aggregated(part, _group_numbers(part.rows), raw=True)


def calibrate_groups(predictions: Predictions, cohort: pd.DataFrame) -> Calibration | None:
    """From calibrated rows that the model did not train on."""
    if not (groups := groups_to_calibrate(predictions)):
        return None
    cohort = cohort[~cohort.assign(group=owners_of(cohort)).duplicated(["group", "label"])]
    fit = calibrator_of(groups.task).calibrate_groups(groups, cohort)
    return fit.model_copy(update={"count": len(groups.rows)})


def group_answers(part: Predictions) -> Predictions:
    """A row for each group, whatever its labels, in the order of the rows."""
    return _aggregated(part, pd.factorize(_group_numbers(part.rows))[0])


def group_table(part: Predictions, units: np.ndarray | None = None) -> pd.DataFrame:
    """The table of groups.csv, by default in the order of the rows.

    A column of the rows travels along if each group has one value in it.
    """
    units = pd.factorize(_group_numbers(part.rows))[0] if units is None else units
    groups, known = _aggregated(part, units), part.rows["label"].replace("", None).groupby(units)
    label = known.first().where(known.nunique() == 1, "")
    table = groups.rows[["group"]].assign(label=label, images=groups.rows["images"])
    table = table.join(groups.table()).assign(**calibrator_of(part.task).shares(part, units))
    table = table.assign(**counts_of_groups(part.task.call_names, part.rows, units))
    travelling = [
        name
        for name in part.rows
        if name not in (*table, "path", "digest", SUMMED_UP)
        and (part.column(name) != "").any()
        and (part.column(name) == groups.column(name)[units]).all()
    ]
    return table.join(groups.rows[travelling])


def write_groups(folder: Path, predictions: Predictions) -> None:
    measured = predictions.task.by_patch and (predictions.rows["group"] != "").any()
    if part := predictions if measured else _of_one_truth(predictions):
        write_table(folder / GROUPS, group_table(part, _group_numbers(part.rows)))


def with_tile_counts(part: Predictions, maps: Sequence[TileMap | None]) -> Predictions:
    """Where any case has many tiles, the rows say how those were called."""
    if not any(maps):
        return part
    counts = tile_counts(part.task.call_names, maps, part.calls)
    return replace(part, rows=part.rows.assign(**counts.astype(object).fillna("").astype(str)))
