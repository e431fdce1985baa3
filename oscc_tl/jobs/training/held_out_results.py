"""Calibrates the model that training kept, saves it, and scores it on what it has not seen."""

import time
from functools import partial
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd

from oscc_tl.data.dataset import Bags, evenly_spaced
from oscc_tl.images.shifts import TRIALS
from oscc_tl.jobs.baselines import baselines_of
from oscc_tl.jobs.outlines import Comparison, save_examples
from oscc_tl.jobs.pictures import save_mistakes, save_transform_examples
from oscc_tl.jobs.training.inputs import Inputs
from oscc_tl.jobs.training.job import Job
from oscc_tl.jobs.training.probe_step import probe_for
from oscc_tl.messages.events import progress
from oscc_tl.predictor.ensemble import Member
from oscc_tl.predictor.grad_cam import GradCam, has_map, overlay
from oscc_tl.predictor.loading import load_model
from oscc_tl.predictor.out_of_distribution import REFERENCE_IMAGES, OutOfDistributionDetector
from oscc_tl.predictor.outlining import outline
from oscc_tl.predictor.pooling import case_logits, pool_cases
from oscc_tl.predictor.predictor import Predictor
from oscc_tl.predictor.saving import saving
from oscc_tl.predictor.scorer import Scorer
from oscc_tl.process.cache import NO_CACHE, Cache
from oscc_tl.runs.arrays import read_arrays, write_arrays
from oscc_tl.runs.calibration import calibrate
from oscc_tl.runs.groups import SUMMED_UP, with_tile_counts
from oscc_tl.runs.names import (
    HEAD,
    MISTAKES,
    SEEN,
    VECTORS,
    fold_folder,
)
from oscc_tl.runs.predictions import read_predictions
from oscc_tl.runs.results import write_results
from oscc_tl.tasks.calibration import Calibration
from oscc_tl.tasks.predictions import Predictions


def write_model_and_results(folder: Path, job: Job, inputs: Inputs, top: Path | None) -> None:
    """`top` is the folder of the cross-validation that this model is a fold of."""
    held = job.rows("val", "calibration", "test")
    sample = evenly_spaced(job.rows("train"), REFERENCE_IMAGES)
    bags = inputs.current(np.concatenate([held, sample]))
    record, scorer = job.record, inputs.scorer()
    if record.data.cut:
        record.data.cut.tiles = int(np.median(bags.counts[bags.counts > 0]))
    record.training.prediction_seconds = job.reused.seconds_a_case

    features = pool_cases(scorer, inputs.cases(bags, sample))[:, : scorer.feature_width]
    detector = OutOfDistributionDetector(features, bags.colour[sample], np.ones(2))
    record.calibration = _calibration(job, scorer, inputs, bags)
    member = Member(scorer, detector, record.calibration)
    predictor, scores = Predictor(record, [member], record.calibration), None
    if len(held):
        started = time.perf_counter()
        scores = predictor.score(inputs.cases(bags, held))
        if scorer.attends:
            record.training.prediction_seconds += (time.perf_counter() - started) / len(held)
        features = np.concatenate([scores.features, features])
        # No label is read, and no score depends on these limits.
        unseen = np.isin(held, _first_split(job, "val", "test"))
        detector.fit_limits(scores.features[unseen], bags.colour[held[unseen]])
    elif top:
        folds = (fold_folder(top, fold) for fold in range(record.settings.folds or 0))
        detector.limits = np.mean(
            [OutOfDistributionDetector.load(fold).limits for fold in folds], axis=0
        )

    shared_in, copy_in = top if job.shares_network else None, top if job.is_final else None
    with saving(member, record, folder, shared_in, copy_in):
        write_arrays(folder / SEEN, seen := _seen(job, inputs))
        _write_vectors(folder, job, inputs, top, np.concatenate([held, sample]), features)
        if job.network:
            train = job.rows("train")
            save_transform_examples(folder, record.settings, inputs.fixed, job.pictures, train)
        if scores and record.task.by_patch:
            write_results(folder, record, part := _outlined(folder, job, predictor, held), features)
            if not top:
                shown = np.isin(held, _first_split(job, "test", "val"))
                save_examples(folder, job.pictures, part.take(shown))
        elif scores:
            predictions = _predictions(job, inputs, held, scores.logits, seen)
            maps = list(map(partial(inputs.tile_map, predictor, bags), held, scores.logits))
            write_results(folder, record, with_tile_counts(predictions, maps), features)
            shown = np.isin(held, _first_split(job, "test", "val"))
            grad_cam = None if shared_in else _grad_cam(job, scorer)
            part, maps = predictions.take(shown), list(compress(maps, shown))
            save_mistakes(folder, job.dataset, held[shown], part, grad_cam, maps)


def _outlined(folder: Path, job: Job, predictor: Predictor, rows: np.ndarray) -> Predictions:
    task, kept, table = job.record.task, job.reused.kept_patches, job.table.iloc[rows]
    assert kept
    comparison, areas, columns = Comparison(task, folder), [], []
    with progress("outlining", len(rows)) as advance:
        for row in rows:
            found = outline(predictor, kept, job.pictures.case(row))
            comparison.add(found, job.table.iloc[row])
            areas.append(found.areas)
            columns.append(found.columns(task.classes))
            advance(1)
    table = table.assign(**pd.DataFrame(columns, table.index))
    logits = task.logits_of(np.array(areas))
    return comparison.with_overlaps(Predictions.of(task, table, logits, predictor.calibration))


