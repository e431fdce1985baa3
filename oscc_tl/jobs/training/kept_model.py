"""Calibrates the model that training kept, saves it, and scores it on what it has not seen."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import keras
import numpy as np

from oscc_tl.features.probe import Probe
from oscc_tl.inference.novelty import REFERENCE_IMAGES, Familiar
from oscc_tl.jobs.training.bag_inputs import BagInputs
from oscc_tl.jobs.training.image_inputs import ImageInputs
from oscc_tl.jobs.training.planning import Job
from oscc_tl.models.classifier import Answers, output_layer
from oscc_tl.runs.names import FROZEN, HEAD, MODEL
from oscc_tl.runs.predictions import Predictions
from oscc_tl.runs.record import Calibration
from oscc_tl.runs.results import calibrate, write_results
from oscc_tl.storage.files import atomic
from oscc_tl.training.preparation import evenly_spaced

Inputs = ImageInputs | BagInputs


def _calibrate(job: Job, logits: np.ndarray, rows: np.ndarray, helper: Probe | None) -> Calibration:
    if helper is None:
        return calibrate(job.record, job.table, rows, logits)
    logits = np.concatenate([logits, helper.rehearsed_logits])
    rows = np.concatenate([rows, helper.rehearsed_rows])
    return calibrate(job.record, job.table, rows, logits, len(helper.rehearsed_rows))


def _files(
    folder: Path, job: Job, inputs: Inputs, top: Path | None, output: Answers
) -> dict[Path, keras.Model]:
    if top is None or not (isinstance(inputs, ImageInputs) and inputs.folds_share_network):
        return {folder / MODEL: inputs.classifier(output)}
    shared = {} if (top / FROZEN).exists() else {top / FROZEN: inputs.frozen_part()}
    return shared | {folder / HEAD: job.network.head}


def _save(files: dict[Path, keras.Model]) -> None:
    for path, model in files.items():
        with atomic(path) as partial:
            model.save(partial)


def write_model_and_results(folder: Path, job: Job, inputs: Inputs, top: Path | None) -> None:
    record = job.record
    kept = job.probe if record.training.best_epoch == 0 else None
    held = job.rows("val", "calibration", "test")
    split = job.table["split"].to_numpy(str)[held]
    sample = inputs.outputs(evenly_spaced(job.rows("train"), REFERENCE_IMAGES), kept)
    outputs = inputs.outputs(held, kept)

    tuning = split == ("calibration" if "calibration" in split else "val")
    # A validation split is small, and often easier than new patients. A probe has already scored
    # its training images without their groups, which gives several times the evidence.
    helper = None if "calibration" in split else kept
    record.calibration = _calibrate(job, outputs.logits[tuning], held[tuning], helper)
    output = output_layer(record.target, record.calibration)

    with ThreadPoolExecutor(1) as background:
        saving = background.submit(_save, _files(folder, job, inputs, top, output))
        familiar = Familiar(sample.features, sample.colour, np.ones(2))
        # No label is read, and no score depends on these limits.
        unseen = split == ("val" if "val" in split else "test")
        familiar.fit_limits(outputs.features[unseen], outputs.colour[unseen])
        familiar.save(folder)
        predictions = Predictions.of(
            record.target,
            job.table.iloc[held],
            outputs.logits,
            record.calibration,
            inputs.baselines(held),
        )
        write_results(folder, record, predictions, outputs.features)
        shown = split == ("test" if "test" in split else "val")
        inputs.write_examples(
            folder, held[shown], predictions.take(shown), outputs.attention[shown]
        )
        saving.result()
