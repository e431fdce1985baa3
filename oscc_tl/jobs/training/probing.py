"""Fits a job's probe, and makes it the network's head."""

from functools import partial

import numpy as np
from scipy.special import log_softmax
from sklearn.metrics import confusion_matrix

from oscc_tl.features.probe import Probe, fit_probe
from oscc_tl.jobs.training.planning import Job
from oscc_tl.runs.record import ProbeRecord
from oscc_tl.stats.scores import unit_numbers
from oscc_tl.terminal.console import say
from oscc_tl.training.epochs import validation_scores


def probe_for(job: Job, vectors: np.ndarray) -> Probe:
    settings, dataset = job.record.settings, job.dataset
    folds_of = partial(dataset.inner_folds, settings=settings)
    last_width, target = job.network.backbone.outputs[0].shape[-1], job.record.target
    truth, units = target.truth(job.table), unit_numbers(job.table["group"].to_numpy(str))
    return fit_probe(vectors, truth, job.rows("train"), folds_of, target, last_width, units)


def start_from_probe(job: Job, vectors: np.ndarray) -> dict[str, float]:
    """Returns the probe's validation scores, as an epoch's are counted, if it has any."""
    probe = job.probe = probe_for(job, vectors)
    job.network.head.get_layer("standardise").set_weights([probe.centre, probe.spread])
    job.network.head.get_layer("logits").set_weights([probe.kernel, probe.bias])

    val = job.rows("val")
    scores = _validated(probe.logits(vectors[val]), job.dataset.labels[val]) if len(val) else {}
    views = job.record.settings.test_views
    job.record.training.probe = ProbeRecord(
        strength=probe.strength, last_share=probe.last_share, views=views, **scores
    )
    return scores


def _validated(logits: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    loss = -float(log_softmax(logits, axis=1)[np.arange(len(labels)), labels].mean())
    confusion = confusion_matrix(labels, logits.argmax(axis=1), labels=np.arange(logits.shape[1]))
    scores = validation_scores(confusion, loss)
    say(f"probe  val loss {loss:.4f}  val accuracy {scores['val_accuracy']:.3f}")
    return scores
