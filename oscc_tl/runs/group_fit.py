"""A group's logits from its images' probabilities, and the calibration that is fitted on them."""

import numpy as np
import pandas as pd

from oscc_tl.runs.positive_class import healthy_number
from oscc_tl.runs.record import Calibration, GroupCalibration, RunRecord
from oscc_tl.stats.aggregation import cautious_temperature, fit_offset, group_means, top_means
from oscc_tl.stats.calibration import probabilities_of
from oscc_tl.stats.conformal import conformal_quantile
from oscc_tl.stats.decisions import cautious_threshold
from oscc_tl.stats.scores import unit_numbers

_FIT = np.dtype([(name, "f8") for name in GroupCalibration.model_fields if name != "count"])


def group_numbers(rows: pd.DataFrame) -> np.ndarray:
    """Each row's group. A group that a leaky split has divided is one for each part."""
    names = (rows["split"] + "/" + rows["group"]).where(rows["group"] != "", "")
    return unit_numbers(names.to_numpy(dtype=str))


def in_one_label_group(rows: pd.DataFrame) -> np.ndarray:
    """True for the rows of the groups that have one label. Without groups, for none."""
    labels = rows["label"].groupby(group_numbers(rows)).transform("nunique")
    return (labels == 1).to_numpy() & (rows["group"] != "").any()


def group_logits(
    record: RunRecord, probabilities: np.ndarray, units: np.ndarray, offset: np.ndarray | float
) -> np.ndarray:
    """Groups × classes, before the groups' temperature."""
    healthy = healthy_number(record.classes, record.positive_class)
    if record.settings.aggregate == "top":
        pooled = top_means(probabilities, units, healthy)
    else:
        pooled = group_means(probabilities, units)
    logits = np.log(np.maximum(pooled, 1e-30))
    if healthy is not None:
        logits[:, healthy] += offset
    return logits


def fit_for_groups(
    record: RunRecord, rows: pd.DataFrame, probabilities: np.ndarray
) -> GroupCalibration | None:
    """From calibrated probabilities of images that the model did not train on."""
    kept = in_one_label_group(rows)
    if not kept.any():
        return None
    rows, probabilities = rows[kept], probabilities[kept]
    units = group_numbers(rows)
    first = np.unique(units, return_index=True)[1]
    labels = pd.Index(record.classes).get_indexer(rows["label"].iloc[first])
    healthy = healthy_number(record.classes, record.positive_class)
    logits, offset, temperature = group_logits(record, probabilities, units, 0), 0.0, 1.0
    # Groups of one image each have been calibrated already.
    if len(first) < len(rows):
        if record.settings.aggregate == "top" and healthy is not None:
            offset = fit_offset(logits, labels, healthy)
            logits[:, healthy] += offset
        temperature = cautious_temperature(logits, labels)
    verdicts, threshold = probabilities_of(logits, temperature), None
    if (positive := record.positive_number) is not None:
        risk = verdicts[:, positive].astype(np.float64)
        threshold = cautious_threshold(risk, labels == positive, record.settings.sensitivity)
    return GroupCalibration(
        count=len(labels),
        temperature=temperature,
        offset=offset,
        threshold=threshold,
        conformal_quantile=conformal_quantile(verdicts, labels, record.settings.coverage),
    )


def repeated_fit(calibration: Calibration | None, count: int) -> np.ndarray:
    """The groups' calibration as `count` equal records, with NaN for what was not fitted.

    A model that was fitted on no groups lends them its images' threshold, and nothing else.
    """
    fit = GroupCalibration(count=0, threshold=calibration.threshold if calibration else None)
    if calibration and calibration.groups:
        fit = calibration.groups
    return np.array([tuple(getattr(fit, name) for name in _FIT.names or ())], _FIT).repeat(count)


def refitted(record: RunRecord, rows: pd.DataFrame, probabilities: np.ndarray) -> Calibration:
    """One model's calibration, with the groups' part fitted on the same split as the rest."""
    assert record.calibration is not None
    tuning = (rows["split"] == record.calibration.split).to_numpy()
    groups = fit_for_groups(record, rows[tuning], probabilities[tuning]) if tuning.any() else None
    return record.calibration.model_copy(update={"groups": groups})
