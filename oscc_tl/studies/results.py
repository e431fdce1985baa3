"""results.csv: a row for each run of a study."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

import pandas as pd

from oscc_tl.runs.metrics import read_metrics
from oscc_tl.runs.names import fold_folder
from oscc_tl.runs.record import read_record
from oscc_tl.studies.design import Study
from oscc_tl.studies.planning import RUNS, Run
from oscc_tl.studies.running import untimed_mark

SCORES = ("accuracy", "balanced_accuracy", "precision", "recall", "f1", "ece")


def row_of(run: Run) -> dict[str, Any]:
    record, metrics = read_record(run.folder), read_metrics(run.folder)
    test, model, training = metrics["test"], record.model, record.training
    row = run.arm.columns | {"seed": run.settings.seed}
    row |= {score: test[score] for score in (*SCORES, "ece_before_temperature", "ece_floor")}
    row["test_images"] = test["images"]
    row |= {f"val_{score}": metrics.get("val", {}).get(score) for score in SCORES[:2]}
    row |= model.model_dump(include={"parameters", "trainable_parameters", "frozen_depth"})
    folds = [read_record(fold_folder(run.folder, n)) for n in range(record.settings.folds or 0)]
    for key in ("epochs_run", "best_epoch"):
        epochs = [getattr(fold.training, key) for fold in folds]
        row[key] = fmean(epochs) if folds else getattr(training, key)
    timed = not untimed_mark(run).exists()
    # The network's pass is nearly all of a probe's time, and little of a fine-tuning's.
    whole = timed and not (training.vectors_cached and not record.settings.epochs)
    errors = test["mcnemar_one_model"] or {}
    prediction_ms = 1000 * training.prediction_seconds
    return row | {
        "device": training.device,
        "training_seconds": training.seconds if whole else None,
        "prediction_ms": prediction_ms if timed and prediction_ms else None,
        "run": f"{RUNS}/{run.folder.name}",
        # The oral paper's test, of one model's false positives against its false negatives.
        **{f"mcnemar_one_model_{name}": errors.get(name) for name in ("chi2", "p")},
        **{name: errors.get(name) for name in ("false_positives", "false_negatives")},
        "image_size": model.image_size,
        "licence": model.weights.licence,
    }


def with_gains(study: Study, runs: Sequence[Run], results: pd.DataFrame) -> pd.DataFrame:
    """Add what each run gained over its reference's run with the same seed."""
    scores = results["balanced_accuracy"].astype(float)
    by_run = {(run.arm.stem, run.settings.seed): s for run, s in zip(runs, scores, strict=True)}
    references = [by_run[study.reference_of(run.arm).stem, run.settings.seed] for run in runs]
    return results.assign(balanced_accuracy_gain=scores - references)
