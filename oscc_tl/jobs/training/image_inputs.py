"""The steps of training a model that depend on its inputs being images."""

import time
from pathlib import Path

import keras
import numpy as np

from oscc_tl.data.dataset import ImageSet
from oscc_tl.features.cache import VectorCache
from oscc_tl.features.encoder import Encoder
from oscc_tl.features.probe import Probe
from oscc_tl.features.vectors import vectors_of
from oscc_tl.inference.scorer import IMAGES_AT_ONCE, Outputs, Scorer, colour_of
from oscc_tl.jobs.pictures import save_mistakes, save_transform_examples, worst_mistakes
from oscc_tl.jobs.training.planning import Job
from oscc_tl.models.classifier import Answers, assemble, frozen_part
from oscc_tl.runs.arrays import write_arrays
from oscc_tl.runs.names import SEEN
from oscc_tl.runs.predictions import Predictions
from oscc_tl.stats.baselines import baseline_predictions
from oscc_tl.terminal.console import progress
from oscc_tl.training.preparation import Prepared, fit_fixed_transforms

# Divides the number of mistakes shown, so that little of the network's time goes on padding.
OVERLAY_BATCH = 4


class ImageInputs:
    def __init__(self, job: Job, dataset: ImageSet) -> None:
        self._job, self._dataset, self._settings = job, dataset, job.record.settings
        self._fixed = fit_fixed_transforms(self._settings, dataset, job.rows("train"))
        if not self.folds_share_network:
            job.reused.scorer = None

    @property
    def folds_share_network(self) -> bool:
        """Each fold fits a stain reference of its own."""
        return not self._settings.epochs and self._settings.stain == "none"

    def vectors(self) -> np.ndarray:
        """Every image's, from the network as it is before training."""
        job, settings, reused = self._job, self._settings, self._job.reused
        if reused.vectors is not None and settings.stain == "none":
            return reused.vectors
        reused.vectors = None
        # The saved model computes in float32, and the probe's predictions are to be its own.
        precision = "float32" if settings.precision == "auto" else settings.precision
        encoder = Encoder(job.network, settings.batch_size, self._fixed, precision)
        limit = int(settings.feature_cache_gb * 1e9)
        cache = VectorCache(encoder.key, encoder.width, limit) if settings.feature_cache else None
        reused.vectors, made = vectors_of(
            self._dataset.images, len(job.table), encoder, settings.test_views, cache
        )
        reused.seconds_an_image = made.seconds_an_image
        job.record.training.vectors_cached = made.cut_short_by_cache
        return reused.vectors

    def prepared(self) -> Prepared:
        job = self._job
        with job.network.computing_in(job.plan.precision):
            rows = job.rows("train"), job.rows("val")
            return Prepared(
                self._settings, job.plan, job.network, self._fixed, self._dataset, *rows
            )

    def classifier(self, output: Answers | None = None) -> keras.Model:
        return assemble(self._job.network, self._fixed, self._settings.test_views, output)

    def frozen_part(self) -> keras.Model:
        return frozen_part(self._job.network, self._fixed)

    def _scorer(self, batch_size: int) -> Scorer:
        reused = self._job.reused
        if reused.scorer is None:
            reused.scorer = Scorer(self.classifier(), batch_size=batch_size)
        return reused.scorer

    def _chunks(self, rows: np.ndarray) -> list[np.ndarray]:
        return np.split(rows, range(IMAGES_AT_ONCE, len(rows), IMAGES_AT_ONCE))

    def outputs(self, rows: np.ndarray, kept: Probe | None) -> Outputs:
        """A probe that is `kept` needs no pass of the network, and gives no Grad-CAM."""
        job, images = self._job, self._dataset.images
        if kept:
            assert job.reused.vectors is not None
            vectors, width = job.reused.vectors[rows], job.network.backbone.outputs[0].shape[-1]
            colour = np.concatenate([colour_of(images(chunk)) for chunk in self._chunks(rows)])
            job.record.training.prediction_seconds = job.reused.seconds_an_image
            no_maps = np.zeros((len(rows), 0, 0))
            return Outputs(kept.logits(vectors), vectors[:, :width].copy(), no_maps, colour)
        scorer, parts = self._scorer(self._settings.batch_size // self._settings.devices), []
        with progress("Scoring", len(rows)) as advance:
            for chunk in self._chunks(rows):
                started = time.perf_counter()
                parts.append(scorer(images(chunk)))
                seconds = (time.perf_counter() - started) / len(chunk)
                advance(len(chunk))
                # The first chunk pays for compiling, and the last for padding.
                training = job.record.training
                training.prediction_seconds = min(training.prediction_seconds or seconds, seconds)
        return Outputs.joined(parts)

    def baselines(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        dataset, train = self._dataset, self._job.rows("train")
        return baseline_predictions(
            dataset.colour[train], dataset.labels[train], dataset.colour[rows]
        )

    def write_examples(
        self, folder: Path, rows: np.ndarray, part: Predictions, maps: np.ndarray
    ) -> None:
        """What `evaluate` and the report need of the images. The arrays follow `rows`."""
        job, dataset, train = self._job, self._dataset, self._job.rows("train")
        seen = {"colour": dataset.colour[train], "labels": dataset.labels[train]}
        signatures = dataset.signatures[job.rows("train", "val", "calibration")]
        write_arrays(folder / SEEN, seen | {"signatures": signatures})
        save_transform_examples(folder, self._settings, self._fixed, dataset, train)

        worst = worst_mistakes(part)
        rows, part, maps = rows[worst], part.take(worst), maps[worst]
        explains = job.network.backbone.outputs[0].shape[1] > 1
        if explains and len(rows) and not maps.size and self._settings.report:
            batch_size = min(OVERLAY_BATCH, self._settings.batch_size)
            maps = self._scorer(batch_size)(dataset.images(rows)).attention
        save_mistakes(folder, dataset, rows, part, maps if explains and maps.size else None)
