"""One model's view of the data: each case's vectors, from the network as it now is."""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from oscc_tl.data.dataset import Bags, ImageSet, evenly_spaced
from oscc_tl.embeddings.cluster import open_store
from oscc_tl.embeddings.encoder import Encoder
from oscc_tl.embeddings.precision import frozen_precision
from oscc_tl.embeddings.store import Embeddings
from oscc_tl.jobs.training.job import Job
from oscc_tl.jobs.training.robustness import restained_differences, trial_differences
from oscc_tl.messages.events import progress
from oscc_tl.predictor.pooling import mean_of, needs_tiles
from oscc_tl.predictor.predictor import Predictor
from oscc_tl.predictor.scorer import Scorer
from oscc_tl.process.backend import process_count
from oscc_tl.runs.tile_maps import TileMap
from oscc_tl.storage.row_store import RowStore
from oscc_tl.training.bag_feed import PreparedBags
from oscc_tl.training.preparation import Prepared, fit_fixed_transforms

# The attention's inputs are standardised on this many tiles of this many training bags.
SAMPLE_BAGS = SAMPLE_TILES = 64


class Inputs:
    def __init__(self, job: Job) -> None:
        self._job, self._settings = job, job.record.settings
        self.fixed: list[Any] = []
        if job.network:
            self.fixed = fit_fixed_transforms(self._settings, job.pictures, job.rows("train"))
        self._untrained: Bags | None = None

    def scorer(self) -> Scorer:
        scorer = Scorer(self._job.network, self.fixed, self._job.pooling)
        scorer.ranges, scorer.lesion = self._job.reused.ranges, self._job.lesion
        return scorer

    def untrained(self, job: Job) -> Bags:
        """Every case's, before any epoch. `job` is this one, or the same on its single tiles."""
        reused = job.reused
        if self._untrained is None:
            # Each fold fits a stain reference of its own, and so has its own vectors.
            if reused.bags is None or self._settings.stain != "none":
                reused.bags = None
                reused.bags = self._embedded(job, np.arange(len(job.table)))
            self._untrained = reused.bags
        return self._untrained

    def prepared(self, job: Job) -> Prepared | PreparedBags:
        """What the epochs read."""
        train = job.rows("train")
        if job.pooling:
            bags = self.untrained(job)
            sample = (bags.read(row) for row in evenly_spaced(train, SAMPLE_BAGS))
            tiles = np.concatenate([evenly_spaced(bag, SAMPLE_TILES) for bag in sample])
            job.pooling.backbone.get_layer("attention").adapt(tiles)
            return PreparedBags(bags)
        assert job.network
        with job.network.computing_in(job.resources.precision):
            return Prepared(
                self._settings,
                job.resources,
                job.network,
                self.fixed,
                job.pictures,
                train,
                job.rows("val"),
            )

    def current(self, rows: np.ndarray) -> Bags:
        """Those of at least these rows, from the network as it now is."""
        job = self._job
        return self._embedded(job, rows) if self._settings.fine_tunes else self.untrained(job)

    def cases(self, bags: Bags, rows: np.ndarray) -> Iterator[Embeddings]:
        """As the predictor takes them. Where it needs no more, a mean stands for its tiles."""
        every_tile, by_tile = needs_tiles(self.scorer()), self._job.scored_by_tile
        with progress("scoring", len(rows)) if every_tile else nullcontext() as advance:
            for row in rows:
                is_cut = row in by_tile
                vectors = bags.read(row) if every_tile or is_cut else bags.means[row, None]
                colour = bags.colour[row, None].repeat(len(vectors), axis=0)
                yield Embeddings(vectors, None, colour, is_cut=is_cut)
                if advance:
                    advance(1)

    def tile_map(
        self, predictor: Predictor, bags: Bags, row: int, logits: np.ndarray
    ) -> TileMap | None:
        """None for a single tile."""
        dataset = self._job.dataset
        if not (dataset.stored or row in dataset.cut_rows):
            return None
        tiles = Embeddings.without_pixels(bags.read(row), bags.boxes(row))
        return replace(predictor.tile_map(tiles, logits), microns_per_pixel=dataset.scale_of(row))

    def _embedded(self, job: Job, rows: np.ndarray) -> Bags:
        return job.dataset.embeddings(partial(self._pass, job, rows))

    def _encoder(self, by_patch: bool = False) -> Encoder:
        settings, reused = self._settings, self._job.reused
        precision = (
            reused.frozen_precision
            if reused.scheduler
            else frozen_precision(reused.frozen_precision)
        )
        # Each of several hosts makes the whole pass.
        devices = settings.devices if process_count() == 1 else 1
        encoder = self.scorer().encoder(settings.batch_size, precision, devices, by_patch)
        if precision == "int8":
            encoder.measure_ranges()
            reused.ranges = encoder.ranges
        return encoder

    def _pass(self, job: Job, rows: np.ndarray, dataset: ImageSet) -> Bags:
        """The other rows stay empty. Of a picture that is cut, every tile is kept, on the disk."""
        settings, encoder = self._settings, self._encoder()
        opening = open_store(encoder, settings.cache_gb, settings.test_views, job.reused.scheduler)
        kept, boxes = RowStore((encoder.width,), "float32"), RowStore((4,), int)
        starts, counts = np.zeros((2, len(job.table)), int)
        bags = Bags(
            np.zeros((len(starts), encoder.width), "float32"),
            np.zeros((len(starts), 6), "float32"),
            counts,
            lambda row: kept.span(starts[row], starts[row] + counts[row]),
            lambda row: boxes.span(starts[row], starts[row] + counts[row]),
        )
        places, end = dataset.places[rows], 0
        with opening as store:
            with progress("computing_vectors", places.sum()) as advance:
                found = store.each(map(dataset.case, rows))
                for (_, tiles), row, work in zip(found, rows, places, strict=True):
                    if job.record.data.learned_from_bags or row in dataset.cut:
                        assert tiles.boxes is not None
                        starts[row], end = end, end + len(tiles.vectors)
                        kept.put(starts[row], tiles.vectors)
                        boxes.put(starts[row], tiles.boxes)
                    bags.means[row] = mean_of(tiles.vectors)
                    bags.colour[row] = tiles.colour.mean(axis=0)
                    bags.counts[row] = len(tiles.vectors)
                    advance(work)
            job.reused.seconds_a_case = store.seconds_a_tile * float(bags.counts[rows].mean())
            if not job.record.training.epochs_run:
                job.record.training.vectors_cached = store.cut_short_by_cache
            if settings.penalises_stain:
                job.reused.restained = restained_differences(job, store, bags.means)
            # A network that is still to be fine-tuned is not the one to try.
            if settings.report and (job.record.training.epochs_run or not settings.fine_tunes):
                job.reused.tried = trial_differences(job, store, bags.means)
        return bags
