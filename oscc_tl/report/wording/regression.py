"""A predicted number in words."""

import numpy as np
import pandas as pd

from oscc_tl.report.wording.outcome import OutcomeWording
from oscc_tl.report.wording.scores import shown_median
from oscc_tl.tasks.calibration import Calibration
from oscc_tl.tasks.calibrator import calibrator_of
from oscc_tl.tasks.predictions import Predictions
from oscc_tl.tasks.regression.task import Regression


class RegressionWording(OutcomeWording[Regression]):
    output_words, strata_words = "the number", "the third in which its true value lies"
    mistake_words = (
        "A mistake is a true value outside its predicted interval, or one that has none."
    )

    @property
    def end_point(self) -> str:
        return str(self.task.settings.number_column)

    def outcome_sentence(self) -> str:
        return f"The outcome was a number, {self.end_point}."

    def outcomes(self, rows: pd.DataFrame) -> None:
        return None

    def measures(self, rows: pd.DataFrame) -> dict[str, str]:
        median, _, quartiles = shown_median(rows["number"].astype(float)).partition(" ")
        return {f"median {self.end_point}": median, "interquartile range": quartiles.strip("()")}

    @property
    def unused_settings(self) -> set[str]:
        return super().unused_settings - {"coverage"}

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

    def calls(self, part: Predictions) -> list[str]:
        pairs = zip(part.calls, part.fitted("conformal_quantile"), strict=True)
        return [f"{call:.4g}" + ("" if np.isnan(off) else f" ± {off:.4g}") for call, off in pairs]
