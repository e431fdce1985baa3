"""Scores small images whole, and large ones tile by tile at the run's scale."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from oscc_tl.data.bags import is_bag
from oscc_tl.images.tiler import Tiler
from oscc_tl.images.tiling import covering
from oscc_tl.images.tissue import TissueRule
from oscc_tl.inference.tiling import Scale
from oscc_tl.inference.trained_run import Scores, TrainedRun
from oscc_tl.jobs.predicting.sources import Source
from oscc_tl.process.parallel import map_in_threads
from oscc_tl.report.maps import Overview
from oscc_tl.runs.predictions import Predictions
from oscc_tl.terminal.errors import UserError

SCALE_ASSUMED = (
    "Large photographs were tiled as if their pixels were the size of the training images' "
    "pixels. If they are not, pass --tile-size or --microns-per-pixel."
)


@dataclass
class Result:
    """What the run says of one source."""

    source: Source
    # Before the run's calibration.
    logits: np.ndarray
    probabilities: np.ndarray
    novelty: float
    # How many of its tiles were called each class.
    calls: np.ndarray
    features: np.ndarray | None = None
    attention: np.ndarray | None = None
    # Whether it is a summary of tiles, on which nothing was calibrated.
    tiled: bool = False
    # Each class's, where the scale is known.
    areas_mm2: np.ndarray | None = None
    # Of its tiles: each channel's mean, then each channel's SD.
    colour: np.ndarray | None = None


@dataclass
class Tiles:
    """One large image's tiles. The arrays follow `boxes`."""

    overview: Overview
    boxes: np.ndarray
    predictions: Predictions
    novelty: np.ndarray
    features: np.ndarray | None


class Observer:
    """Is shown what is too large to keep for every source. This one ignores it."""

    wants_tile_features = False

    def batch(self, names: list[str], images: np.ndarray, scores: Scores) -> None:
        """Images or tiles, just scored."""

    def tiles(self, source: Source, tiles: Tiles) -> None:
        """A large image, just finished."""


def areas_mm2(boxes: np.ndarray, called: np.ndarray, classes: int, microns: float) -> np.ndarray:
    """The last row and column step back over their neighbours, and count only what they add."""
    corners, sides = boxes[:, :2], boxes[:, 2:]
    own = np.where(corners % sides, corners % sides, sides).prod(axis=1, dtype=np.float64)
    return np.bincount(called, own, classes) * (microns / 1000) ** 2


class ImageScoring:
    def __init__(self, run: TrainedRun, scale: Scale, observer: Observer | None = None) -> None:
        self._run, self._scale, self._observer = run, scale, observer or Observer()
        self._large: dict[Source, tuple[int, int]] = {}
        self.failures: dict[Source, str] = {}
        self.warnings: list[str] = []

    def results(self, sources: Sequence[Source]) -> Iterator[Result]:
        """In no fixed order. A source that cannot be scored goes into `failures`."""
        yield from self.whole_images(sources)
        yield from self.large_images(sources)

    def whole_images(self, sources: Sequence[Source]) -> Iterator[Result]:
        """After these, every file that is unreadable or lacks a scale is in `failures`."""
        read = map_in_threads(self._whole_image, sources, "Scoring")
        one_call = np.eye(len(self._run.record.classes), dtype=int)
        for batch, images, scores in self._run.score_stream(filter(None, read)):
            self._observer.batch([source.name for source in batch], images, scores)
            calls = self._run.target.calls(scores.probabilities, self._run.calibration)
            for row, source in enumerate(batch):
                yield Result(
                    source,
                    scores.logits[row],
                    scores.probabilities[row],
                    scores.novelty[row],
                    one_call[calls[row]],
                    scores.features[row],
                    scores.attention[row],
                )

    def large_images(self, sources: Sequence[Source]) -> Iterator[Result]:
        for source in [source for source in sources if source in self._large]:
            try:
                yield self._tile_by_tile(source, self._large[source])
            except UserError as error:
                self.failures[source] = str(error)

    def _whole_image(self, source: Source) -> tuple[Source, np.ndarray] | None:
        """The image at the model's size. A large or faulty one is set aside instead."""
        try:
            if is_bag(source.path):
                raise UserError(f"{source.path} is a bag, and the run learned from images.")
            with source.open() as scene:
                tile = self._scale.tile_for(Path(source.path), scene)
                if tile is None:
                    return source, scene.read(0, 0, *scene.size, self._run.record.model.image_size)
                if self._scale.is_assumed(scene):
                    self.warnings[:] = [SCALE_ASSUMED]
            self._large[source] = tile
        except UserError as error:
            self.failures[source] = str(error)
        return None

    def _tile_by_tile(self, source: Source, tile: tuple[int, int]) -> Result:
        record, parts, features, feature_sum = self._run.record, [], [], np.zeros(1)
        with source.open() as scene:
            tiler = Tiler(scene, TissueRule.parse(record.data.tissue_rule), source.name)
            overview = Overview(tiler.thumbnail, scene.size[0], scene.microns_per_pixel)
            microns = scene.microns_per_pixel
            cut = tiler.cut(covering(scene.size, tile), record.model.image_size)
            for found, images, scores in self._run.score_stream(cut):
                colour = [np.ravel(cv2.meanStdDev(image)) for image in images]
                parts.append((found, scores.logits, scores.novelty, colour))
                feature_sum = feature_sum + scores.features.sum(axis=0)
                features += [scores.features] if self._observer.wants_tile_features else []
                names = [f"{source.name}.x{x}_y{y}" for x, y, *_ in found]
                self._observer.batch(names, images, scores)
        if not parts:
            raise tiler.why_empty(Path(source.path))
        boxes, logits, novelty, colours = map(np.concatenate, zip(*parts, strict=True))
        target, calibration = self._run.target, self._run.calibration
        tiles = Predictions.of(target, pd.DataFrame(index=range(len(boxes))), logits, calibration)
        each = np.concatenate(features) if features else None
        self._observer.tiles(source, Tiles(overview, boxes, tiles, novelty, each))

        pooled = target.summed_up(tiles)
        called, classes = tiles.calls, len(record.classes)
        return Result(
            source,
            pooled,
            target.answers(pooled[None], calibration)[0],
            np.median(novelty),
            np.bincount(called, minlength=classes),
            (feature_sum / len(boxes)).astype(np.float32),
            tiled=True,
            areas_mm2=areas_mm2(boxes, called, classes, microns) if microns else None,
            colour=colours.mean(axis=0),
        )
