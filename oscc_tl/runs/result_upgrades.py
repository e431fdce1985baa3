"""Brings an earlier format's metrics, calibration and predictions up to today's."""

import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from oscc_tl.runs.groups import calibrate_groups
from oscc_tl.runs.names import fold_folder
from oscc_tl.runs.record import RunRecord
from oscc_tl.runs.record_upgrades.formats import Content, with_shift
from oscc_tl.tasks.calibration import Calibration
from oscc_tl.tasks.predictions import Predictions

Reader = Callable[[Path], Predictions]


def needs_scoring_again(scores: Content) -> bool:
    """Format 1 had fewer scores for a split."""
    return "row" not in scores


def upgraded_metrics(metrics: Content, record: RunRecord) -> Content:
    """Format 2 gave a probe on bags itself as a baseline."""
    for scores in [] if record.goes_beyond_probe else metrics.values():
        for level in (scores, scores.get("per_group") or {}):
            level.get("baselines", {}).pop("probe", None)
    return metrics


def needs_fitting_again(calibration: Calibration | None) -> bool:
    """Format 1 stored nothing for groups, or for the folds as a whole."""
    return calibration is None or "groups" not in calibration.model_fields_set


def upgraded_details(
    folder: Path, record: RunRecord, table: pd.DataFrame, arrays: Content, read_fold: Reader
) -> Content:
    """details.npz held each row's calibration as columns, and two baselines by place."""
    if "calibrations" in arrays:
        return arrays
    names = ("temperature", "threshold", "conformal_quantile")

    def fit_of(values: Any, keys: tuple[str, ...]) -> Content:
        pairs = zip(keys, map(float, values), strict=True)
        return {key: value for key, value in pairs if not math.isnan(value)}

    fits = [fit_of(row, names) for row in zip(*map(arrays.get, names), strict=True)]
    if "group_fit" in arrays:
        for fit, row in zip(fits, arrays["group_fit"], strict=True):
            own = fit_of(row, row.dtype.names)
            fit["groups"] = with_shift(own, record.target_state["healthy"], len(record.classes))
    else:
        for fit, own in zip(
            fits, _group_fits_of_1(folder, record, table, arrays, read_fold), strict=True
        ):
            fit["groups"] = own
    texts, numbers = np.unique([json.dumps(fit) for fit in fits], return_inverse=True)
    baseline = arrays["colour_baseline"]
    return arrays | {
        "calibrations": texts,
        "calibrated_by": numbers,
        "baseline_majority": arrays["majority_baseline"],
        "baseline_probe" if baseline.ndim == 2 else "baseline_colour": baseline,
    }


def _group_fits_of_1(
    folder: Path, record: RunRecord, table: pd.DataFrame, arrays: Content, read_fold: Reader
) -> list[Any]:
    """Format 1 fitted nothing for groups, but kept the predictions that it can be fitted on."""
    if record.kind != "cross-validation":
        assert record.calibration
        part = Predictions.of(record.task, table, arrays["logits"], record.calibration)
        fit = calibrate_groups(part.of_split(record.calibration.split), table)
        return [fit and fit.model_dump()] * len(table)
    folds = [fold_folder(folder, number) for number in range(record.settings.folds or 0)]
    if not all(fold.is_dir() for fold in folds):
        return [{}] * len(table)
    parts = [read_fold(fold).of_split("test") for fold in folds]
    return [part.calibrations[0].model_dump()["groups"] for part in parts for _ in part.logits]
