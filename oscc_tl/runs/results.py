"""From a model's logits to a run's result files: what training and evaluation call."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from oscc_tl.runs.folder import model_folders
from oscc_tl.runs.group_fit import fit_for_groups, refitted, repeated_fit
from oscc_tl.runs.groups import write_groups
from oscc_tl.runs.metrics import Metrics, compute_metrics, main_split
from oscc_tl.runs.names import METRICS
from oscc_tl.runs.predictions import (
    FeatureSample,
    Predictions,
    join_predictions,
    read_feature_sample,
    read_predictions,
    write_predictions,
)
from oscc_tl.runs.record import Calibration, RunRecord, read_finished_record
from oscc_tl.stats.calibration import fit_temperature, probabilities_of
from oscc_tl.stats.conformal import conformal_quantile
from oscc_tl.stats.decisions import threshold_for_sensitivity
from oscc_tl.storage.files import write_json
from oscc_tl.terminal.console import warn
from oscc_tl.terminal.errors import RunFailed, UserError, some_of

# t-SNE of this many images takes a second or two.
_FEATURE_IMAGES = 600


@dataclass
class HeldOut:
    """A model's output on the images that it did not train on."""

    # Text columns path, label, group ("" for none), split and digest, then any others.
    rows: pd.DataFrame
    # Images × classes, before the temperature.
    logits: np.ndarray
    features: np.ndarray
    # Class numbers, from stats.baselines. For bags, the first is the probe's probabilities.
    baseline: np.ndarray
    majority_baseline: np.ndarray
    # Training rows and their out-of-fold logits. They help to fit the groups' calibration.
    rehearsed: tuple[pd.DataFrame, np.ndarray] | None = None


def _require_finite(logits: np.ndarray) -> None:
    if not np.isfinite(logits).all():
        raise RunFailed("The model's output is not finite. Train with a lower --learning-rate.")


def fit_calibration(
    logits: np.ndarray, labels: np.ndarray, record: RunRecord, split: str
) -> Calibration:
    """Fit the temperature, then the threshold and conformal quantile. Labels are class numbers."""
    _require_finite(logits)
    temperature = fit_temperature(logits, labels)
    return _decisions(probabilities_of(logits, temperature), labels, record, split, temperature)


def _decisions(
    probabilities: np.ndarray, labels: np.ndarray, record: RunRecord, split: str, temperature: float
) -> Calibration:
    positive, threshold = record.positive_number, None
    if positive is not None:
        positives = probabilities[labels == positive, positive]
        threshold = threshold_for_sensitivity(positives, record.settings.sensitivity)
    return Calibration(
        split=split,
        temperature=temperature,
        threshold=threshold,
        conformal_quantile=conformal_quantile(probabilities, labels, record.settings.coverage),
    )


def _calibration_of_folds(record: RunRecord, pooled: Predictions) -> Calibration:
    """For the mean of the folds' models on new data. The folds' own scores never use it."""
    calibration = _decisions(pooled.probabilities, pooled.labels, record, "folds", 1.0)
    calibration.groups = fit_for_groups(record, pooled.rows, pooled.probabilities)
    return calibration


def run_calibration(folder: Path, aggregate: str | None = None) -> Calibration:
    """What turns a finished run's output on new data into verdicts.

    With an `aggregate`, the groups' part is fitted anew for it.
    """
    record = read_finished_record(folder)
    if record.kind == "cross-validation" and record.settings.final_fit:
        return run_calibration(model_folders(folder, record)[0], aggregate)
    stored = record.calibration
    if aggregate:
        record.settings = record.settings.model_copy(update={"aggregate": aggregate})
        stored = stored and stored.model_copy(update={"groups": None})
    elif stored and "groups" in stored.model_fields_set:
        return stored
    # Format 1 stored nothing for groups or for the folds as a whole, and predicts without it.
    try:
        predictions = read_predictions(folder, record.classes)
    except UserError as error:
        warn(f"Nothing can be fitted for groups, or for the folds as a whole: {error}")
        return stored or Calibration(split="none", temperature=1.0)
    if stored and record.kind != "cross-validation":
        return refitted(record, predictions.rows, predictions.probabilities)
    return _calibration_of_folds(record, predictions)


