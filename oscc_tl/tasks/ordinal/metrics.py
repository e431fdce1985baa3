"""Agreement between called and true grades."""

import numpy as np

from oscc_tl.stats.bootstrap import bootstrap
from oscc_tl.stats.outcomes.agreement import GRADE_LIMITS, grade_scores
from oscc_tl.stats.outcomes.resampling import Weighted
from oscc_tl.stats.scores import Tally
from oscc_tl.tasks.metrics import Metrics
from oscc_tl.tasks.ordinal.task import Ordinal, chances_above, expected_grades
from oscc_tl.tasks.outcome.metrics import OutcomeMetrics
from oscc_tl.tasks.predictions import Predictions


class OrdinalMetrics(OutcomeMetrics[Ordinal]):
    titles = {  # noqa: RUF012
        "quadratic_kappa": "Quadratic kappa",
        "within_one": "Within one grade",
        "accuracy": "Exact grade",
    }
    limits, undefined = GRADE_LIMITS, "all have one grade"

    def weighted(self, part: Predictions, answers: np.ndarray) -> Weighted:
        return grade_scores(part.labels, part.each(self.task.calls, answers), part.units)

    def scores(self, part: Predictions) -> Metrics:
        confusion, cuts = np.zeros((len(self.task.classes),) * 2, int), {}
        np.add.at(confusion, (part.labels, part.calls), 1)
        for cut, above in enumerate(chances_above(part.answers).T):
            sides = np.column_stack([1 - above, above])
            result = bootstrap(Tally((part.labels > cut).astype(int), sides, part.units, 1))
            cuts[self.task.classes[cut + 1]] = {
                "auroc": result.observed["auroc"],
                "intervals": {"auroc": result.interval("auroc")},
            }
        return super().scores(part) | {"confusion_matrix": confusion, "at_least": cuts}

    def mistakes(self, part: Predictions) -> np.ndarray:
        wrong, off = (
            np.flatnonzero(~part.right),
            np.abs(expected_grades(part.answers) - part.labels),
        )
        return wrong[np.argsort(-off[wrong], kind="stable")]
