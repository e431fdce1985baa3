"""Calibrates the model that training kept, saves it, and scores it on what it has not seen."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import keras
import numpy as np

from oscc_tl.data.dataset import ImageSet, evenly_spaced
from oscc_tl.features.probe import Probe
from oscc_tl.images.shifts import TRIALS
from oscc_tl.inference.grad_cam import GradCam, has_map, overlay
from oscc_tl.inference.loading import load_model
from oscc_tl.inference.novelty import REFERENCE_IMAGES, Familiar
from oscc_tl.inference.scorer import Scorer
from oscc_tl.jobs.baselines import baselines_of
from oscc_tl.jobs.pictures import save_mistakes, save_transform_examples
from oscc_tl.jobs.training.inputs import Inputs
from oscc_tl.jobs.training.job import Job
from oscc_tl.jobs.training.probing import probe_for
from oscc_tl.models.classifier import assemble, assemble_for_bags, frozen_part, output_layer
from oscc_tl.process.cache import NO_CACHE, Cache
from oscc_tl.runs.arrays import read_arrays, write_arrays
from oscc_tl.runs.groups import SUMMED_UP
from oscc_tl.runs.names import (
    ATTENTION,
    FROZEN,
    HEAD,
    MISTAKES,
    MODEL,
    RANGES,
    SEEN,
    VECTORS,
    fold_folder,
)
from oscc_tl.runs.predictions import read_predictions
from oscc_tl.runs.results import calibrate, write_results
from oscc_tl.storage.files import atomic
from oscc_tl.tasks.calibration import Calibration
from oscc_tl.tasks.calibrator import calibrator_of
from oscc_tl.tasks.predictions import Predictions


def _calibrate(job: Job, logits: np.ndarray, rows: np.ndarray, helper: Probe | None) -> Calibration:
    if helper is None:
        return calibrate(job.record, job.table, rows, logits)
    logits = np.concatenate([logits, helper.rehearsed_logits])
    rows = np.concatenate([rows, helper.rehearsed_rows])
    return calibrate(job.record, job.table, rows, logits, len(helper.rehearsed_rows))


def _files(folder: Path, job: Job, inputs: Inputs, top: Path | None) -> dict[Path, keras.Model]:
    record, network, files = job.record, job.network, {}
    assert record.calibration
    output = output_layer(record.task, record.calibration)
    if network is None:
        whole = assemble_for_bags(job.trained, output)
    else:
        whole = assemble(network, inputs.fixed, record.settings.test_views, output)
        if job.pooling:
            files[folder / ATTENTION] = assemble_for_bags(job.pooling, output)
    if top and job.is_final:
        files[top / MODEL] = whole
    if not (top and network and job.shares_network):
        return files | {folder / MODEL: whole}
    if not (top / FROZEN).exists():
        files[top / FROZEN] = frozen_part(network, inputs.fixed)
    return files | {folder / HEAD: network.head}


def _save(files: dict[Path, keras.Model]) -> None:
    for path, model in files.items():
        with atomic(path) as partial:
            model.save(partial)


def _seen(job: Job, inputs: Inputs) -> dict[str, np.ndarray]:
    """What the baselines and `evaluate` need of the training data."""
    dataset, train = job.dataset, job.rows("train")
    seen = {"labels": dataset.labels[train]}
    if isinstance(dataset, ImageSet):
        seen["colour"] = dataset.colour[train]
        seen["signatures"] = dataset.signatures[job.rows("train", "val", "calibration")]
    if job.pooling:
        # The probe on each bag's mean is a baseline even where the head began at random.
        seen |= (job.probe or probe_for(job, inputs.untrained(job).means)).arrays()
    return seen


def write_model_and_results(folder: Path, job: Job, inputs: Inputs, top: Path | None) -> None:
    record, dataset, scorer = job.record, job.dataset, inputs.scorer()
    held = job.rows("val", "calibration", "test")
    split = job.table["split"].to_numpy(str)[held]
    rows = np.concatenate([held, evenly_spaced(job.rows("train"), REFERENCE_IMAGES)])
    vectors, colour = inputs.pooled(rows)
    logits, features = scorer.logits(vectors[: len(held)]), vectors[:, : scorer.feature_width]

    tuning = split == ("calibration" if "calibration" in split else "val")
    # A validation split is small, and often easier than new patients. A probe has already scored
    # its training cases without their groups, which gives several times the evidence.
    helper = None if "calibration" in split or record.training.best_epoch else job.probe
    record.calibration = _calibrate(job, logits[tuning], held[tuning], helper)
    table = job.table.iloc[held]
    if job.summed_up:
        table = table.assign(**{SUMMED_UP: np.isin(held, list(job.summed_up))})
        for position in np.flatnonzero(table[SUMMED_UP]):
            each = scorer.logits(inputs.tiles_of(held[position]))
            tiles = Predictions.of_tiles(record.task, each, record.calibration)
            logits[position] = calibrator_of(record.task).summed_up(tiles)

    with ThreadPoolExecutor(1) as background:
        saving = background.submit(_save, _files(folder, job, inputs, top))
        familiar = Familiar(features[len(held) :], colour[len(held) :], np.ones(2))
        if len(held):
            # No label is read, and no score depends on these limits.
            unseen = np.flatnonzero(split == ("val" if "val" in split else "test"))
            familiar.fit_limits(features[unseen], colour[unseen])
        elif top:
            folds = (fold_folder(top, fold) for fold in range(record.settings.folds or 0))
            familiar.limits = np.mean([Familiar.load(fold).limits for fold in folds], axis=0)
        familiar.save(folder)
        if job.reused.ranges:
            write_arrays(folder / RANGES, job.reused.ranges)
        write_arrays(folder / SEEN, seen := _seen(job, inputs))
        _write_vectors(folder, job, inputs, top, rows, features)
        if isinstance(dataset, ImageSet):
            save_transform_examples(
                folder, record.settings, inputs.fixed, dataset, job.rows("train")
            )
        if len(held):
            means = inputs.untrained(job).means[None, held] if job.pooling else None
            whole = dataset.colour[held] if isinstance(dataset, ImageSet) else None
            predictions = Predictions.of(
                record.task,
                table,
                logits,
                record.calibration,
                baselines_of([record.task], [seen], means, whole),
            )
            predictions.shifted = _shifted(job, scorer, held, logits)
            write_results(folder, record, predictions, features)
            shown = split == ("test" if "test" in split else "val")
            grad_cam = None if top and job.shares_network else _grad_cam(job, scorer)
            save_mistakes(folder, dataset, held[shown], predictions.take(shown), grad_cam)
        saving.result()


def _shifted(
    job: Job, scorer: Scorer, rows: np.ndarray, logits: np.ndarray
) -> dict[str, np.ndarray]:
    """Each trial's logits, for those of `rows` that are test cases of its sample."""
    record, tried = job.record, job.reused.tried
    if not (record.settings.report and job.network and record.calibration):
        return {}
    own = np.isin(rows, [*tried]) & np.isin(rows, job.rows("test"))
    found = np.full((len(TRIALS), *logits.shape), np.nan, "float32")
    for trial, moves in enumerate(map(np.array, zip(*map(tried.get, rows[own]), strict=True))):
        moved = logits[own] + scorer.logits(moves) - scorer.logits(0 * moves)
        cases = job.table.iloc[rows[own]]
        found[trial, own] = Predictions.of(record.task, cases, moved, record.calibration).logits
    return dict(zip(TRIALS, found, strict=True))


