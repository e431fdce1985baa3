"""From a model's logits to a run's result files: what training and evaluation call."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from oscc_tl.runs.folder import model_folders
from oscc_tl.runs.groups import calibrate_groups, write_groups
from oscc_tl.runs.metrics import compute_metrics, main_split
from oscc_tl.runs.names import FINAL, METRICS, RECORD
from oscc_tl.runs.predictions import (
    FeatureSample,
    read_feature_sample,
    read_predictions,
    read_split,
    write_predictions,
)
from oscc_tl.runs.record import RunRecord, read_finished_record
from oscc_tl.runs.result_upgrades import needs_fitting_again
from oscc_tl.storage.files import write_json
from oscc_tl.tasks.calibration import Calibration
from oscc_tl.tasks.calibrator import calibrator_of
from oscc_tl.tasks.joint_model import fit_clinical
from oscc_tl.tasks.metrics import Metrics
from oscc_tl.tasks.predictions import Predictions, join_predictions
from oscc_tl.terminal.console import warn
from oscc_tl.terminal.errors import RunFailed, UserError, some_of

# t-SNE of this many images takes a second or two.
_FEATURE_IMAGES = 600


def _require_finite(logits: np.ndarray) -> None:
    if not np.isfinite(logits).all():
        raise RunFailed("The model's output is not finite. Train with a lower --learning-rate.")


def at_prevalence(record: RunRecord, fit: Calibration, prevalence: float | None) -> Calibration:
    if prevalence is None:
        return fit
    groups = fit.groups and at_prevalence(record, fit.groups, prevalence)
    return (
        calibrator_of(record.task)
        .at_prevalence(fit, prevalence)
        .model_copy(update={"groups": groups})
    )


def calibrate(
    record: RunRecord, table: pd.DataFrame, rows: np.ndarray, logits: np.ndarray, rehearsed: int = 0
) -> Calibration:
    """One model's, from the `logits` of those `rows` of its table that it did not train on."""
    _require_finite(logits)
    fit = _calibrated(record, table, rows, logits, rehearsed)
    if record.settings.clinical:
        fit = _with_columns(record, table, rows, record.task.answers(logits, fit), fit)
    return at_prevalence(record, fit, record.settings.prevalence)


def _with_columns(
    record: RunRecord,
    table: pd.DataFrame,
    rows: np.ndarray,
    answers: np.ndarray,
    image: Calibration,
) -> Calibration:
    """The joint model's, from the `answers` that the image alone gives under its own."""
    model, *unseen = fit_clinical(record.task, table, rows, record.task.logits_of(answers))
    both, alone = (_calibrated(record, table, rows, each, image.rehearsed) for each in unseen)
    both.split, both.clinical, both.alone = image.split, model, {"clinical": alone, "image": image}
    return both


def _calibrated(
    record: RunRecord, table: pd.DataFrame, rows: np.ndarray, logits: np.ndarray, rehearsed: int
) -> Calibration:
    tuning, cohort = table.iloc[rows], table[table["split"] != "test"].fillna("")
    split = next((s for s in ("calibration", "val", "train") if s in set(tuning["split"])), "none")
    part = Predictions.of(record.task, tuning.assign(split=split), logits, Calibration())
    fit = calibrator_of(record.task).calibrate(part, cohort)
    fit.split, fit.count, fit.rehearsed = split, len(rows), rehearsed
    fit.groups = calibrate_groups(replace(part, calibrations=[fit]), cohort)
    return fit


def _calibration_of_folds(record: RunRecord, pooled: Predictions) -> Calibration:
    """For the mean of the folds' models on new data. The folds' own scores never use it."""
    image, table = pooled.by_part("image") if pooled.alone else pooled, pooled.rows
    fit = calibrator_of(record.task).of_folds(image)
    fit.split, fit.count = "folds", len(table)
    fit.groups = calibrate_groups(image, table)
    if pooled.alone:
        everyone = table.assign(split="train"), np.arange(len(table))
        fit = _with_columns(record, *everyone, image.answers, fit)
    return at_prevalence(record, fit, record.settings.prevalence)


def run_calibration(
    folder: Path, aggregate: str | None = None, prevalence: float | None = None
) -> Calibration:
    """What turns a finished run's output on new data into verdicts.

    With an `aggregate`, the groups' part is fitted anew for it.
    """
    record = read_finished_record(folder)
    stored = record.calibration
    if record.kind == "cross-validation" and record.settings.final_fit:
        final = model_folders(folder, record)[0]
        stored = read_finished_record(final).calibration
        # A final model that held nothing out takes the groups' part from the folds.
        if not (stored and stored.split in ("train", "none")):
            return run_calibration(final, aggregate, prevalence)
    elif aggregate and stored and stored.split in ("train", "none") and folder.name == FINAL:
        # Given alone, it has no held-out answers either.
        if not (folder.parent / RECORD).exists():
            raise UserError(
                f"--aggregate {aggregate} is fitted on the folds, which are not beside {folder}. "
                "Give the whole run."
            )
        return run_calibration(folder.parent, aggregate, prevalence)
    if aggregate or needs_fitting_again(stored):
        record.settings = record.settings.model_copy(
            update={"aggregate": aggregate or record.settings.aggregate}
        )
        stored = _refitted(folder, record, stored)
    assert stored
    return at_prevalence(
        record, stored, record.settings.prevalence if prevalence is None else prevalence
    )


def _refitted(folder: Path, record: RunRecord, stored: Calibration | None) -> Calibration:
    try:
        part = replace(read_predictions(folder), task=record.task)
        cohort = read_split(folder)
    except UserError as error:
        warn(f"Nothing can be fitted for groups, or for the folds as a whole: {error}")
        return (stored or Calibration()).model_copy(update={"groups": None})
    if stored is None or (stored.split == "folds" and not record.adaptation):
        return _calibration_of_folds(record, part)
    if record.kind == "single":
        part, cohort = part.of_split(stored.split), cohort[cohort["split"] != "test"]
    return stored.model_copy(update={"groups": calibrate_groups(part, cohort)})


def write_results(
    folder: Path, record: RunRecord, predictions: Predictions, features: np.ndarray
) -> Metrics:
    """Write predictions.csv, groups.csv, details.npz and metrics.json, and return the metrics."""
    _require_finite(predictions.logits)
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


def pool_folds(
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
    pooled = replace(join_predictions(parts), task=record.task)
    if repeated := pooled.rows["path"][pooled.rows["path"].duplicated()].tolist():
        raise UserError(
            f"More than one fold in {folder} tested {some_of(repeated)}, so the folds come from "
            "different splits. Train them again with the same settings."
        )
    if table is not None:
        rows, now = pooled.rows, dict(zip(table["digest"], table["path"], strict=True))
        rows["path"] = rows["path"].where(rows["path"].isin(table["path"]), rows["digest"].map(now))
    if "majority" in pooled.baselines:
        # Each fold's own majority leans against the cases that it lacks, and scores below chance.
        pooled.baselines["majority"][:] = np.bincount(pooled.labels).argmax()
    if not record.settings.final_fit:
        record.calibration = _calibration_of_folds(record, pooled)
    # Each fold's network has its own feature space, so only one can be drawn.
    return write_scores(folder, record, pooled, read_feature_sample(fold_folders[0]))
