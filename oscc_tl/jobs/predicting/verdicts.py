"""The tables that `predict` writes: a row for each image, tile or group."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from oscc_tl.inference.trained_run import TrainedRun
from oscc_tl.jobs.predicting.scoring import Result
from oscc_tl.runs.groups import group_table
from oscc_tl.runs.predictions import Predictions


def verdict_table(part: Predictions, novelty: np.ndarray) -> pd.DataFrame:
    table, fit = part.table(), part.calibrations[0]
    unfitted = ["conformal_set"] * (fit.conformal_quantile is None)
    unfitted += ["call_at_threshold", "threshold"] * (fit.threshold is None)
    place = list(table).index("conformal_set")
    table.insert(place, "unfamiliar", novelty > 1)
    table.insert(place, "novelty", novelty.round(3))
    return table.drop(columns=unfitted, errors="ignore")


def _predictions(run: TrainedRun, results: Sequence[Result]) -> Predictions:
    rows = pd.DataFrame(
        [(group_of(r), r.source.label) for r in results], columns=["group", "label"]
    )
    return Predictions.of(run.target, rows, np.array([r.logits for r in results]), run.calibration)


def _areas(results: Sequence[Result], classes: list[str]) -> pd.DataFrame:
    unknown = np.full(len(classes), np.nan)
    areas = [unknown if result.areas_mm2 is None else result.areas_mm2 for result in results]
    table = pd.DataFrame(areas, columns=[f"area_mm2_{name}" for name in classes])
    return table.dropna(axis=1, how="all")


def image_table(run: TrainedRun, results: Sequence[Result]) -> pd.DataFrame:
    table = verdict_table(
        _predictions(run, results), np.array([result.novelty for result in results])
    )
    table.insert(0, "path", [result.source.path for result in results])
    table["tiles"] = [result.calls.sum() for result in results]
    # These were fitted on single tiles, and say nothing of a summary of many.
    tiled = np.array([result.tiled for result in results])
    fitted = {"conformal_set": "", "call_at_threshold": "", "threshold": np.nan}
    for column in fitted.keys() & set(table):
        table.loc[tiled, column] = fitted[column]
    if tiled.all():
        table = table.drop(columns=list(fitted), errors="ignore")
    first = [name for name in table if name not in ("call_at_threshold", "threshold")]
    table = table[first + [name for name in table if name not in first]]
    if any(groups := [result.source.group for result in results]):
        table["group"] = groups
    return table.join(_areas(results, run.record.classes))


def group_of(result: Result) -> str:
    """A file without a group stands for itself."""
    return result.source.group or result.source.path


def with_tile_counts(
    groups: pd.DataFrame, results: Sequence[Result], classes: list[str]
) -> pd.DataFrame:
    """A table of groups, in which shares count the tiles of large images, and areas are added."""
    if not any(result.tiled for result in results):
        return groups
    names = np.array([group_of(result) for result in results])
    calls = pd.DataFrame([result.calls for result in results]).groupby(names).sum()
    counts = calls.loc[groups["group"]].to_numpy()
    groups = groups.assign(tiles=counts.sum(axis=1))
    groups[[f"share_{name}" for name in classes]] = counts / counts.sum(axis=1, keepdims=True)
    areas = _areas(results, classes).groupby(names).sum(min_count=1)
    return groups.join(areas, on="group")


def verdicts_of_groups(run: TrainedRun, results: Sequence[Result]) -> pd.DataFrame | None:
    """None for tiles without groups: each is its own verdict."""
    if not (run.record.data.bags or any(r.source.group or r.tiled for r in results)):
        return None
    table = group_table(_predictions(run, results))
    return with_tile_counts(table, results, run.record.classes)