def _write_vectors(
    folder: Path, job: Job, inputs: Inputs, top: Path | None, rows: np.ndarray, found: np.ndarray
) -> None:
    """Where one network serves every fold, all cases' vectors lie once at the top."""
    if not job.record.settings.fine_tunes:
        rows = np.arange(len(job.table))
        found = inputs.untrained(job).means[:, : found.shape[1]]
        folder = top if top and (job.shares_network or not job.network) else folder
    if not (folder / VECTORS).exists():
        write_arrays(folder / VECTORS, {"rows": rows, "features": found})


def _grad_cam(job: Job, scorer: Scorer) -> GradCam | None:
    of_tiles = isinstance(job.dataset, ImageSet) and not job.dataset.cut
    settings = job.record.settings
    if not (settings.report and of_tiles and has_map(scorer)):
        return None
    # With its maps kept, a repeat does not run the network at all.
    cache = NO_CACHE if settings.fine_tunes else Cache(scorer.encoder(1).key, settings.cache_gb)
    return GradCam([scorer], job.record.task, cache)


def explain_pooled_mistakes(top: Path, job: Job, folders: list[Path]) -> None:
    """Where folds share the network, it runs only on the mistakes that the report shows."""
    if not (job.shares_network and (grad_cam := _grad_cam(job, Inputs(job).scorer()))):
        return
    pooled = read_predictions(top)
    row_of = {digest: row for row, digest in enumerate(job.table["digest"])}
    rows = np.array([row_of[digest] for digest in pooled.column("digest")])
    save_mistakes(top, job.dataset, rows, pooled, None)
    saved = read_arrays(top / MISTAKES)
    overlays, logits = (
        saved["images"].copy(),
        dict(zip(pooled.column("path"), pooled.logits, strict=True)),
    )
    for folder in folders:
        tested = read_predictions(folder).of_split("test").column("path")
        if (own := np.isin(saved["paths"], tested)).any():
            assert job.network
            job.network.head.set_weights(load_model(folder / HEAD).get_weights())
            maps = grad_cam(overlays[own], np.array([logits[path] for path in saved["paths"][own]]))
            overlays[own] = list(map(overlay, overlays[own], maps))
    write_arrays(top / MISTAKES, saved | {"overlays": overlays})