def _first_split(job: Job, wanted: str, otherwise: str) -> np.ndarray:
    return rows if len(rows := job.rows(wanted)) else job.rows(otherwise)


def _calibration(job: Job, scorer: Scorer, inputs: Inputs, bags: Bags) -> Calibration:
    if job.record.task.by_patch:
        return Calibration()
    rows, probe = _first_split(job, "calibration", "val"), job.probe
    each = [case_logits(scorer, case.vectors) for case in inputs.cases(bags, rows)]
    logits = np.array(each, "float32").reshape(len(rows), job.record.task.width)
    if not probe or len(job.rows("calibration")) or job.record.training.best_epoch:
        return calibrate(job.record, job.table, rows, logits)
    # A validation split is small, and often easier than new patients. A probe has already scored
    # its training cases without their groups, which gives several times the evidence.
    logits = np.concatenate([logits, probe.out_of_fold_logits])
    rows = np.concatenate([rows, probe.out_of_fold_rows])
    return calibrate(job.record, job.table, rows, logits, len(probe.out_of_fold_rows))


def _seen(job: Job, inputs: Inputs) -> dict[str, np.ndarray]:
    """What the baselines and `evaluate` need of the training data."""
    dataset, train = job.dataset, job.rows("train")
    known = {
        "labels": dataset.labels[train],
        "colour": dataset.colour_of(train),
        "signatures": dataset.signatures_of(job.rows("train", "val", "calibration")),
    }
    seen = {name: array for name, array in known.items() if array is not None}
    if job.pooling or job.lesion:
        # The probe on each bag's mean is a baseline even where the head began at random.
        seen |= (job.probe_on_mean or probe_for(job, inputs.untrained(job).means)).arrays()
    return seen


def _predictions(
    job: Job, inputs: Inputs, rows: np.ndarray, logits: np.ndarray, seen: dict[str, np.ndarray]
) -> Predictions:
    record, table = job.record, job.table.iloc[rows]
    assert record.calibration
    if job.scored_by_tile:
        table = table.assign(**{SUMMED_UP: np.isin(rows, list(job.scored_by_tile))})
    means = inputs.untrained(job).means[None, rows] if job.pooling or job.lesion else None
    baselines = baselines_of([record.task], [seen], means, job.dataset.colour_of(rows))
    predictions = Predictions.of(record.task, table, logits, record.calibration, baselines)
    predictions.shifted = _shifted(job, inputs.scorer(), rows, logits)
    return predictions


def _shifted(
    job: Job, scorer: Scorer, rows: np.ndarray, logits: np.ndarray
) -> dict[str, np.ndarray]:
    """Each trial's logits, for those of `rows` that are test cases of its sample."""
    record, tried = job.record, job.reused.tried
    if not (record.settings.report and job.network and record.calibration):
        return {}
    # A few shifted tiles tell how a slide's mean would move, and not whether a lesion would show.
    if (record.training.lesion_share or 0) > 0.5:
        return {}
    own = np.isin(rows, [*tried]) & np.isin(rows, job.rows("test"))
    found = np.full((len(TRIALS), *logits.shape), np.nan, "float32")
    for trial, differences in enumerate(
        map(np.array, zip(*map(tried.get, rows[own]), strict=True))
    ):
        moved = logits[own] + scorer.moved_by(differences)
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
    settings = job.record.settings
    if not (settings.report and has_map(scorer)) or job.dataset.cut_rows:
        return None
    # With its maps kept, a repeat does not run the network at all.
    cache = NO_CACHE if settings.fine_tunes else Cache(scorer.encoder(1).key, settings.cache_gb)
    return GradCam([scorer], job.record.task, cache)


def explain_mistakes_of_folds(top: Path, job: Job, folders: list[Path]) -> None:
    """Where folds share the network, it runs only on the mistakes that the report shows."""
    if not (job.shares_network and (grad_cam := _grad_cam(job, Inputs(job).scorer()))):
        return
    out_of_fold = read_predictions(top)
    row_of = {digest: row for row, digest in enumerate(job.table["digest"])}
    rows = np.array([row_of[digest] for digest in out_of_fold.column("digest")])
    save_mistakes(top, job.dataset, rows, out_of_fold, None)
    saved = read_arrays(top / MISTAKES)
    overlays, logits = (
        saved["images"].copy(),
        dict(zip(out_of_fold.column("path"), out_of_fold.logits, strict=True)),
    )
    for folder in folders:
        tested = read_predictions(folder).of_split("test").column("path")
        if (own := np.isin(saved["paths"], tested)).any():
            assert job.network
            job.network.head.set_weights(load_model(folder / HEAD).get_weights())
            maps = grad_cam(overlays[own], np.array([logits[path] for path in saved["paths"][own]]))
            overlays[own] = list(map(overlay, overlays[own], maps))
    write_arrays(top / MISTAKES, saved | {"overlays": overlays})
