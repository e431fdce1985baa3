"""From a model's logits to a run's result files: what training and evaluation call."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from oscc_tl.errors import RunFailed, UserError, some_of, suggestion
from oscc_tl.files import write_json
from oscc_tl.runs.metrics import Metrics, compute_metrics, main_split, positive_number
from oscc_tl.runs.predictions import (
    FeatureSample,
    Predictions,
    join_predictions,
    read_feature_sample,
    read_predictions,
    write_predictions,
)
from oscc_tl.runs.record import Calibration, RunRecord
from oscc_tl.stats.calibration import fit_temperature, probabilities_of
from oscc_tl.stats.conformal import conformal_quantile
from oscc_tl.stats.decisions import threshold_for_sensitivity

_DISEASE = re.compile(
    r"scc|carcinom|cancer|malign|tumou?r|dysplas|neoplas|metasta|lesion|disease|abnormal"
    r"|positive|\bpos\b|\byes\b|\btrue\b"
)
_HEALTH = re.compile(r"\bnormal|benign|negative|healthy|control|\b(neg|no|not|false|free)\b|\bnon")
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
    # Class numbers, from stats.baselines.
    colour_baseline: np.ndarray
    majority_baseline: np.ndarray


def choose_positive_class(classes: Sequence[str], asked: str | None) -> str | None:
    """Of two classes, the one asked for, else the one that reads as disease, else the last."""
    if len(classes) != 2:
        if asked is not None:
            raise UserError(
                f"--positive-class is for two classes, and this data has {len(classes)}. "
                "Leave it out: every class is scored against the rest."
            )
        return None
    if asked is not None:
        if asked not in classes:
            raise UserError(f"--positive-class {asked} is no class. {suggestion(asked, classes)}")
        return asked

    def reads_as_disease(name: str) -> int:
        words = re.sub(r"[\W\d_]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)).casefold()
        # Health is looked for first, since "non-tumour" holds both.
        return -1 if _HEALTH.search(words) else int(bool(_DISEASE.search(words)))

    return max(reversed(classes), key=reads_as_disease)


def _require_finite(logits: np.ndarray) -> None:
    if not np.isfinite(logits).all():
        raise RunFailed("The model's output is not finite. Train with a lower --learning-rate.")


def fit_calibration(
    logits: np.ndarray, labels: np.ndarray, record: RunRecord, split: str
) -> Calibration:
    """Fit the temperature, then the threshold and conformal quantile. Labels are class numbers."""
    _require_finite(logits)
    temperature = fit_temperature(logits, labels)
    probabilities = probabilities_of(logits, temperature)
    positive, threshold = positive_number(record), None
    if positive is not None:
        positives = probabilities[labels == positive, positive]
        threshold = threshold_for_sensitivity(positives, record.settings.sensitivity)
    return Calibration(
        split=split,
        temperature=temperature,
        threshold=threshold,
        conformal_quantile=conformal_quantile(probabilities, labels, record.settings.coverage),
    )


def write_results(folder: Path, record: RunRecord, held_out: HeldOut) -> Metrics:
    """Write predictions.csv, details.npz and metrics.json, and return the metrics."""
    assert record.calibration is not None
    _require_finite(held_out.logits)
    rows = held_out.rows.reset_index(drop=True).fillna("").astype(str)
    fitted = {
        name: np.full(len(rows), getattr(record.calibration, name), dtype=np.float64)
        for name in ("temperature", "threshold", "conformal_quantile")
    }
    predictions = Predictions(
        rows=rows,
        labels=np.array([record.classes.index(label) for label in rows["label"]]),
        logits=held_out.logits.astype(np.float32),
        colour_baseline=held_out.colour_baseline,
        majority_baseline=held_out.majority_baseline,
        **fitted,
    )
    metrics = compute_metrics(record, predictions)
    candidates = np.flatnonzero(rows["split"] == main_split(metrics))
    sample = _sample_features(held_out.features, predictions.labels, candidates)
    write_predictions(folder, record.classes, predictions, sample)
    write_json(folder / "metrics.json", metrics)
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
    """Write the same files from the folds' test images. The folders are in order, from fold 0."""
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
    metrics = compute_metrics(record, pooled)
    # Each fold's network has its own feature space, so only one can be drawn.
    write_predictions(folder, record.classes, pooled, read_feature_sample(fold_folders[0]))
    write_json(folder / "metrics.json", metrics)
    return metrics
