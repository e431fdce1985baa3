"""From predictions to a run's result files: what training and evaluation call."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from oscc_tl.messages.errors import UserError, some_of
from oscc_tl.runs.calibration import calibration_of_folds, require_finite
from oscc_tl.runs.groups import write_groups
from oscc_tl.runs.metrics import compute_metrics, main_split
from oscc_tl.runs.names import METRICS
from oscc_tl.runs.predictions import (
    FeatureSample,
    read_feature_sample,
    read_predictions,
    write_predictions,
)
from oscc_tl.runs.record import RunRecord
from oscc_tl.storage.files import write_json
from oscc_tl.tasks.metrics import Metrics
from oscc_tl.tasks.predictions import Predictions, join_predictions

# t-SNE of this many images takes a second or two.
_FEATURE_IMAGES = 600


def write_results(
    folder: Path, record: RunRecord, predictions: Predictions, features: np.ndarray
) -> Metrics:
    """Write predictions.csv, groups.csv, details.npz and metrics.json, and return the metrics."""
    require_finite(predictions.logits)
    splits = predictions.rows["split"]
    candidates = np.flatnonzero(splits == main_split(set(splits)))
    rows = np.sort(np.random.default_rng(0).permutation(candidates)[:_FEATURE_IMAGES])
    chosen = features[rows].astype(np.float32)
    sample = FeatureSample(
        # One factor for all keeps float16 from overflowing, and t-SNE does not see it.
        (chosen / (np.abs(chosen).max() or 1)).astype(np.float16),
        pd.Index(record.classes).get_indexer(predictions.rows["label"].iloc[rows]),
    )
    return write_scores(folder, record, replace(predictions, task=record.task), sample)


def write_scores(
    folder: Path, record: RunRecord, predictions: Predictions, sample: FeatureSample
) -> Metrics:
    metrics = compute_metrics(record, predictions)
    write_predictions(folder, predictions, sample)
    write_groups(folder, predictions)
    write_json(folder / METRICS, metrics)
    return metrics


def join_folds(
    folder: Path, record: RunRecord, fold_folders: Sequence[Path], table: pd.DataFrame | None = None
) -> Metrics:
    """Write the same files from the folds' test images. The folders are in order, from fold 0.

    The record gains the calibration of the folds as a whole, so write it afterwards. Files that
    moved while the run was stopped take their paths from its `table`.
    """
    parts = [read_predictions(fold).of_split("test") for fold in fold_folders]
    for number, part in enumerate(parts):
        if "fold" not in part.rows:
            part.rows["fold"] = str(number)
    out_of_fold = replace(join_predictions(parts), task=record.task)
    if repeated := out_of_fold.rows["path"][out_of_fold.rows["path"].duplicated()].tolist():
        raise UserError(
            f"More than one fold in {folder} tested {some_of(repeated)}, so the folds come from "
            "different splits. Train them again with the same settings."
        )
    if table is not None:
        rows, now = out_of_fold.rows, dict(zip(table["digest"], table["path"], strict=True))
        rows["path"] = rows["path"].where(rows["path"].isin(table["path"]), rows["digest"].map(now))
    if "majority" in out_of_fold.baselines:
        # Each fold's own majority leans against the cases that it lacks, and scores below chance.
        out_of_fold.baselines["majority"][:] = np.bincount(out_of_fold.labels).argmax()
    if not record.settings.final_fit:
        record.calibration = calibration_of_folds(record, out_of_fold)
    # Each fold's network has its own feature space, so only one can be drawn.
    return write_scores(folder, record, out_of_fold, read_feature_sample(fold_folders[0]))
