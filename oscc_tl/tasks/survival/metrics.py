"""The c-index, and the risk groups' Kaplan–Meier estimates."""

import numpy as np

from oscc_tl.stats.aggregation import group_means, patients_of
from oscc_tl.stats.outcomes import survival
from oscc_tl.stats.outcomes.cox import cox_coefficient
from oscc_tl.stats.outcomes.resampling import Weighted
from oscc_tl.tasks.metrics import Metrics
from oscc_tl.tasks.outcome.metrics import OutcomeMetrics
from oscc_tl.tasks.predictions import Predictions
from oscc_tl.tasks.survival.task import GROUPS, Survival


def patient_means(part: Predictions, *more: np.ndarray) -> np.ndarray:
    """Each patient's time, event and mean risk, and their mean of any `more`."""
    first, patient = patients_of(part.units, part.labels)
    means = group_means(np.column_stack([part.answers, *more]), patient)
    return np.column_stack([part.labels[first], means]).T


class SurvivalMetrics(OutcomeMetrics[Survival]):
    titles = {"c_index": "C-index"}  # noqa: RUF012
    limits, chance = survival.SURVIVAL_LIMITS, 0.5
    undefined = "no event came before another patient's time in the same fold"

    def telling(self, truth: np.ndarray) -> np.ndarray:
        return truth[:, 1]

    def weighted(self, part: Predictions, answers: np.ndarray) -> Weighted:
        # Only pooled test rows come from several models.
        folds = part.rows.reindex(columns=["fold"], fill_value="")["fold"]
        folds = folds.where(part.rows["split"] == "test", "").to_numpy(str)
        time, event = part.labels.T
        return survival.concordance(time, event, answers[:, 0], part.units, folds)

    def risk_groups(self, part: Predictions) -> dict[str, np.ndarray]:
        """The times, events, risks and predicted survival of each group that has patients."""
        patients = patient_means(part, part.each(self.task.chances, part.answers))
        groups = {name: patients[:, (patients[2] > 0) == high] for high, name in enumerate(GROUPS)}
        return {name: own for name, own in groups.items() if own.size}

    def scores(self, part: Predictions) -> Metrics:
        moment, members, groups = self.task.state["time"], self.risk_groups(part), {}
        for name, (time, event, _, chances) in members.items():
            curve = survival.kaplan_meier(time, event)
            observed, *ends = curve.at(moment)
            groups[name] = {
                "patients": len(time),
                "events": int(event.sum()),
                "median": curve.median,
                "predicted": chances.mean(),
                "observed": observed,
                "intervals": {"observed": ends},
            }
        time, event, risk, chances = np.hstack(list(members.values()))
        high = risk > 0
        scores, (chi2, p) = super().scores(part), survival.log_rank(time, event, high)
        for name, fit in (
            ("hazard_ratio", np.exp(cox_coefficient(time, event, high.astype(float)))),
            ("calibration_slope", np.array(cox_coefficient(time, event, risk))),
        ):
            scores[name], scores["intervals"][name] = fit[0], fit[1:]
        return scores | {
            "events": int(event.sum()),
            "censored": sum(event == 0),
            "median_follow_up": survival.median_follow_up(time, event),
            "time": moment,
            "risk_groups": groups,
            "log_rank": {"chi2": chi2, "p": p},
            "calibration_curve": survival.survival_calibration(time, event, chances, moment),
        }

    def mistakes(self, part: Predictions) -> np.ndarray:
        """Low risks with the event by the stated time, and high risks without it until then."""
        (time, event), high = part.labels.T, part.answers[:, 0] > 0
        early, chances = time <= self.task.state["time"], part.each(self.task.chances, part.answers)
        wrong = np.flatnonzero(np.where(high, ~early, early & (event > 0)))
        foreseen = np.where(high, chances, 1 - chances)
        return wrong[np.argsort(foreseen[wrong], kind="stable")]
