"""Walks new cases down the one path: tiles, vectors, the run's answer."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np
import pandas as pd

from oscc_tl.data.bags import compare_with_run, is_bag, read_bag
from oscc_tl.embeddings.store import Embeddings, VectorStore, cases_of
from oscc_tl.images.source import Case, Source
from oscc_tl.jobs.predicting.training_overlap import NO_FOLD
from oscc_tl.messages.errors import UserError
from oscc_tl.messages.events import progress
from oscc_tl.messages.notices import Notice, notice
from oscc_tl.predictor.outlining import Outlined, outline
from oscc_tl.predictor.predictor import Scores
from oscc_tl.predictor.trained_run import TrainedRun
from oscc_tl.runs.outline_files import GEOJSON
from oscc_tl.runs.tile_maps import TileMap
from oscc_tl.runs.tiling import ScaleFlags
from oscc_tl.tasks.predictions import Predictions, join_predictions

SCALE_ASSUMED = notice("scale_assumed")


@dataclass
class Scored:
    """One case with all of its tiles, which are too many to keep for every case."""

    run: TrainedRun
    source: Source
    # None for a bag that came from a file.
    case: Case | None
    embeddings: Embeddings
    # By a run that outlines, whose `embeddings` are only their mean.
    outlined: Outlined | None = None

    @cached_property
    def scores(self) -> Scores:
        """Its one row."""
        scores = self.run.score([self.embeddings])
        if self.outlined:
            scores.logits = self.run.task.logits_of(self.outlined.areas[None])
        return scores

    @cached_property
    def tile_scores(self) -> Scores:
        return self.run.score_tiles(self.embeddings)

    @cached_property
    def tile_map(self) -> TileMap | None:
        """None for a single tile, and where outlines take its place."""
        if self.outlined or (self.case and not self.case.is_cut):
            return None
        found = self.run.tile_map(self.embeddings, self.scores.logits[0])
        extent = self.case and self.case.extent
        return replace(found, microns_per_pixel=extent.microns_per_pixel if extent else None)

    @property
    def is_summary(self) -> bool:
        """Whether its answer sums up those of its tiles, on which nothing was calibrated."""
        return self.run.pools_logits(self.embeddings)


@dataclass
class Result:
    """What is kept of one case."""

    logits: np.ndarray
    novelty: float
    tiles: int
    # Whether it is an image that was scored whole.
    is_tile: bool
    features: np.ndarray
    # The means over its tiles: a vector for each of the run's models, and the colour.
    means: np.ndarray
    colour: np.ndarray
    # The tiles that were not scored, by reason.
    dropped: Counter[str]
    is_summary: bool
    tile_map: TileMap | None
    # What outlines add to its row.
    columns: dict[str, float | str]


def _columns_of(scored: Scored) -> dict[str, float | str]:
    if not scored.outlined:
        return {}
    measured = scored.outlined.columns(scored.run.task.classes)
    return {**measured, GEOJSON: f"{scored.source.name}.geojson"}


def result_of(scored: Scored) -> Result:
    run, tiles, scores = scored.run, scored.embeddings, scored.scores
    of_bags = run.record.data.learned_from_bags
    return Result(
        scores.logits[0],
        float(scores.novelty[0]),
        len(scored.outlined.tiles.scores if scored.outlined else tiles.vectors),
        not (of_bags or scored.is_summary),
        scores.features[0],
        run.means(tiles) if of_bags else np.zeros((0, 0)),
        tiles.colour.mean(axis=0),
        tiles.dropped,
        scored.is_summary,
        scored.tile_map,
        _columns_of(scored),
    )


class Scoring:
    def __init__(self, run: TrainedRun, scale: ScaleFlags, stops: bool = False) -> None:
        """One that `stops` begins no long work once a file has failed."""
        self._run, self._scale, self._stops = run, scale, stops
        # By path.
        self.results: dict[str, Result] = {}
        self.failures: dict[str, str] = {}
        self.warnings: list[Notice] = []
        self._answering: dict[str, TrainedRun] = {}

    def score(
        self,
        sources: Sequence[Source],
        folds: np.ndarray,
        observe: Callable[[Scored], None] = lambda scored: None,
    ) -> None:
        """`folds` has the fold that is to answer for each source, or NO_FOLD."""
        for fold in np.unique(folds):
            run = self._run if fold == NO_FOLD else self._run.through(int(fold))
            for scored in self.each(run, list(compress(sources, folds == fold))):
                observe(scored)
                self.results[scored.source.path] = result_of(scored)
                self._answering[scored.source.path] = run

    def predictions(self, rows: pd.DataFrame) -> Predictions:
        """For rows whose paths were scored, each under the calibration of what answered."""
        rows = rows.assign(**pd.DataFrame([*self.column(rows, "columns")], rows.index))
        runs = [self._answering[path] for path in rows["path"]]
        numbers, logits = pd.factorize(np.array([id(run) for run in runs]))[0], self.column(rows)
        parts = [
            Predictions.of(runs[own[0]].task, rows.iloc[own], logits[own], runs[own[0]].calibration)
            for own in (np.flatnonzero(numbers == n) for n in range(numbers.max() + 1))
        ]
        return join_predictions(parts).take(np.argsort(np.argsort(numbers, kind="stable")))

    def maps(self, rows: pd.DataFrame) -> list[TileMap | None]:
        return [self.results[path].tile_map for path in rows["path"]]

    def column(self, rows: pd.DataFrame, name: str = "logits") -> np.ndarray:
        return np.array([getattr(self.results[path], name) for path in rows["path"]])

    def each(self, run: TrainedRun, sources: Sequence[Source]) -> Iterator[Scored]:
        """In no fixed order. A source that cannot be scored goes into `failures`."""
        bags = [source for source in sources if is_bag(source.path)]
        pictures = [source for source in sources if not is_bag(source.path)]
        yield from self._read(run, bags)
        yield from self._embedded(run, pictures)

    def _warn(self, warning: Notice) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)

    def _read(self, run: TrainedRun, sources: Sequence[Source]) -> Iterator[Scored]:
        with progress("scoring", len(sources)) as advance:
            for source in sources:
                try:
                    yield Scored(run, source, None, self._tiles_in(source.path))
                except UserError as error:
                    self.failures[source.path] = str(error)
                advance(1)

    def _tiles_in(self, path: str) -> Embeddings:
        if not (trained := self._run.record.data.bags):
            raise UserError(f"{path} is a bag, and the run learned from images.")
        bag = read_bag(path)
        for warning in compare_with_run(path, bag, trained.width, trained.attributes):
            self._warn(warning)
        return Embeddings.without_pixels(bag.features)

    def _outlined(self, run: TrainedRun, cases: Iterable[Case]) -> Iterator[Scored]:
        for case in cases:
            try:
                found = outline(run, run.patch_vectors, case)
            except UserError as error:
                self.failures[case.source.path] = str(error)
            else:
                yield Scored(run, case.source, case, found.mean, found)

    def _embedded(self, run: TrainedRun, sources: Sequence[Source]) -> Iterator[Scored]:
        if not sources:
            return
        try:
            encoder, tiling = run.encoder, self._scale.tiling(run.record.data)
        except UserError as error:
            self.failures |= dict.fromkeys((source.path for source in sources), str(error))
            return

        def small_first() -> Iterator[Case]:
            """A fault of a file or of its scale then shows before any slide is worked through."""
            large = []
            for case in cases_of(sources, tiling, encoder.image_size, self.failures):
                if case.whole is None:
                    large.append(case)
                else:
                    yield case
            if any(self._scale.is_assumed(run.record.data, case) for case in large):
                self._warn(SCALE_ASSUMED)
            with progress("scoring", len(large)) as advance:
                for case in [] if self._stops and self.failures else large:
                    yield case
                    advance(1)

        if run.task.by_patch:
            yield from self._outlined(run, small_first())
            return
        store = VectorStore(encoder, run.record.settings.cache_gb, run.views)
        for case, tiles in store.each(small_first(), self.failures):
            yield Scored(run, case.source, case, tiles)
