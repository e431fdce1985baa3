"""The steps of training a model that depend on its inputs being bags of vectors."""

import time
from dataclasses import replace
from pathlib import Path

import keras
import numpy as np

from oscc_tl.data.dataset import BagSet
from oscc_tl.features.probe import Probe, logits_of
from oscc_tl.inference.scorer import BagScorer, Outputs
from oscc_tl.jobs.training.planning import Job
from oscc_tl.jobs.training.probing import probe_for
from oscc_tl.models.classifier import Answers, assemble_for_bags
from oscc_tl.runs.arrays import write_arrays
from oscc_tl.runs.names import SEEN
from oscc_tl.runs.predictions import Predictions
from oscc_tl.stats.calibration import probabilities_of
from oscc_tl.terminal.console import progress
from oscc_tl.training.bag_feed import PreparedBags
from oscc_tl.training.preparation import evenly_spaced

# The attention's inputs are standardised on this many tiles of this many training bags.
SAMPLE_BAGS = SAMPLE_TILES = 64


def probe_baselines(
    probes: list[dict[str, np.ndarray]], labels: np.ndarray, means: np.ndarray
) -> dict[str, np.ndarray]:
    """The probes' mean probabilities for each bag's mean, and the commonest of the `labels`."""
    each = [probabilities_of(logits_of(probe, means)) for probe in probes]
    majority = np.full(len(means), np.bincount(labels).argmax())
    return {"majority": majority, "probe": np.mean(each, axis=0)}


class BagInputs:
    def __init__(self, job: Job, dataset: BagSet) -> None:
        self._job, self._dataset = job, dataset
        self._scorer: BagScorer | None = None

    def vectors(self) -> np.ndarray:
        return self._dataset.means

    def prepared(self) -> PreparedBags:
        bags = map(self._dataset.bag, evenly_spaced(self._job.rows("train"), SAMPLE_BAGS))
        tiles = np.concatenate([evenly_spaced(bag, SAMPLE_TILES) for bag in bags])
        self._job.network.backbone.get_layer("attention").adapt(tiles)
        return PreparedBags(self._dataset)

    def classifier(self, output: Answers | None = None) -> keras.Model:
        return assemble_for_bags(self._job.network, output)

    def outputs(self, rows: np.ndarray, kept: Probe | None) -> Outputs:
        no_maps = np.zeros((len(rows), 0, 0))
        if kept:
            means = self._dataset.means[rows]
            return Outputs(kept.logits(means), means, no_maps, np.zeros((len(rows), 6), "float32"))
        scorer = self._scorer = self._scorer or BagScorer(self.classifier())
        started, parts = time.perf_counter(), []
        with progress("Scoring", len(rows)) as advance:
            for row in rows:
                outputs = scorer.by_each_head(self._dataset.bag(row)[None])[0]
                parts.append(replace(outputs, attention=no_maps[:1]))
                advance(1)
        self._job.record.training.prediction_seconds = (time.perf_counter() - started) / len(rows)
        return Outputs.joined(parts)

    def _seen(self) -> dict[str, np.ndarray]:
        """The probe on each bag's mean: the baseline, even where the head began at random."""
        job = self._job
        job.probe = job.probe or probe_for(job, self._dataset.means)
        return job.probe.arrays() | {"labels": self._dataset.labels[job.rows("train")]}

    def baselines(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        seen = self._seen()
        return probe_baselines([seen], seen["labels"], self._dataset.means[rows])

    def write_examples(
        self, folder: Path, rows: np.ndarray, part: Predictions, maps: np.ndarray
    ) -> None:
        """`evaluate` takes its baselines from these."""
        write_arrays(folder / SEEN, self._seen())
