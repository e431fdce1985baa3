"""Fits a job's probe, makes it the head, and goes back to it if attention shows no gain."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
from sklearn.metrics import confusion_matrix

from oscc_tl.jobs.training.inputs import Inputs
from oscc_tl.jobs.training.job import Job
from oscc_tl.runs.checkpoint import FitState
from oscc_tl.runs.record import ProbeRecord
from oscc_tl.stats.gain import least_gain
from oscc_tl.stats.scores import unit_numbers
from oscc_tl.tasks.task import Task
from oscc_tl.training.epochs import validation_scores
from oscc_tl.training.linear_probe import Probe, fit_probe
from oscc_tl.training.losses import validation_order

# A few easy patients reward a model for nothing but confidence.
FEWEST_JUDGES = 10
# In log loss: what 5% less probability for the true class costs.
HARMLESS_LOSS = 0.05


def probe_for(job: Job, vectors: np.ndarray) -> Probe:
    settings, dataset = job.record.settings, job.dataset
    folds_of = partial(dataset.inner_folds, settings=settings)
    last_width = (job.network or job.trained).backbone.outputs[0].shape[-1]
    task = job.record.task
    truth, units = task.truth(job.table), unit_numbers(job.table["group"].to_numpy(str))
    train, differences = job.rows("train"), job.reused.restained
    return fit_probe(vectors, truth, train, folds_of, task, last_width, units, differences)


def start_from_probe(job: Job, vectors: np.ndarray) -> dict[str, float]:
    """Returns the probe's validation scores, as an epoch's are counted, if it has any."""
    probe = job.probe = probe_for(job, vectors)
    job.trained.head.get_layer("standardise").set_weights([probe.centre, probe.spread])
    job.trained.head.get_layer("logits").set_weights([probe.kernel, probe.bias])

    task = job.record.task
    val, truth = validation_order(task, job.rows("val")), task.truth(job.table)
    scores = _validated(task, probe.logits(vectors[val]), truth[val]) if len(val) else {}
    views = job.record.settings.test_views
    job.record.training.probe = ProbeRecord(
        strength=probe.strength, last_share=probe.last_share, views=views, **scores
    )
    return scores


def _validated(task: Task, logits: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """In an epoch's batches, since a row's loss may depend on the others there."""
    size = task.settings.batch_size
    batches = (slice(start, start + size) for start in range(0, len(truth), size))
    loss = sum(_losses(task, logits[rows], truth[rows]).sum() for rows in batches) / len(truth)
    scores = {"val_loss": float(loss)}
    if task.by_cross_entropy:
        confusion = confusion_matrix(truth, logits.argmax(axis=1), labels=np.arange(task.width))
        scores = validation_scores(confusion, float(loss))
    return scores


@contextmanager
def attention_on_trial(job: Job, inputs: Inputs, state: FitState) -> Iterator[None]:
    """Around the epochs. Of many, one often does best on a few patients by chance alone."""
    settings, probe, pooling = job.record.settings, job.probe, job.pooling
    if not (probe and pooling and settings.best_by != "last" and settings.loss != "cpls"):
        yield
        return
    start = pooling.backbone.get_weights(), pooling.head.get_weights()
    yield
    val, task = job.rows("val"), job.record.task
    truth, means = task.truth(job.table)[val], inputs.untrained(job).means[val]
    logits = inputs.logits(val)
    gains = _losses(task, probe.logits(means), truth) - _losses(task, logits, truth)
    if not shows_gain(gains, unit_numbers(job.table["group"].to_numpy(str)[val])):
        pooling.backbone.set_weights(start[0])
        pooling.head.set_weights(start[1])
        state.best_epoch = 0


def shows_gain(gains: np.ndarray, patients: np.ndarray) -> bool:
    """Whether the patients' mean fall in loss is above 0, and rules out any real harm."""
    each = np.bincount(patients, gains) / np.bincount(patients)
    if len(each) < FEWEST_JUDGES or each.mean() <= 0:
        return False
    return least_gain(each) > -HARMLESS_LOSS


def _losses(task: Task, logits: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return task.loss(truth, logits, np.ones(len(truth)), np)
