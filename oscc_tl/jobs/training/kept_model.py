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
from oscc_tl.runs.names import FROZEN, HEAD, MODEL
from oscc_tl.runs.record import Calibration
from oscc_tl.runs.results import HeldOut, fit_calibration, write_results
from oscc_tl.stats.calibration import probabilities_of
from oscc_tl.storage.files import atomic
from oscc_tl.training.preparation import evenly_spaced

Inputs = ImageInputs | BagInputs


def _calibrate(job: Job, logits: np.ndarray, rows: np.ndarray, helper: Probe | None) -> Calibration:
    split = job.table["split"].iloc[rows[0]] if len(rows) else "train"
    if helper is None:
        return fit_calibration(logits, job.dataset.labels[rows], job.record, split)
    logits = np.concatenate([logits, helper.rehearsed_logits])
    if not len(logits):
        return Calibration(split="none", temperature=1.0)
    labels = job.dataset.labels[np.concatenate([rows, helper.rehearsed_rows])]
    calibration = fit_calibration(logits, labels, job.record, split)
    return calibration.model_copy(update={"rehearsed": len(helper.rehearsed_rows)})


def _files(
    folder: Path, job: Job, inputs: Inputs, top: Path | None, temperature: float
) -> dict[Path, keras.Model]:
    if top is None or not (isinstance(inputs, ImageInputs) and inputs.folds_share_network):
        return {folder / MODEL: inputs.classifier(temperature)}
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
    temperature = record.calibration.temperature

    with ThreadPoolExecutor(1) as background:
        saving = background.submit(_save, _files(folder, job, inputs, top, temperature))
        familiar = Familiar(sample.features, sample.colour, np.ones(2))
        # No label is read, and no score depends on these limits.
        unseen = split == ("val" if "val" in split else "test")
        familiar.fit_limits(outputs.features[unseen], outputs.colour[unseen])
        familiar.save(folder)
        held_out = HeldOut(
            job.table.iloc[held], outputs.logits, outputs.features, *inputs.baselines(held)
        )
        if helper:
            held_out.rehearsed = job.table.iloc[helper.rehearsed_rows], helper.rehearsed_logits
        write_results(folder, record, held_out)
        shown = split == ("test" if "test" in split else "val")
        probabilities = probabilities_of(outputs.logits[shown], temperature)
        inputs.write_examples(folder, held[shown], probabilities, outputs.attention[shown])
        saving.result()
