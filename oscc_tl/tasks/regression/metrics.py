"""Agreement between predicted and true numbers."""

import numpy as np

from oscc_tl.stats.outcomes.agreement import NUMBER_LIMITS, number_scores
from oscc_tl.stats.outcomes.resampling import Weighted
from oscc_tl.tasks.metrics import Metrics
from oscc_tl.tasks.outcome.metrics import OutcomeMetrics
from oscc_tl.tasks.predictions import Predictions
from oscc_tl.tasks.regression.task import Regression


class RegressionMetrics(OutcomeMetrics[Regression]):
    titles = {  # noqa: RUF012
        "spearman": "Spearman's ρ",
        "mae": "MAE",
        "r2": "R²",
        "coverage": "Within interval",
    }
    limits, undefined = NUMBER_LIMITS, "the values are too few, or do not vary"

    def weighted(self, part: Predictions, answers: np.ndarray) -> Weighted:
        # NaN where no interval was fitted.
        held = np.heaviside(
            part.fitted("conformal_quantile") - np.abs(answers[:, 0] - part.labels), 1
        )
        return number_scores(part.labels, answers[:, 0].astype(np.float64), held, part.units)

    def scores(self, part: Predictions) -> Metrics:
        return super().scores(part) | {
            "mae_of_the_mean": np.abs(part.labels - part.labels.mean()).mean(),
            "wanted_coverage": self.task.settings.coverage,
            "interval_reach": part.fitted("conformal_quantile").mean(),
        }

    def mistakes(self, part: Predictions) -> np.ndarray:
        """Those outside their interval, or without one."""
        errors = np.abs(part.calls - part.labels)
        wrong = np.flatnonzero(~(errors <= part.fitted("conformal_quantile")))
        return wrong[np.argsort(-errors[wrong], kind="stable")]
