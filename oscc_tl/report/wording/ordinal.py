"""Grades in words."""

import pandas as pd

from oscc_tl.report.wording.outcome import OutcomeWording
from oscc_tl.report.wording.scores import score_line
from oscc_tl.tasks.calibration import Calibration
from oscc_tl.tasks.calibrator import calibrator_of
from oscc_tl.tasks.metrics import Metrics
from oscc_tl.tasks.ordinal.task import Ordinal, expected_grades
from oscc_tl.tasks.predictions import Predictions


class OrdinalWording(OutcomeWording[Ordinal]):
    label_title, output_words = "Grade", "calibrated probabilities"
    mistake_words = "A mistake is a call of another grade than the true one."

    @property
    def end_point(self) -> str:
        return f"{self.task.settings.label_column or 'Grade'} ({' < '.join(self.task.classes)})"

    def outcome_sentence(self) -> str:
        return f"The outcome was a grade, in the order {' < '.join(self.task.classes)}."

    def plan_lines(self, rows: pd.DataFrame) -> dict[str, str]:
        return {"Grades": " < ".join(f"{n} {sum(rows['label'] == n):,}" for n in self.task.classes)}

    def further(self, scores: Metrics) -> list[str]:
        cuts = scores["at_least"].items()
        return [score_line("AUROC", own, "auroc", f"{name} or higher") for name, own in cuts]

    def rules(self, calibration: Calibration, noun: str) -> list[str]:
        steps = zip(self.task.classes[1:], calibration.more["cuts"], strict=True)
        return [
            f"For each {noun}, predicted is {', '.join(f'{n} above {at:.4g}' for n, at in steps)} "
            f"in expected_grade, which counts {self.task.classes[0]} as 0."
        ]

    def calls(self, part: Predictions) -> list[str]:
        """Each with the expected grade, and the cuts that it was called by."""
        classes, told = self.task.classes, []
        rows = zip(part.calls, expected_grades(part.answers), part.calibrated_by, strict=True)
        for call, expected, fit in rows:
            cuts = ", ".join(f"{cut:.2f}" for cut in part.calibrations[fit].more["cuts"])
            told.append(f"{classes[call]} (expected grade {expected:.2f}, cut-offs {cuts})")
        return told

    def meaning(self) -> str:
        return "Probabilities follow the mix of grades in the training cohort."

    def pooling_recipe(self, calibration: Calibration) -> str:
        fit = calibration.groups or calibrator_of(self.task).lent(calibration)
        shifts = ", ".join(f"{shift:.4g}" for shift in fit.shift or [0])
        pooled = "average the log-odds of being above each cut"
        if self.task.settings.aggregate == "worst":
            pooled = "average the odds of being above each cut, take the logarithm"
        return (
            f"{pooled}, divide by {fit.temperature:.4g} and "
            f"add ({shifts}). If there is only one, its answer stands"
        )

    def head_words(self) -> tuple[str, str]:
        cuts = "at each cut between the grades"
        return f"ridge regression {cuts}", f"the sum of the cross-entropies {cuts}"
