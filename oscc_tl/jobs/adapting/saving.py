"""Writes an adapted run's models, each with what its parent's kept beside it."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from oscc_tl.jobs.adapting.cases import Version
from oscc_tl.predictor.loading import shared_file
from oscc_tl.predictor.saving import saving
from oscc_tl.predictor.trained_run import TrainedRun
from oscc_tl.runs.arrays import read_arrays, write_arrays
from oscc_tl.runs.folder import model_folders
from oscc_tl.runs.names import FITTED_ON, SEEN, TRANSFORMS
from oscc_tl.runs.record import RunRecord, write_record
from oscc_tl.storage.files import atomic
from oscc_tl.storage.tables import write_table

_KNOWN_BY = ["path", "label", "group", "digest", "source"]


def copy_file(source: Path, folder: Path) -> None:
    with atomic(folder / source.name) as partial:
        shutil.copyfile(source, partial)


def save_models(
    out: Path,
    run: TrainedRun,
    version: Version,
    record: RunRecord,
    fitted_on: pd.DataFrame,
    signatures: np.ndarray | None = None,
) -> None:
    """The `run` in memory becomes this `version`. `signatures` are those of the local images."""
    folders = model_folders(out, record)
    frozen = shared_file(run.folders[0]) if len(folders) > 1 else None
    if frozen:
        copy_file(frozen, out)
    fitted_on = fitted_on.filter(_KNOWN_BY).fillna("").assign(split="train")
    write_table(out / FITTED_ON, fitted_on)
    for number, (source, folder) in enumerate(zip(run.folders, folders, strict=True)):
        member, change = run.members[number], version.corrections[number]
        fit = version.calibration if folder == out else version.members[number]
        if folder != out:
            folder.mkdir()
            write_table(folder / FITTED_ON, fitted_on)
            alone = record.model_copy(update={"status": "finished", "calibration": fit}, deep=True)
            assert alone.adaptation
            alone.adaptation.models = 1
            write_record(folder, alone)
        member.scorer.correct(change.slope, change.bias, change.kernel)
        seen = read_arrays(source / SEEN)
        if signatures is not None and "signatures" in seen:
            seen["signatures"] = np.concatenate([seen["signatures"], signatures])
        with saving(replace(member, calibration=fit), record, folder, out if frozen else None):
            write_arrays(folder / SEEN, seen)
            if (source / TRANSFORMS).exists():
                copy_file(source / TRANSFORMS, folder)
