"""What the ordinal, regression and survival tasks say alike."""

from typing import Any, cast

from oscc_tl.report.wording.base import Wording
from oscc_tl.report.wording.scores import BASELINE_NAMES, score_line, shown
from oscc_tl.tasks.metrics import Metrics, metrics_of
from oscc_tl.tasks.outcome.metrics import OutcomeMetrics
from oscc_tl.tasks.task import T


class OutcomeWording(Wording[T]):
    @property
    def metrics(self) -> OutcomeMetrics[Any]:
        return cast(OutcomeMetrics[Any], metrics_of(self.task))

    def summary(self, scores: Metrics, leading: bool) -> list[str]:
        def beside(name: str) -> str:
            baselines = (
                scores["baselines"].items()
                if leading and name == self.metrics.key_scores[0]
                else ()
            )
            return ", ".join(
                f"{BASELINE_NAMES[k]} {shown(its[name], name)}" for k, its in baselines
            )

        return [
            score_line(title, scores, name, beside(name))
            for name, title in self.metrics.titles.items()
        ]

    def warnings(self, scores: Metrics, noun: str, split: str, leading: bool) -> list[str]:
        name, title = next(iter(self.metrics.titles.items()))
        if scores[name] is None:
            return (
                [
                    f"{title} is undefined on the {split} split: {self.metrics.undefined}. Add "
                    "patients."
                ]
                if leading
                else []
            )
        if not leading or (scores["intervals"][name] or [-1])[0] > self.metrics.chance:
            return []
        return [
            f"The model is not clearly better than chance. {title} is {shown(scores[name], name)}, "
            f"and its interval does not lie above {self.metrics.chance:g}. Add patients, or try "
            "another --model."
        ]
