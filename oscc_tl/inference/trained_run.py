"""A finished run, ready to score images with its one model or the mean of its folds' models."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TypeVar
from zipfile import BadZipFile

import keras
import numpy as np

from oscc_tl.errors import UserError
from oscc_tl.inference.novelty import Familiar
from oscc_tl.inference.scorer import IMAGES_AT_ONCE, Scorer
from oscc_tl.runs.folder import model_folders
from oscc_tl.runs.names import MODEL
from oscc_tl.runs.record import read_finished_record
from oscc_tl.runs.results import run_calibration
from oscc_tl.stats.calibration import probabilities_of

Key = TypeVar("Key")


@dataclass
class Scores:
    # Before the temperature of the run's `calibration`.
    logits: np.ndarray
    probabilities: np.ndarray
    # The folds' features stand side by side.
    features: np.ndarray
    attention: np.ndarray
    novelty: np.ndarray


def _load(path: Path) -> keras.Model:
    try:
        return keras.saving.load_model(path, compile=False, safe_mode=True)
    except (ValueError, OSError, KeyError, BadZipFile) as error:
        raise UserError(f"{path} is missing or damaged. Restore it from a copy.") from error
    except TypeError as error:
        raise UserError(
            f"{path} holds layers that are not known here. Import the module that defines your "
            "backbone's layers, then call this command from Python."
        ) from error


class TrainedRun:
    def __init__(self, folder: Path, eight_views: bool = False) -> None:
        self.record = read_finished_record(folder)
        self.folders = model_folders(folder, self.record)
        self.scorers = [Scorer(_load(member / MODEL), eight_views) for member in self.folders]
        self._familiar = [Familiar.load(member) for member in self.folders]
        stored = [read_finished_record(member).calibration for member in self.folders]
        self._calibrations = [calibration for calibration in stored if calibration]
        self.calibration = run_calibration(folder)

    def score(self, images: np.ndarray) -> Scores:
        outputs = [scorer(images) for scorer in self.scorers]
        each = [
            probabilities_of(output.logits, calibration.temperature)
            for output, calibration in zip(outputs, self._calibrations, strict=True)
        ]
        probabilities = np.mean(each, axis=0)
        novelty = [
            familiar.novelty(output.features, output.colour)
            for output, familiar in zip(outputs, self._familiar, strict=True)
        ]
        # A fold that calls another class explains that one, so its map is left out.
        called = probabilities.argmax(axis=1)
        agrees = np.array([p.argmax(axis=1) == called for p in each])[..., None, None]
        return Scores(
            outputs[0].logits if len(outputs) == 1 else np.log(np.maximum(probabilities, 1e-30)),
            probabilities,
            np.hstack([output.features for output in outputs]),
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