def _as_text(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.reset_index(drop=True).fillna("").astype(str)


def _with_groups(record: RunRecord, held_out: HeldOut) -> Calibration:
    assert record.calibration is not None
    rows, logits = held_out.rows, held_out.logits
    if held_out.rehearsed:
        more_rows, more_logits = held_out.rehearsed
        rows = pd.concat([rows, more_rows.assign(split=record.calibration.split)])
        logits = np.concatenate([logits, more_logits])
    probabilities = probabilities_of(logits.astype(np.float32), record.calibration.temperature)
    return refitted(record, _as_text(rows), probabilities)


def write_results(folder: Path, record: RunRecord, held_out: HeldOut) -> Metrics:
    """Write predictions.csv, groups.csv, details.npz and metrics.json, and return the metrics.

    A trained model's record gains the groups' calibration, so write the record afterwards.
    """
    _require_finite(held_out.logits)
    if record.kind == "single":
        record.calibration = _with_groups(record, held_out)
    rows = _as_text(held_out.rows)
    fitted = {
        name: np.full(len(rows), getattr(record.calibration, name), dtype=np.float64)
        for name in ("temperature", "threshold", "conformal_quantile")
    }
    predictions = Predictions(
        rows=rows,
        labels=np.array([record.classes.index(label) for label in rows["label"]]),
        logits=held_out.logits.astype(np.float32),
        baseline=held_out.baseline,
        majority_baseline=held_out.majority_baseline,
        group_fit=repeated_fit(record.calibration, len(rows)),
        **fitted,
    )
    candidates = np.flatnonzero(rows["split"] == main_split(set(rows["split"])))
    sample = _sample_features(held_out.features, predictions.labels, candidates)
    return _write(folder, record, predictions, sample)


def _write(
    folder: Path, record: RunRecord, predictions: Predictions, sample: FeatureSample
) -> Metrics:
    metrics = compute_metrics(record, predictions)
    write_predictions(folder, record.classes, predictions, sample)
    write_groups(folder, record, predictions)
    write_json(folder / METRICS, metrics)
    return metrics


def _sample_features(
    features: np.ndarray, labels: np.ndarray, candidates: np.ndarray
) -> FeatureSample:
    random = np.random.default_rng(0)
    images = np.sort(random.permutation(candidates)[:_FEATURE_IMAGES])
    chosen = features[images].astype(np.float32)
    # One factor for all keeps float16 from overflowing, and t-SNE does not see it.
    return FeatureSample((chosen / (np.abs(chosen).max() or 1)).astype(np.float16), labels[images])


def pool_folds(folder: Path, record: RunRecord, fold_folders: Sequence[Path]) -> Metrics:
    """Write the same files from the folds' test images. The folders are in order, from fold 0.

    The record gains the calibration of the folds as a whole, so write it afterwards.
    """
    parts = [read_predictions(fold, record.classes).of_split("test") for fold in fold_folders]
    for number, part in enumerate(parts):
        if "fold" not in part.rows:
            part.rows["fold"] = str(number)
    pooled = join_predictions(parts)
    if repeated := pooled.rows["path"][pooled.rows["path"].duplicated()].tolist():
        raise UserError(
            f"More than one fold in {folder} tested {some_of(repeated)}, so the folds come from "
            "different splits. Train them again with the same settings."
        )
    if not record.settings.final_fit:
        record.calibration = _calibration_of_folds(record, pooled)
    # Each fold's network has its own feature space, so only one can be drawn.
    return _write(folder, record, pooled, read_feature_sample(fold_folders[0]))
