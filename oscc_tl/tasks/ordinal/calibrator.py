"""The cuts that turn an expected grade into a call."""

import numpy as np
import pandas as pd

from oscc_tl.stats.aggregation import log_mean_exp
from oscc_tl.tasks.calibration import Calibration
from oscc_tl.tasks.calibrator import Refit
from oscc_tl.tasks.ordinal.task import Ordinal, expected_grades
from oscc_tl.tasks.outcome.calibrator import OutcomeCalibrator
from oscc_tl.tasks.outcome.task import scaled
from oscc_tl.tasks.predictions import Predictions


class OrdinalCalibrator(OutcomeCalibrator[Ordinal]):
    def aggregated(self, part: Predictions, units: np.ndarray) -> np.ndarray:
        if self.task.settings.aggregate != "worst":
            return super().aggregated(part, units)
        return log_mean_exp(part.each(scaled, part.logits), units)

    def tile_calls(self, logits: np.ndarray, marked: np.ndarray) -> np.ndarray:
        return marked.sum(axis=1)

    def with_decisions(
        self, fit: Calibration, part: Predictions, cohort: pd.DataFrame
    ) -> Calibration:
        """Expected grades huddle at the mean, so the cuts close in until calls spread as grades do.

        Of all linear rules, that one has the highest kappa.
        """
        cuts = np.arange(self.task.width) + 0.5
        if len(set(part.labels)) > 1:
            expected, grades = expected_grades(part.answers), part.labels
            cuts = expected.mean() + (cuts - grades.mean()) * expected.std() / grades.std()
        return fit.model_copy(update={"more": {"cuts": cuts.tolist()}})

    def refits(self) -> list[Refit]:
        return [
            Refit(
                "cuts between the grades",
                lambda fit, part: self.with_decisions(fit, part, part.rows),
                lambda part: (part.calls - part.labels) ** 2,
            )
        ]
