"""Trains one model: the probe, then the epochs, then its run folder."""

import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from oscc_tl.engine.hardware import memory_advice
from oscc_tl.jobs.run_files import finish
from oscc_tl.jobs.training.held_out_results import write_model_and_results
from oscc_tl.jobs.training.inputs import Inputs
from oscc_tl.jobs.training.job import Job
from oscc_tl.jobs.training.patch_inputs import PatchInputs
from oscc_tl.jobs.training.probe_step import start_from_probe
from oscc_tl.messages.events import announce
from oscc_tl.messages.notices import notice
from oscc_tl.process.backend import process_index
from oscc_tl.runs.checkpoint import HISTORY_COLUMNS, FitState, read_checkpoint, write_checkpoint
from oscc_tl.runs.names import HISTORY, TARGETS
from oscc_tl.runs.record import RunRecord
from oscc_tl.storage.files import atomic
from oscc_tl.storage.tables import write_table
from oscc_tl.terminal.console import say
from oscc_tl.training.fit import fit

# Below this mean mass off the diagonal, CPLS's targets are as good as hard labels.
NEAR_IDENTITY = 0.02


def train_model(folder: Path, job: Job, resume: bool, top: Path | None = None) -> None:
    """To `resume` is to go on from any checkpoint. Only the first process writes.

    `top` is the folder of the cross-validation that this model is a fold of.
    """
    settings, writes = job.record.settings, process_index() == 0
    state = read_checkpoint(folder) if resume else FitState()
    if state.history:
        announce(notice("resuming", epoch=len(state.history)))
    cure = "Lower --batch-size or --image-size"
    with memory_advice(
        cure + (", or pass --feed stream." if job.resources.feed == "resident" else ".")
    ):
        started, earlier_seconds = time.perf_counter(), state.seconds
        inputs = PatchInputs(job) if job.record.task.by_patch else Inputs(job)
        tuned = job.as_tuned()
        if settings.head_start == "probe":
            scores = start_from_probe(tuned, inputs.untrained(tuned))
            state.start = state.start or scores
        if settings.epochs:
            save = partial(_save_progress, folder) if writes else lambda state: None
            prepared, rows = inputs.prepared(tuned), (tuned.rows("train"), tuned.rows("val"))
            truth = job.record.task.truth(tuned.table)
            fit(job.record.task, job.resources, job.trained, prepared, rows, truth, state, save)
        if job.network and job.pooling:
            job.network.head.set_weights(job.pooling.head.get_weights())
        job.record.training.seconds = earlier_seconds + time.perf_counter() - started
        if writes:
            _write_training(folder, job.record, state)
            write_model_and_results(folder, job, inputs, top)
            # Its report would take longer than such a fold does. `report` draws one on request.
            is_quick = job.shares_network or not job.record.settings.epochs
            finish(folder, job.record, report=not (top and is_quick))


def say_what_was_kept(members: Sequence[RunRecord]) -> None:
    """Of one model, or of the folds."""
    if not members[0].settings.epochs:
        return
    kept = [member.training.best_epoch for member in members]
    probe = ". 0 is the probe, over which no epoch showed a gain" if not all(kept) else ""
    each = " in each fold" if len(kept) > 1 else ""
    say(f"\nEpoch kept{each}: {', '.join(map(str, kept))}{probe}. {HISTORY} has every epoch.")


def _write_history(folder: Path, state: FitState) -> None:
    write_table(folder / HISTORY, pd.DataFrame(state.history, columns=HISTORY_COLUMNS))


def _save_progress(folder: Path, state: FitState) -> None:
    _write_history(folder, state)
    write_checkpoint(folder, state)


def _write_training(folder: Path, record: RunRecord, state: FitState) -> None:
    record.training.epochs_run, record.training.best_epoch = len(state.history), state.best_epoch
    _write_history(folder, state)
    if record.settings.loss in ("cpls", "online"):
        with atomic(folder / TARGETS) as partial_file:
            np.save(partial_file, np.array(state.matrices[:-1]))
    if record.settings.loss == "cpls":
        used = np.array(state.matrices[record.settings.first_eligible_epoch - 1 : state.best_epoch])
        if 1 - used.diagonal(axis1=1, axis2=2).mean() < NEAR_IDENTITY:
            record.notices.append(notice("cpls_near_identity"))
            announce(record.notices[-1])
