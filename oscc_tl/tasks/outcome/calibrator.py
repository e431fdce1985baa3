"""Calibration by a slope and an intercept, under the task's own likelihood."""

from abc import abstractmethod
from dataclasses import replace

import numpy as np
import pandas as pd

from oscc_tl.stats.aggregation import group_means
from oscc_tl.stats.outcomes.linear import fit_linear
from oscc_tl.tasks.calibration import Calibration
from oscc_tl.tasks.calibrator import Calibrator
from oscc_tl.tasks.outcome.task import scaled
from oscc_tl.tasks.predictions import Predictions
from oscc_tl.tasks.task import T


def under(fit: Calibration, part: Predictions) -> Predictions:
    return replace(part, calibrations=[fit], calibrated_by=np.zeros(len(part.rows), int))


class OutcomeCalibrator(Calibrator[T]):
    def aggregated(self, part: Predictions, units: np.ndarray) -> np.ndarray:
        return group_means(part.each(scaled, part.logits), units)

    def summed_up(self, tiles: Predictions) -> np.ndarray:
        fit = tiles.calibrations[0]
        return (super().summed_up(tiles) - np.array(fit.shift or 0)) * fit.temperature

    def lent(self, calibration: Calibration) -> Calibration:
        return calibration.model_copy(update={"temperature": 1.0, "shift": None})

    def calibrate(self, part: Predictions, cohort: pd.DataFrame) -> Calibration:
        fit = self.rescaling(part)
        return self.with_decisions(fit, under(fit, part), cohort)

    def rescaling(self, part: Predictions) -> Calibration:
        """The slope and shift that fit best, drawn towards the head's own where rows are few."""
        loss, nothing = self.task.likelihood(part.labels), np.zeros((len(part.rows), 0))
        _, shift, (slope,) = fit_linear(
            loss, nothing, self.task.width, 0, part.logits[..., None], 1, 1
        )
        return Calibration(temperature=1 / slope, shift=shift.tolist(), more=self.task.state)

    def of_folds(self, out_of_fold: Predictions) -> Calibration:
        return self.with_decisions(Calibration(more=self.task.state), out_of_fold, out_of_fold.rows)

    @abstractmethod
    def with_decisions(
        self, fit: Calibration, part: Predictions, cohort: pd.DataFrame
    ) -> Calibration:
        """`fit`, with what `columns` needs, from the calibrated answers of unseen rows."""
