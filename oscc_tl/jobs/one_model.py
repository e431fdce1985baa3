"""Trains one model and fills its run folder."""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from oscc_tl.backend import process_index
from oscc_tl.console import progress, say, warn
from oscc_tl.engine.hardware import memory_advice
from oscc_tl.files import atomic
from oscc_tl.inference.novelty import REFERENCE_IMAGES, Familiar
from oscc_tl.inference.scorer import IMAGES_AT_ONCE, Outputs, Scorer
from oscc_tl.jobs.pictures import save_mistakes, save_transform_examples
from oscc_tl.jobs.planning import Job
from oscc_tl.models.classifier import assemble
from oscc_tl.runs.arrays import write_arrays
from oscc_tl.runs.checkpoint import CHECKPOINT, FitState, read_checkpoint, write_checkpoint
from oscc_tl.runs.names import MODEL
from oscc_tl.runs.record import RunRecord, write_record
from oscc_tl.runs.results import HeldOut, fit_calibration, write_results
from oscc_tl.stats.baselines import baseline_predictions
from oscc_tl.stats.calibration import probabilities_of
from oscc_tl.tables import write_table
from oscc_tl.training.fit import fit
from oscc_tl.training.preparation import Prepared, evenly_spaced, fit_fixed_transforms

# Below this mean mass off the diagonal, CPLS's targets are as good as hard labels.
NEAR_IDENTITY = 0.02


def _rows(job: Job, *splits: str) -> np.ndarray:
    return np.flatnonzero(job.table["split"].isin(splits))


def train_model(folder: Path, job: Job, resume: bool) -> None:
    """To `resume` is to go on from any checkpoint. Only the first process writes."""
    settings, writes = job.record.settings, process_index() == 0
    state = read_checkpoint(folder) if resume else FitState()
    if state.history:
        say(f"Resuming after epoch {len(state.history)}.")
    cure = "Lower --batch-size or --image-size"
    with memory_advice(cure + (", or pass --feed stream." if job.plan.feed == "resident" else ".")):
        started, earlier_seconds = time.perf_counter(), state.seconds
        train, val = _rows(job, "train"), _rows(job, "val")
        fixed = fit_fixed_transforms(settings, job.dataset, train)
        with job.network.computing_in(job.plan.precision):
            prepared = Prepared(settings, job.plan, job.network, fixed, job.dataset, train, val)
        save = partial(_save_progress, folder) if writes else lambda state: None
        fit(
            settings, job.plan, job.network, prepared, (train, val), job.dataset.labels, state, save
        )
        del prepared
        job.record.training.seconds = earlier_seconds + time.perf_counter() - started
        if writes:
            _write_training(folder, job, state)
            _write_model_and_results(folder, job, fixed)
            save_transform_examples(folder, settings, fixed, job.dataset, train)
            finish(folder, job.record)


def finish(folder: Path, record: RunRecord) -> None:
    """Write the report, and only then mark the run as finished."""
    write_record(folder, record)
    if record.settings.report:
        from oscc_tl.report.run_report import write_report

        write_report(folder)
    record.status = "finished"
    write_record(folder, record)
    (folder / CHECKPOINT).unlink(missing_ok=True)


def _save_progress(folder: Path, state: FitState) -> None:
    write_checkpoint(folder, state)
    write_table(folder / "history.csv", pd.DataFrame(state.history))


def _write_training(folder: Path, job: Job, state: FitState) -> None:
    record = job.record
    record.training.epochs_run, record.training.best_epoch = len(state.history), state.best_epoch
    write_table(folder / "history.csv", pd.DataFrame(state.history))
    if record.settings.loss in ("cpls", "online"):
        with atomic(folder / "targets.npy") as partial_file:
            np.save(partial_file, np.array(state.matrices[:-1]))
    if record.settings.loss == "cpls":
        used = np.array(state.matrices[record.settings.first_eligible_epoch - 1 : state.best_epoch])
        if 1 - used.diagonal(axis1=1, axis2=2).mean() < NEAR_IDENTITY:
            record.warnings.append(
                "The validation confusion matrix stayed near the identity, so CPLS differed "
                "little from hard labels."
            )
            warn(record.warnings[-1])


def _score(scorer: Scorer, job: Job, rows: np.ndarray) -> Outputs:
    parts = []
    with progress("Scoring", len(rows)) as advance:
        for start in range(0, len(rows), IMAGES_AT_ONCE):
            parts.append(scorer(job.dataset.images(rows[start : start + IMAGES_AT_ONCE])))
            advance(len(parts[-1].logits))
    return Outputs.joined(parts)


def _write_model_and_results(folder: Path, job: Job, fixed: list[Any]) -> None:
    dataset, record = job.dataset, job.record
    classifier = assemble(job.network, fixed, record.settings.test_views)
    scorer = Scorer(classifier)
    train, held = _rows(job, "train"), _rows(job, "val", "calibration", "test")
    split = job.table["split"].to_numpy(str)[held]

    sample = _score(scorer, job, evenly_spaced(train, REFERENCE_IMAGES))
    started = time.perf_counter()
    outputs = _score(scorer, job, held)
    record.training.prediction_seconds = (time.perf_counter() - started) / len(held)

    tuning = "calibration" if "calibration" in split else "val"
    record.calibration = fit_calibration(
        outputs.logits[split == tuning], dataset.labels[held[split == tuning]], record, tuning
    )
    classifier.get_layer("probabilities").temperature.assign(record.calibration.temperature)

    with atomic(folder / MODEL) as partial_file, ThreadPoolExecutor(1) as background:
        saving = background.submit(classifier.save, partial_file)
        familiar = Familiar(sample.features, sample.colour, np.ones(2))
        familiar.fit_limits(outputs.features[split == "val"], outputs.colour[split == "val"])
        familiar.save(folder)
        # What `evaluate` needs for its colour baseline and its search for training images.
        seen = _rows(job, "train", "val", "calibration")
        kept = {"colour": dataset.colour[train], "labels": dataset.labels[train]}
        write_arrays(folder / "seen.npz", kept | {"signatures": dataset.signatures[seen]})

        baselines = baseline_predictions(
            dataset.colour[train], dataset.labels[train], dataset.colour[held]
        )
        held_out = HeldOut(job.table.iloc[held], outputs.logits, outputs.features, *baselines)
        write_results(folder, record, held_out)
        shown = split == ("test" if "test" in split else "val")
        probabilities = probabilities_of(outputs.logits[shown], record.calibration.temperature)
        attention = outputs.attention[shown] if scorer.explains else None
        save_mistakes(folder, dataset, held[shown], probabilities, attention)
        saving.result()
