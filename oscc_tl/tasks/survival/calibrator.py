"""The scale of the risks, and the baseline hazard."""

import numpy as np
import pandas as pd
from scipy.optimize import brentq

from oscc_tl.stats.aggregation import group_means, patients_of
from oscc_tl.stats.outcomes import survival
from oscc_tl.tasks.calibration import Calibration
from oscc_tl.tasks.calibrator import Refit
from oscc_tl.tasks.outcome.calibrator import OutcomeCalibrator, under
from oscc_tl.tasks.predictions import Predictions
from oscc_tl.tasks.survival.metrics import patient_means
from oscc_tl.tasks.survival.task import Survival


class SurvivalCalibrator(OutcomeCalibrator[Survival]):
    def rescaling(self, part: Predictions) -> Calibration:
        """The median patient gets a risk of 0."""
        if not len(part.rows):
            return Calibration()
        first, patient = patients_of(part.units, part.labels)
        patients = part.take(first)
        patients.logits = group_means(part.logits, patient)
        fit = super().rescaling(patients)
        fit.shift = [-float(np.median(patients.logits)) / fit.temperature]
        return fit

    def calibrate_groups(self, groups: Predictions, cohort: pd.DataFrame) -> Calibration:
        """The rows' scale was fitted on patients already, and all must share it to be ranked."""
        return self.with_decisions(Calibration(), under(Calibration(), groups), cohort)

    def with_decisions(
        self, fit: Calibration, part: Predictions, cohort: pd.DataFrame
    ) -> Calibration:
        """The baseline under which the patients' mean survival is Kaplan and Meier's."""
        curve, moment = (
            survival.kaplan_meier(*self.task.of_patients(cohort)),
            self.task.state["time"],
        )
        observed = np.clip(curve.at(min(moment, curve.times[-1]))[0], 1e-4, 1 - 1e-4)
        risks = patient_means(part)[2] if len(part.rows) else np.zeros(1)
        ratios = np.exp(np.clip(risks, -30, 30))
        log = brentq(lambda log: np.exp(-np.exp(log) * ratios).mean() - observed, -50, 50)
        return fit.model_copy(update={"more": {"hazard": float(np.exp(log))}})

    def refits(self) -> list[Refit]:
        return [Refit("baseline hazard", self._at_local_hazard, self._lapses, moves_answers=True)]

    def _at_local_hazard(self, fit: Calibration, part: Predictions) -> Calibration:
        """The risks move and the baseline stays, so that "high risk" keeps its meaning."""
        # The mean of the folds' models has no shift: each of them is moved instead.
        if not fit.shift:
            return fit
        old, new = part.calibrations[0], self.with_decisions(fit, part, part.rows)
        moved = fit.shift[0] + float(np.log(new.more["hazard"] / old.more["hazard"]))
        return fit.model_copy(update={"shift": [moved]})

    def _lapses(self, part: Predictions) -> np.ndarray:
        """The log loss of the stated survival. One who was lost before then counts as others do."""
        curve, (time, event) = (
            survival.kaplan_meier(*self.task.of_patients(part.rows)),
            part.labels.T,
        )
        moment = min(self.task.state["time"], curve.times[-1])
        so_far = curve.survival[np.searchsorted(curve.times, np.minimum(time, moment), "right") - 1]
        alive = np.where((event > 0) & (time <= moment), 0, curve.at(moment)[0] / (so_far + 1e-12))
        chances = np.clip(part.each(self.task.chances, part.answers), 1e-6, 1 - 1e-6)
        return -alive * np.log(chances) - (1 - alive) * np.log1p(-chances)
