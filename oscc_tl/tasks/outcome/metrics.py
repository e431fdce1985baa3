"""Scores that are functions of the patients' weights, with their bootstrap intervals."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from oscc_tl.stats.outcomes.resampling import (
    DIFFERENCE_WORDS,
    Limits,
    Resampled,
    Weighted,
    resample,
)
from oscc_tl.tasks.metrics import Metrics, TaskMetrics
from oscc_tl.tasks.predictions import Predictions
from oscc_tl.tasks.task import T


class OutcomeMetrics(TaskMetrics[T]):
    limits: ClassVar[Mapping[str, Limits]]
    # The leading score of a model that knows nothing.
    chance: ClassVar[float] = 0.0
    # Why a score may have no value.
    undefined: ClassVar[str]
    difference_words = DIFFERENCE_WORDS

    @abstractmethod
    def weighted(self, part: Predictions, answers: np.ndarray) -> Weighted:
        """The scores of `titles`, if these were the rows' answers."""

    def telling(self, truth: np.ndarray) -> np.ndarray | None:
        """The rows on whose number the scores' certainty rests, if not all."""
        return None

    def resampled(self, part: Predictions, answers: np.ndarray | None = None) -> Resampled:
        scores = self.weighted(part, part.answers if answers is None else answers)
        return resample(scores, part.units, self.limits, self.telling(part.labels))

    def overall(self, part: Predictions, intervals: bool = True) -> Metrics:
        if intervals:
            return self._told(self.resampled(part))
        plain = self.weighted(part, part.answers)(np.ones((part.units.max() + 1, 1)))
        observed = {name: values[0] for name, values in plain.items()}
        return self._told(Resampled(observed, plain, self.limits, units=0))

    def _told(self, result: Resampled) -> Metrics:
        found = {name: result.observed[name] for name in self.titles}
        return found | {
            "intervals": {name: result.interval(name) for name in found},
            "undefined": {name: self.undefined for name in found if np.isnan(found[name])},
        }

    def scores(self, part: Predictions) -> Metrics:
        result, baselines = self.resampled(part), {}
        if "probe" in part.baselines:
            probe = self.resampled(part, part.baselines["probe"])
            baselines["probe"] = self._told(probe)
            gain, *ends = result.difference(probe, next(iter(self.titles)))
            baselines["probe"]["model_gain"] = gain
            baselines["probe"]["intervals"]["model_gain"] = ends
        return self._told(result) | {"baselines": baselines}
