"""The Methods that the ordinal, regression and survival tasks share."""

from abc import ABC, abstractmethod

from oscc_tl.messages.words import plural
from oscc_tl.report.methods.calibration import calibration_source
from oscc_tl.report.methods.references import Citations
from oscc_tl.report.run_view import RunView
from oscc_tl.report.tasks.base import TaskPages
from oscc_tl.stats.bootstrap import RESAMPLES
from oscc_tl.tasks.task import T


class OutcomePages(TaskPages[T], ABC):
    @abstractmethod
    def call_methods(self, run: RunView, cite: Citations) -> list[str]:
        """Sentences on what was fitted beyond the calibration."""

    @abstractmethod
    def score_methods(self, run: RunView, cite: Citations) -> list[str]: ...

    def calibration_methods(self, run: RunView, cite: Citations) -> list[str]:
        first, group = "Answers were the mean of the folds' models.", self.task.settings.group_name
        if source := calibration_source(run.record):
            if self.task.settings.val_fraction and any(
                member.calibration and member.calibration.rehearsed
                for member in run.members.values()
            ):
                source += ", with the inner folds' predictions where the probe was kept"
            first = f"The model's output was calibrated by a slope and an intercept on {source}."
        pooling = f"Each {group}'s output was the mean over its {plural(run.noun)}."
        if self.task.settings.aggregate == "worst" and self.task.call_names:
            pooling = (
                f"Each {group}'s odds of a higher grade were the mean of the odds of its "
                f"{plural(run.noun)}, which follows the worst of them."
            )
        return [first, *([pooling] if len(run.levels) > 1 else []), *self.call_methods(run, cite)]

    def statistics_methods(self, run: RunView, cite: Citations) -> list[str]:
        return [
            *self.score_methods(run, cite),
            f"The scores' 95% intervals come from {RESAMPLES:,} draws of a Bayesian bootstrap over "
            f"{plural(run.unit)} ({cite('rubin1981')}), with one worst or best case added at each "
            f"end of a bounded score ({cite('gaffke2005')}).",
        ]
