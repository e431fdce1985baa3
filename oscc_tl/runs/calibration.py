"""Fits a run's calibration on logits that it held out, with its task's `Calibrator`."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from oscc_tl.messages.errors import RunFailed, UserError
from oscc_tl.messages.events import announce
from oscc_tl.messages.notices import notice
from oscc_tl.runs.folder import model_folders
from oscc_tl.runs.groups import calibrate_groups
from oscc_tl.runs.names import FINAL, RECORD
from oscc_tl.runs.predictions import (
    read_predictions,
    read_split,
)
from oscc_tl.runs.record import RunRecord, read_finished_record
from oscc_tl.runs.result_upgrades import needs_fitting_again
from oscc_tl.tasks.calibration import Calibration
from oscc_tl.tasks.calibrator import calibrator_of
from oscc_tl.tasks.joint_model import fit_clinical
from oscc_tl.tasks.predictions import Predictions


def require_finite(logits: np.ndarray) -> None:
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
    record: RunRecord,
    table: pd.DataFrame,
    rows: np.ndarray,
    logits: np.ndarray,
    out_of_fold: int = 0,
) -> Calibration:
    """One model's, from the `logits` of those `rows` of its table that it did not train on."""
    require_finite(logits)
    fit = _calibrated(record, table, rows, logits, out_of_fold)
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
    record: RunRecord, table: pd.DataFrame, rows: np.ndarray, logits: np.ndarray, out_of_fold: int
) -> Calibration:
    tuning, cohort = table.iloc[rows], table[table["split"] != "test"].fillna("")
    split = next((s for s in ("calibration", "val", "train") if s in set(tuning["split"])), "none")
    part = Predictions.of(record.task, tuning.assign(split=split), logits, Calibration())
    fit = calibrator_of(record.task).calibrate(part, cohort)
    fit.split, fit.count, fit.rehearsed = split, len(rows), out_of_fold
    fit.groups = calibrate_groups(replace(part, calibrations=[fit]), cohort)
    return fit


def calibration_of_folds(record: RunRecord, out_of_fold: Predictions) -> Calibration:
    """For the mean of the folds' models on new data. The folds' own scores never use it."""
    image, table = (
        out_of_fold.by_part("image") if out_of_fold.alone else out_of_fold,
        out_of_fold.rows,
    )
    fit = calibrator_of(record.task).of_folds(image)
    fit.split, fit.count = "folds", len(table)
    fit.groups = calibrate_groups(image, table)
    if out_of_fold.alone:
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
        # A rule that `adapt` fitted for large pictures gives way to the one that is asked for.
        stored = _refitted(folder, record, stored).model_copy(update={"for_pictures": None})
    assert stored
    return at_prevalence(
        record, stored, record.settings.prevalence if prevalence is None else prevalence
    )


def _refitted(folder: Path, record: RunRecord, stored: Calibration | None) -> Calibration:
    try:
        part = replace(read_predictions(folder), task=record.task)
        cohort = read_split(folder)
    except UserError as error:
        announce(notice("calibration_not_refitted", error=error))
        return (stored or Calibration()).model_copy(update={"groups": None})
    if stored is None or (stored.split == "folds" and not record.adaptation):
        return calibration_of_folds(record, part)
    if record.kind == "single":
        part, cohort = part.of_split(stored.split), cohort[cohort["split"] != "test"]
    return stored.model_copy(update={"groups": calibrate_groups(part, cohort)})
