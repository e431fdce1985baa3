"""One verdict for each patient or slide: groups.csv, and the groups as rows to be scored."""

from pathlib import Path

import numpy as np
import pandas as pd

from oscc_tl.runs.group_fit import group_logits, group_numbers, in_one_label_group, repeated_fit
from oscc_tl.runs.names import GROUPS
from oscc_tl.runs.predictions import Predictions, verdict_columns
from oscc_tl.runs.record import Calibration, RunRecord
from oscc_tl.stats.aggregation import group_means
from oscc_tl.stats.calibration import probabilities_of
from oscc_tl.storage.tables import write_table
from oscc_tl.terminal.errors import UserError


def check_aggregate(aggregate: str, bags: bool) -> None:
    if aggregate == "attention" and not bags:
        raise UserError(
            "--aggregate attention learns from bags of features, and this data holds images. "
            "Make the bags with `oscc-tl embed`, then train on the manifest.csv that it writes. "
            "For images, use --aggregate mean or top."
        )


def calls_at_threshold(
    record: RunRecord, probabilities: np.ndarray, threshold: float | np.ndarray
) -> np.ndarray:
    """The positive class's name at or above the threshold, and "" where that is NaN."""
    positive = record.positive_number
    assert positive is not None
    called = probabilities[:, positive].astype(np.float64) >= threshold
    names = np.where(called, record.classes[positive], record.classes[1 - positive])
    return np.where(np.isnan(threshold), "", names)


def _one_label_groups(predictions: Predictions) -> tuple[Predictions, np.ndarray] | None:
    """The images of the groups that have one label, and each image's group."""
    kept = in_one_label_group(predictions.rows)
    if not kept.any():
        return None
    images = predictions.take(kept)
    return images, group_numbers(images.rows)


def _first_rows(units: np.ndarray) -> np.ndarray:
    return np.unique(units, return_index=True)[1]


def _names(rows: pd.DataFrame) -> np.ndarray:
    """An image without a group stands for itself."""
    return rows["group"].where(rows["group"] != "", rows["path"]).to_numpy(dtype=str)


def group_predictions(record: RunRecord, predictions: Predictions) -> Predictions | None:
    """A row for each group that has one label, to be scored or drawn as images are."""
    if not (found := _one_label_groups(predictions)):
        return None
    images, units = found
    first = images.take(_first_rows(units))
    names, fit = _names(first.rows), first.group_fit
    rows = first.rows[["label", "split"]].assign(path=names, group=names, images=np.bincount(units))
    # A rule without probabilities gives a group the class that it gives most of its images.
    baseline, majority = (
        group_means(calls, units)
        if calls.ndim == 2
        else group_means(np.eye(len(record.classes))[calls], units).argmax(axis=1)
        for calls in (images.baseline, images.majority_baseline)
    )
    return Predictions(
        rows=rows,
        labels=first.labels,
        logits=group_logits(record, images.probabilities, units, fit["offset"]),
        temperature=fit["temperature"],
        threshold=fit["threshold"],
        conformal_quantile=fit["conformal_quantile"],
        baseline=baseline,
        majority_baseline=majority,
        group_fit=fit,
    )


def _verdicts(
    record: RunRecord, probabilities: np.ndarray, units: np.ndarray, fit: np.ndarray
) -> dict[str, np.ndarray | list[str]]:
    logits = group_logits(record, probabilities, units, fit["offset"])
    verdicts = probabilities_of(logits, fit["temperature"])
    columns = verdict_columns(record.classes, verdicts, fit["conformal_quantile"])
    sets = {"conformal_set": columns.pop("conformal_set")}
    if record.positive_class is not None:
        columns["call_at_threshold"] = calls_at_threshold(record, verdicts, fit["threshold"])
    shares = group_means(np.eye(len(record.classes))[probabilities.argmax(axis=1)], units)
    by_class = {f"share_{name}": shares[:, number] for number, name in enumerate(record.classes)}
    return {"images": np.bincount(units)} | columns | sets | by_class


def group_table(
    record: RunRecord,
    calibration: Calibration,
    groups: np.ndarray,
    probabilities: np.ndarray,
    labels: np.ndarray | None = None,
) -> pd.DataFrame:
    """The table of groups.csv, from each image's or tile's group and calibrated probabilities."""
    units, names = pd.factorize(np.asarray(groups))
    given = pd.Series("" if labels is None else np.asarray(labels), range(len(units)))
    known = given.where(given != "").groupby(units)
    label = known.first().where(known.nunique() == 1, "").to_numpy(dtype=str)
    verdicts = _verdicts(record, probabilities, units, repeated_fit(calibration, len(names)))
    return pd.DataFrame({"group": names, "label": label} | verdicts)


def write_groups(folder: Path, record: RunRecord, predictions: Predictions) -> None:
    if not (found := _one_label_groups(predictions)):
        return
    images, units = found
    first = images.take(_first_rows(units))
    verdicts = _verdicts(record, images.probabilities, units, first.group_fit)
    own = {"group": _names(first.rows), "label": first.column("label")} | verdicts
    travelling = {
        name: first.column(name)
        for name in first.rows
        if name not in (*own, "path", "digest")
        and (images.column(name) == first.column(name)[units]).all()
    }
    write_table(folder / GROUPS, pd.DataFrame(own | travelling))
