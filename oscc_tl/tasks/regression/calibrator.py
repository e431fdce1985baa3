"""The conformal interval around a predicted number."""

import numpy as np
import pandas as pd

from oscc_tl.stats.conformal import conformal_limit, limit_losses
from oscc_tl.tasks.calibration import Calibration
from oscc_tl.tasks.calibrator import Refit
from oscc_tl.tasks.outcome.calibrator import OutcomeCalibrator
from oscc_tl.tasks.predictions import Predictions
from oscc_tl.tasks.regression.task import Regression


class RegressionCalibrator(OutcomeCalibrator[Regression]):
    def with_decisions(
        self, fit: Calibration, part: Predictions, cohort: pd.DataFrame
    ) -> Calibration:
        reach = conformal_limit(np.abs(part.calls - part.labels), self.task.settings.coverage)
        return fit.model_copy(update={"conformal_quantile": reach})

    def refits(self) -> list[Refit]:
        def fitted(fit: Calibration, part: Predictions) -> Calibration:
            new = self.with_decisions(fit, part, part.rows)
            return fit if new.conformal_quantile is None else new

        def losses(part: Predictions) -> np.ndarray:
            # To have no interval is no better than to have one that holds every value.
            reach = np.nan_to_num(
                part.fitted("conformal_quantile"), nan=4 * self.task.state["spread"]
            )
            return limit_losses(
                np.abs(part.calls - part.labels), reach, self.task.settings.coverage
            )

        return [Refit("intervals", fitted, losses)]
