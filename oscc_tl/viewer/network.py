"""A run's model as the viewer asks it: one file or one tile at a time, through the right fold."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd

from oscc_tl.data.scenes import beside_run
from oscc_tl.embeddings.store import Embeddings, Encodes, VectorStore
from oscc_tl.images.cameras import read_alike
from oscc_tl.images.source import Source
from oscc_tl.images.tiling import Box
from oscc_tl.jobs.predicting.training_overlap import (
    HELD_OUT,
    NO_FOLD,
    OWN,
    digests_of,
    overlap_with_training,
)
from oscc_tl.predictor.grad_cam import overlay
from oscc_tl.predictor.trained_run import TrainedRun
from oscc_tl.runs.exported import read_model_record
from oscc_tl.runs.names import VECTORS, fold_folder
from oscc_tl.storage.owners import owners_of
from oscc_tl.viewer.cohort import Cohort
from oscc_tl.viewer.worker import Tell

# Fine-tuned folds each have a network, and only this many are held.
_OWN_NETWORKS = 2


class _Telling:
    """An encoder that says how far it is, which also lets a long pass be dropped."""

    def __init__(self, encoder: Encodes, tell: Tell) -> None:
        self._encoder, self._tell, self._tiles = encoder, tell, 0
        self.width, self.image_size = encoder.width, encoder.image_size
        self.batch_size = encoder.batch_size

    @property
    def key(self) -> str:
        return self._encoder.key

    def __call__(self, images: np.ndarray) -> np.ndarray:
        self._tell(f"Running the network: {self._tiles:,} tiles so far…")
        self._tiles += len(images)
        return self._encoder(images)


class Network:
    def __init__(self, folder: Path) -> None:
        self._folder, self._record = folder, read_model_record(folder)
        self._run = lru_cache(_OWN_NETWORKS if self._record.settings.fine_tunes else None)(
            self._open
        )

    def _open(self, fold: int | None) -> TrainedRun:
        if fold is None:
            return TrainedRun(self._folder)
        if self._record.settings.fine_tunes:
            return TrainedRun(fold_folder(self._folder, fold))
        run = self._run(None).through(fold)
        run.folder = fold_folder(self._folder, fold)
        return run

    def _fold_of(self, cohort: Cohort, file: int) -> int | None:
        """The fold that held a file out, if it is one of a cross-validation's own."""
        files = cohort.results.files
        if self._record.kind != "cross-validation":
            return None
        if cohort.results.are_the_runs_own:
            return int(files["fold"].iloc[file])
        if files.iloc[file].get(OWN) != HELD_OUT:
            return None
        groups = owners_of(files)
        rows = files[groups == groups.iloc[file]]
        digests = digests_of([Source(path, path) for path in cohort.paths[rows.index]])
        folds = overlap_with_training(self._folder, self._record, rows.assign(digest=digests))[1]
        fold = int(folds[rows.index.get_loc(file)])
        return None if fold == NO_FOLD else fold

    def answering(self, cohort: Cohort, file: int) -> TrainedRun:
        return self._run(self._fold_of(cohort, file))

    @property
    def orders_exactly(self) -> bool:
        """Whether every training file is one tile, whose vector the run has stored."""
        frozen = not (self._record.data.learned_from_bags or self._record.settings.fine_tunes)
        return frozen and (self._folder / VECTORS).exists()

    def _tiles(self, run: TrainedRun, cohort: Cohort, file: int, tell: Tell) -> Embeddings:
        if cohort.results.of_bags:
            return Embeddings.without_pixels(*cohort.bag(file))
        path, data, scale = cohort.paths.iloc[file], run.record.data, cohort.results.scale
        source, encoder = cohort.results.source_of(file, path), _Telling(run.encoder, tell)
        microns = beside_run(path, source.microns_per_pixel, scale.trained_scale(data))
        source = replace(source, microns_per_pixel=scale.microns_per_pixel or microns)
        case = read_alike(source.reading, [source])[0].case(scale.tiling(data), encoder.image_size)
        [(_, tiles)] = VectorStore(encoder, run.record.settings.cache_gb, run.views).each([case])
        if not case.is_cut:
            size = case.extent.size if case.extent else cohort.pictures.size(file)
            tiles.boxes = np.array([[0, 0, *size]])
        return tiles

    def _features(self, run: TrainedRun, tiles: Embeddings) -> np.ndarray:
        return tiles.vectors if run.record.data.bags else run.score_tiles(tiles).features

    def tiles(
        self, run: TrainedRun, cohort: Cohort, file: int, tell: Tell
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """The last layer's vector of each tile, and its box."""
        tiles = self._tiles(run, cohort, file, tell)
        return self._features(run, tiles), tiles.boxes

    def features(self, cohort: Cohort, file: int, tell: Tell) -> np.ndarray:
        """By one network for all files."""
        apart = self._record.kind == "cross-validation" and self._record.settings.fine_tunes
        return self.tiles(
            self._run(0 if apart and self._folder.is_dir() else None), cohort, file, tell
        )[0]

    def table(self, cohort: Cohort, file: int, tell: Tell) -> pd.DataFrame:
        """As `predict` writes it for a large image."""
        run = self.answering(cohort, file)
        tiles = self._tiles(run, cohort, file, tell)
        table = run.tile_map(tiles, run.score([tiles]).logits[0]).table()
        if run.record.data.learned_from_bags:
            return table
        return table.join(run.predictions(run.score_tiles(tiles)).table())

    def _pixels(self, run: TrainedRun, cohort: Cohort, file: int, box: Box) -> np.ndarray:
        """A batch of one tile."""
        return cohort.pictures.scene(file).read(*box, run.encoder.image_size)[None]

    def vector(self, cohort: Cohort, file: int, tile: int, box: Box) -> np.ndarray:
        if cohort.results.of_bags:
            return cohort.bag(file)[0].take(tile, axis=0, mode="clip")
        run = self.answering(cohort, file)
        tiles = Embeddings.of_images(self._pixels(run, cohort, file, box), run.encoder, run.views)
        return self._features(run, tiles)[0]

    def grad_cam(self, cohort: Cohort, file: int, box: Box) -> np.ndarray | None:
        """For the tile's own answer, where the model has a map."""
        if not (run := self.answering(cohort, file)).explains:
            return None
        images = self._pixels(run, cohort, file, box)
        logits = run.score_tiles(Embeddings.of_images(images, run.encoder, run.views)).logits
        return overlay(images[0], run.grad_cam(images, logits)[0])
