"""A finished run, ready to score images with its one model or the mean of its folds' models."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TypeVar

import keras
import numpy as np

from oscc_tl.inference.loading import load_model, shared_file
from oscc_tl.inference.novelty import Familiar
from oscc_tl.inference.scorer import IMAGES_AT_ONCE, BagScorer, Scorer
from oscc_tl.models.classifier import mean_of_heads, output_layer
from oscc_tl.runs.folder import model_folders
from oscc_tl.runs.names import HEAD, MODEL
from oscc_tl.runs.record import read_finished_record
from oscc_tl.runs.results import run_calibration

Key = TypeVar("Key")


@dataclass
class Scores:
    # Before the run's `calibration`.
    logits: np.ndarray
    probabilities: np.ndarray
    # The features of folds that have networks of their own stand side by side.
    features: np.ndarray
    attention: np.ndarray
    novelty: np.ndarray


class TrainedRun:
    def __init__(
        self,
        folder: Path,
        eight_views: bool = False,
        batch_size: int | None = None,
        prevalence: float | None = None,
    ) -> None:
        self.record = read_finished_record(folder)
        self.target = self.record.target
        self.folders = model_folders(folder, self.record)
        settings, shared = self.record.settings, shared_file(self.folders[0])
        files = [shared] if shared else [member / MODEL for member in self.folders]
        self._models = list(map(load_model, files))
        self._heads = [load_model(member / HEAD) for member in self.folders if shared]
        views = eight_views or settings.test_views == 8
        size = batch_size or settings.batch_size // settings.devices
        self._scorers = [
            BagScorer(model) if self.record.data.bags else Scorer(model, views, size, self._heads)
            for model in self._models
        ]
        self.explains = all(scorer.explains for scorer in self._scorers)
        self.attends = any(isinstance(s, BagScorer) and s.attends for s in self._scorers)
        self._familiar = [Familiar.load(member) for member in self.folders]
        self._calibrations = [run_calibration(member, None, prevalence) for member in self.folders]
        self.calibration = run_calibration(folder, None, prevalence)

    def one_model(self) -> keras.Model:
        """From inputs to the probabilities that `score` gives."""
        first = self._models[0]
        if self._heads:
            lasts = [output_layer(self.target, calibration) for calibration in self._calibrations]
            return mean_of_heads(first, self._heads, lasts, self.record.settings.test_views)
        if len(self._models) == 1:
            return first
        inputs = keras.Input(first.input.shape[1:], dtype=first.input.dtype, name=first.input.name)
        for fold, member in enumerate(self._models):
            member.name = f"fold_{fold}"
        return keras.Model(inputs, keras.layers.Average()([m(inputs) for m in self._models]))

    def score(self, images: np.ndarray) -> Scores:
        """A run on bags takes bags × tiles × width."""
        outputs = [output for scorer in self._scorers for output in scorer.by_each_head(images)]
        each = [
            self.target.answers(output.logits, calibration)
            for output, calibration in zip(outputs, self._calibrations, strict=True)
        ]
        probabilities = np.mean(each, axis=0)
        novelty = [
            familiar.novelty(output.features, output.colour)
            for output, familiar in zip(outputs, self._familiar, strict=True)
        ]
        # A fold that calls another class explains that one, so its map is left out.
        called = self.target.calls(probabilities, self.calibration)
        agrees = np.array([o.logits.argmax(axis=1) == called for o in outputs])[..., None, None]
        return Scores(
            outputs[0].logits if len(outputs) == 1 else self.target.logits_of(probabilities),
            probabilities,
            np.hstack([output.features for output in outputs[: len(self._models)]]),
            np.mean(agrees * [output.attention for output in outputs], axis=0),
            np.mean(novelty, axis=0),
        )

    def score_stream(
        self, items: Iterable[tuple[Key, np.ndarray]]
    ) -> Iterator[tuple[list[Key], np.ndarray, Scores]]:
        """Score (key, image) pairs as they arrive, a few batches at a time."""
        stream = iter(items)
        while chunk := list(islice(stream, IMAGES_AT_ONCE)):
            images = np.stack([image for _, image in chunk])
            yield [key for key, _ in chunk], images, self.score(images)
