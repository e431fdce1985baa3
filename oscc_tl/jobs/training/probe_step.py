"""Fits a job's probe, makes it the head, and fits any lesion head beside it."""

from functools import partial

import numpy as np
from sklearn.metrics import confusion_matrix

from oscc_tl.data.dataset import Bags
from oscc_tl.data.splitting.splits import inner_folds
from oscc_tl.jobs.training.job import Job
from oscc_tl.messages.errors import UserError
from oscc_tl.runs.record import ProbeRecord
from oscc_tl.stats.scores import unit_numbers
from oscc_tl.tasks.task import Folds, Task
from oscc_tl.training.epochs import validation_scores
from oscc_tl.training.lesion_fit import fit_lesion_head
from oscc_tl.training.linear_probe import Probe, fit_probe
from oscc_tl.training.losses import validation_order
from oscc_tl.training.patch_sample import PatchSample


def probe_for(job: Job, vectors: np.ndarray) -> Probe:
    settings, dataset = job.record.settings, job.dataset
    folds_of = partial(dataset.inner_folds, settings=settings)
    last_width = (job.network or job.trained).backbone.outputs[0].shape[-1]
    task = job.record.task
    truth, units = task.truth(job.table), unit_numbers(job.table["group"].to_numpy(str))
    train, differences = job.rows("train"), job.reused.restained
    return fit_probe(vectors, truth, train, folds_of, task, last_width, units, differences)


def _probe_of_patches(job: Job, sample: PatchSample) -> Probe:
    task, table = job.record.task, job.table.reset_index(drop=True)
    train = np.flatnonzero(np.isin(sample.owners, job.rows("train")))
    if np.count_nonzero(sample.truth[train].sum(axis=0)) < 2:
        raise UserError(
            "In the training pictures, the outlines do not part the tissue into two classes. "
            "Check that they lie on tissue, and leave some of it out."
        )
    # A picture's patches stay together, even where it has no group.
    table["group"] = table["group"].where(table["group"] != "", table["digest"])

    def folds_of(patches: np.ndarray) -> Folds:
        owners, given = sample.owners[patches], job.dataset.given_folds
        labels = np.take(task.classes, sample.truth[patches].argmax(axis=1))
        rows = table.iloc[owners].assign(label=labels)
        given = None if given is None else given.iloc[owners]
        return inner_folds(rows, given, task.settings.seed, task.settings.split_by)

    differences = sample.restained
    return fit_probe(sample.vectors, sample.truth, train, folds_of, task, differences=differences)


def _beside_lesion_head(job: Job, bags: Bags, probe: Probe) -> Probe:
    """Returns the probe times its weight."""
    task, units = job.record.task, unit_numbers(job.table["group"].to_numpy(str))
    truth, train = task.truth(job.table), job.rows("train")
    both = fit_lesion_head(bags.read, truth, units, train, probe, task, job.reused.restained)
    job.lesion, job.record.training.lesion_share = both.lesion, both.lesion_share
    return both.probe


def start_from_probe(job: Job, bags: Bags) -> dict[str, float]:
    """Returns the probe's validation scores, as an epoch's are counted, if it has any."""
    vectors, patches = bags.means, job.reused.patches
    probe = _probe_of_patches(job, patches) if patches else probe_for(job, vectors)
    job.probe_on_mean = probe
    probe = job.probe = _beside_lesion_head(job, bags, probe) if job.fits_lesion_head else probe
    job.trained.head.get_layer("standardise").set_weights([probe.centre, probe.spread])
    job.trained.head.get_layer("logits").set_weights([probe.kernel, probe.bias])

    task = job.record.task
    val, truth = validation_order(task, job.rows("val")), task.truth(job.table)
    logits = job.probe_on_mean.logits(vectors[val])
    scores = _validated(task, logits, truth[val]) if len(val) and not patches else {}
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


def _losses(task: Task, logits: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return task.loss(truth, logits, np.ones(len(truth)), np)
