"""One model's view of the data: each case's vectors, from the network as it now is."""

import time
from typing import Any

import numpy as np

from oscc_tl.data.dataset import Bags, BagSet, ImageSet, evenly_spaced
from oscc_tl.features.arithmetic import frozen_precision
from oscc_tl.features.cluster import open_store
from oscc_tl.features.encoder import Encoder
from oscc_tl.inference.scorer import Scorer
from oscc_tl.jobs.training.job import Job
from oscc_tl.jobs.training.shifting import restained_moves, trial_moves
from oscc_tl.process.backend import process_count
from oscc_tl.storage.row_store import RowStore
from oscc_tl.terminal.console import progress
from oscc_tl.training.bag_feed import PreparedBags
from oscc_tl.training.preparation import Prepared, fit_fixed_transforms

# The attention's inputs are standardised on this many tiles of this many training bags.
SAMPLE_BAGS = SAMPLE_TILES = 64


class Inputs:
    def __init__(self, job: Job) -> None:
        self._job, self._settings = job, job.record.settings
        self.fixed: list[Any] = []
        self._bags: Bags | None = None
        if isinstance(job.dataset, BagSet):
            self._bags = job.dataset.bags
        else:
            self.fixed = fit_fixed_transforms(self._settings, job.dataset, job.rows("train"))

    def scorer(self) -> Scorer:
        return Scorer(self._job.network, self.fixed, self._job.pooling)

    def untrained(self, job: Job) -> Bags:
        """Every case's, before any epoch. `job` is this one, or the same on its single tiles."""
        reused, settings = job.reused, self._settings
        if self._bags is None:
            # Each fold fits a stain reference of its own, and so has its own vectors.
            if reused.bags is None or settings.stain != "none":
                reused.bags = None
                reused.bags = self._pass(job, np.arange(len(job.table)))
            self._bags = reused.bags
        return self._bags

    def prepared(self, job: Job) -> Prepared | PreparedBags:
        """What the epochs read."""
        train = job.rows("train")
        if job.pooling:
            bags = self.untrained(job)
            sample = (bags.read(row) for row in evenly_spaced(train, SAMPLE_BAGS))
            tiles = np.concatenate([evenly_spaced(bag, SAMPLE_TILES) for bag in sample])
            job.pooling.backbone.get_layer("attention").adapt(tiles)
            return PreparedBags(bags)
        assert job.network and isinstance(job.dataset, ImageSet)
        with job.network.computing_in(job.resources.precision):
            return Prepared(
                self._settings,
                job.resources,
                job.network,
                self.fixed,
                job.dataset,
                train,
                job.rows("val"),
            )

    def pooled(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's one vector from the model as it now is, and its tiles' colour."""
        job, scorer = self._job, self.scorer()
        tuned = self._settings.fine_tunes
        self._scored = bags = self._pass(job, rows) if tuned else self.untrained(job)
        if job.record.data.cut:
            job.record.data.cut.tiles = int(np.median(bags.counts[bags.counts > 0]))
        job.record.training.prediction_seconds = job.reused.seconds_a_case
        if not scorer.attends:
            return bags.means[rows], bags.colour[rows]
        started, vectors = time.perf_counter(), bags.means[rows]
        with progress("Scoring", len(rows)) as advance:
            for position, bag in enumerate(map(bags.read, rows)):
                vectors[position] = scorer.weights(bag) @ bag
                advance(1)
        job.record.training.prediction_seconds += (time.perf_counter() - started) / len(rows)
        return vectors, bags.colour[rows]

    def tiles_of(self, row: int) -> np.ndarray:
        """The vectors of a large picture among tiles, as `pooled` last read them."""
        return self._scored.read(row)

    def _encoder(self) -> Encoder:
        settings, reused = self._settings, self._job.reused
        precision = reused.arithmetic if reused.scheduler else frozen_precision(reused.arithmetic)
        # Each of several hosts makes the whole pass.
        devices = settings.devices if process_count() == 1 else 1
        encoder = self.scorer().encoder(settings.batch_size, precision, devices)
        if precision == "int8":
            encoder.measure_ranges()
            reused.ranges = encoder.ranges
        return encoder

    def _pass(self, job: Job, rows: np.ndarray) -> Bags:
        """The other rows stay empty. Only attention and summaries need more than a mean."""
        settings, dataset = self._settings, job.dataset
        assert isinstance(dataset, ImageSet)
        encoder = self._encoder()
        opening = open_store(encoder, settings.cache_gb, settings.test_views, job.reused.scheduler)
        kept, starts = RowStore((encoder.width,), "float32"), np.zeros(len(job.table), int)
        bags = Bags(
            np.zeros((len(starts), encoder.width), "float32"),
            np.zeros((len(starts), 6), "float32"),
            np.zeros_like(starts),
            lambda row: kept.take(starts[row] + np.arange(bags.counts[row])),
        )
        places = dataset.places[rows]
        with opening as store:
            with progress("Computing vectors", places.sum()) as advance:
                found = store.each(map(dataset.case, rows))
                for (_, tiles), row, work in zip(found, rows, places, strict=True):
                    if job.pooling or row in job.summed_up:
                        starts[row] = bags.counts.sum()
                        kept.put(starts[row], tiles.vectors)
                    bags.means[row] = tiles.vectors.mean(axis=0, dtype="float64")
                    bags.colour[row] = tiles.colour.mean(axis=0)
                    bags.counts[row] = len(tiles.vectors)
                    advance(work)
            job.reused.seconds_a_case = store.seconds_a_tile * float(bags.counts[rows].mean())
            if not job.record.training.epochs_run:
                job.record.training.vectors_cached = store.cut_short_by_cache
            if settings.penalises_stain:
                job.reused.restained = restained_moves(job, store, bags.means)
            # A network that is still to be fine-tuned is not the one to try.
            if settings.report and (job.record.training.epochs_run or not settings.fine_tunes):
                job.reused.tried = trial_moves(job, store, bags.means)
        return bags
