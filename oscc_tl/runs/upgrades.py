"""Brings the files of an earlier format up to today's, in memory.

A setting or field that is added needs a value here whenever its default is not what the earlier
format did. A run that was interrupted then resumes as it began.
"""

import json
import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

from oscc_tl.runs.names import fold_folder
from oscc_tl.targets.classes.names import choose_positive_class, healthy_number

if TYPE_CHECKING:
    import pandas as pd

    from oscc_tl.runs.record import RunRecord
    from oscc_tl.targets.calibration import Calibration

Content = dict[str, Any]


def _from_1(content: Content) -> Content:
    as_it_was = {"head_start": "random", "pooling": "last"}
    data = {"tissue_rule": "texture tissue>=0.25 sharpness>=0"} | content["data"]
    return content | {"settings": as_it_was | content["settings"], "data": data}


def _with_shift(fit: Content, healthy: int | None, classes: int) -> Content:
    """Format 2 gave groups an offset on the healthy class's logit, before the temperature."""
    if not fit.get("offset"):
        return fit
    return fit | {
        "shift": [fit["offset"] / fit["temperature"] * (n == healthy) for n in range(classes)]
    }


def _classes_from_2(content: Content) -> Content:
    """Format 2 always chose a positive class of two, and read "triple negative" as health."""
    classes, positive = content["classes"], content.get("positive_class")
    settings = content["settings"] | {"risks": False}
    if positive != choose_positive_class(classes, None):
        settings["positive_class"] = positive
    healthy, fit = healthy_number(classes, positive, any_denial=True), content.get("calibration")
    if fit and fit.get("groups"):
        fit = fit | {"groups": _with_shift(fit["groups"], healthy, len(classes))}
    return content | {
        "settings": settings,
        "calibration": fit,
        "target_state": {"healthy": healthy},
    }


def _from_2(content: Content) -> Content:
    content = _classes_from_2(content)
    as_it_was: Content = {"stratify": "images", "treat_as": "tiles", "recognise_model": False}
    content = content | {"data": {"reading": "as stored"} | content["data"]}
    of_its_time = {"remembers_cohort": False, "resumes_from_split": True}
    return content | {"settings": as_it_was | content["settings"]} | of_its_time


def _from_3(content: Content) -> Content:
    """Format 3 had one column of times, and other rules for events, patients and tissue."""
    settings, state = content["settings"], content.get("target_state", {})
    columns = [*filter(None, [settings.get("time_column")])]
    if columns and not settings.get("survival_at"):
        # The time that it chose lies near the median.
        state = state | {"median": state["time"]}
    rule = content["data"].get("tissue_rule") or "region-without-ink tissue>=0.25 sharpness>=0"
    return content | {
        "settings": settings | {"time_column": columns, "blind_to_test": False},
        "data": content["data"] | ({} if content["data"].get("bags") else {"tissue_rule": rule}),
        "target_state": state,
        "resumes_from_split": True,
    }


_STEPS = (_from_1, _from_2, _from_3)
FORMAT_VERSION = len(_STEPS) + 1


def upgraded(content: Content) -> Content:
    for step in _STEPS[content["format_version"] - 1 :]:
        content = step(content)
    return content | {"format_version": FORMAT_VERSION}


def needs_scoring_again(scores: Content) -> bool:
    """Format 1 had fewer scores for a split."""
    return "row" not in scores


def upgraded_metrics(metrics: Content, record: "RunRecord") -> Content:
    """Format 2 gave a probe on bags itself as a baseline."""
    for scores in [] if record.settings.epochs else metrics.values():
        for level in (scores, scores.get("per_group") or {}):
            level.get("baselines", {}).pop("probe", None)
    return metrics


def needs_fitting_again(calibration: "Calibration | None") -> bool:
    """Format 1 stored nothing for groups, or for the folds as a whole."""
    return calibration is None or "groups" not in calibration.model_fields_set


def upgraded_details(
    folder: Path, record: "RunRecord", table: "pd.DataFrame", arrays: Content
) -> Content:
    """details.npz held each row's calibration as columns, and two baselines by place."""
    if "calibrations" in arrays:
        return arrays
    # Here, since --help reads this module and must not wait for it.
    import numpy as np

    names = ("temperature", "threshold", "conformal_quantile")

    def fit_of(values: Any, keys: tuple[str, ...]) -> Content:
        pairs = zip(keys, map(float, values), strict=True)
        return {key: value for key, value in pairs if not math.isnan(value)}

    fits = [fit_of(row, names) for row in zip(*map(arrays.get, names), strict=True)]
    if "group_fit" in arrays:
        for fit, row in zip(fits, arrays["group_fit"], strict=True):
            own = fit_of(row, row.dtype.names)
            fit["groups"] = _with_shift(own, record.target_state["healthy"], len(record.classes))
    else:
        for fit, own in zip(fits, _group_fits_of_1(folder, record, table, arrays), strict=True):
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
    folder: Path, record: "RunRecord", table: "pd.DataFrame", arrays: Content
) -> list[Any]:
    """Format 1 fitted nothing for groups, but kept the predictions that it can be fitted on."""
    from oscc_tl.runs.groups import calibrate_groups
    from oscc_tl.runs.predictions import Predictions, read_predictions

    if record.kind != "cross-validation":
        assert record.calibration
        part = Predictions.of(record.target, table, arrays["logits"], record.calibration)
        fit = calibrate_groups(part.of_split(record.calibration.split), table)
        return [fit and fit.model_dump()] * len(table)
    folds = [fold_folder(folder, number) for number in range(record.settings.folds or 0)]
    if not all(fold.is_dir() for fold in folds):
        return [{}] * len(table)
    parts = [read_predictions(fold).of_split("test") for fold in folds]
    return [part.calibrations[0].model_dump()["groups"] for part in parts for _ in part.logits]
