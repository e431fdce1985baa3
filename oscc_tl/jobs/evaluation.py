"""`evaluate`: a finished run's scores and report on another set."""

from pathlib import Path

import numpy as np
import pandas as pd

from oscc_tl.console import progress, warn
from oscc_tl.data.dataset import Dataset, load_external
from oscc_tl.errors import some_of
from oscc_tl.inference.trained_run import TrainedRun
from oscc_tl.jobs.one_model import finish
from oscc_tl.jobs.pictures import save_mistakes
from oscc_tl.jobs.planning import check_columns, data_record, write_split
from oscc_tl.leakage.copies import find_copies
from oscc_tl.runs.arrays import read_arrays
from oscc_tl.runs.record import write_record
from oscc_tl.runs.results import HeldOut, write_results
from oscc_tl.settings import Settings
from oscc_tl.stats.baselines import baseline_predictions
from oscc_tl.tables import read_table


def _overlap_warnings(run: TrainedRun, dataset: Dataset, signatures: np.ndarray) -> list[str]:
    table = dataset.table
    used = pd.concat(read_table(folder / "split.csv") for folder in run.folders)
    used = used[used["split"] != "test"]
    known = table["digest"].isin(used["digest"]).to_numpy(copy=True)
    known[find_copies(dataset.signatures, signatures)[:, 0]] = True
    warnings = []
    if known.any():
        names = some_of([Path(path).name for path in table["path"][known]], 3)
        warnings.append(
            f"{known.sum():,} of these {len(table):,} images are, or are copies of, images that "
            f"the run trained on or was tuned on ({names}). This is no external validation."
        )
    shared = sorted(set(table["group"]) & set(used["group"]) - {""})
    if shared and dataset.grouping and run.record.data.grouping:
        warnings.append(
            f"The run trained on or was tuned on groups of the same names ({some_of(shared)}). "
            "If those are the same patients or slides, the scores are too high."
        )
    return warnings


def run_evaluation(folder: Path, settings: Settings, out: Path) -> None:
    run = TrainedRun(folder)
    dataset = load_external(settings, run.record.model.image_size, run.record.classes)
    check_columns(dataset, settings.by)
    stored = [read_arrays(member / "seen.npz") for member in run.folders]
    seen = {name: np.concatenate([arrays[name] for arrays in stored]) for name in stored[0]}
    warnings = _overlap_warnings(run, dataset, seen["signatures"]) + dataset.warnings

    rows, parts = np.arange(len(dataset.table)), []
    with progress("Scoring", len(rows)) as advance:
        for done, _, scores in run.score_stream(
            (row, dataset.images(row)[0]) for row in rows[:, None]
        ):
            parts.append(vars(scores).values())
            advance(len(done))
    logits, probabilities, features, attention, novelty = map(
        np.concatenate, zip(*parts, strict=True)
    )
    if np.mean(novelty > 1) > 0.2:
        warnings.append(f"{np.mean(novelty > 1):.0%} of the images are unlike the training data.")
    for warning in warnings:
        warn(warning)

    record = run.record.model_copy(
        update={
            "kind": "evaluation",
            "status": "running",
            "settings": settings,
            "data": data_record(dataset, dataset.table),
            "calibration": run.calibration,
            "warnings": warnings,
        }
    )
    write_record(out, record)
    write_split(out, dataset, dataset.table)
    baselines = baseline_predictions(seen["colour"], seen["labels"], dataset.colour)
    write_results(out, record, HeldOut(dataset.table, logits, features, *baselines))
    save_mistakes(out, dataset, rows, probabilities, attention if run.explains else None)
    finish(out, record)
