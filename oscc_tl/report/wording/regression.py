"""A predicted number in words."""

import numpy as np
import pandas as pd

from oscc_tl.report.wording.outcome import OutcomeWording
from oscc_tl.tasks.calibration import Calibration
from oscc_tl.tasks.calibrator import calibrator_of
from oscc_tl.tasks.predictions import Predictions
from oscc_tl.tasks.regression.task import Regression


class RegressionWording(OutcomeWording[Regression]):
    label_title, output_words = "Third", "the number"

    def plan_lines(self, rows: pd.DataFrame) -> dict[str, str]:
        least, median, most = np.quantile(self.task.truth(rows), [0, 0.5, 1])
        told = f"from {least:g} to {most:g}, with a median of {median:g}"
        return {"Number": f"{self.task.settings.number_column}, {told}"}

    def rules(self, calibration: Calibration, noun: str) -> list[str]:
        aim = f"{100 * self.task.settings.coverage:g}%"
        if calibration.conformal_quantile is None:
            return [
                f"There were too few to fit an interval for {aim} of cases, so a {noun} has none."
            ]
        return [
            f"For each {noun}, the interval is predicted ± {calibration.conformal_quantile:.4g}, "
            f"fitted to hold {aim} of the true values."
        ]

    def meaning(self) -> str:
        return (
            f"The answer is {self.task.settings.number_column}, in the unit of the training sheet."
        )

    def pooling_recipe(self, calibration: Calibration) -> str:
        fit = calibration.groups or calibrator_of(self.task).lent(calibration)
        offset = self.task.answers(self.task.logits_of(np.zeros(1)), fit)[0]
        return (
            f"average the answers, divide by {fit.temperature:.5g} and add {offset:.5g}. If there "
            "is only one, its answer stands"
        )

    def head_words(self) -> tuple[str, str]:
        return "ridge regression", "the squared error"

    def captions(self, part: Predictions) -> list[str]:
        pairs = zip(part.labels, part.calls, strict=True)
        return [f"{true:g}, predicted {call:.4g}" for true, call in pairs]
