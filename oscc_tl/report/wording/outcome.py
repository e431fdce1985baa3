"""What the ordinal, regression and survival tasks say alike."""

from typing import Any, cast

from oscc_tl.messages.words import plural
from oscc_tl.report.wording.base import Wording, cure_for_weakness
from oscc_tl.report.wording.scores import rivals, score_line, shown
from oscc_tl.tasks.metrics import Metrics, metrics_of
from oscc_tl.tasks.outcome.metrics import OutcomeMetrics
from oscc_tl.tasks.task import T


class OutcomeWording(Wording[T]):
    @property
    def metrics(self) -> OutcomeMetrics[Any]:
        return cast(OutcomeMetrics[Any], metrics_of(self.task))

    @property
    def unused_settings(self) -> set[str]:
        return {"loss", "class_weights", "risks", "sensitivity", "coverage"}

    def summary(self, scores: Metrics, leading: bool) -> list[str]:
        def beside(name: str) -> str:
            others = rivals(scores) if leading and name == self.metrics.key_scores[0] else {}
            return ", ".join(f"{rival} {shown(its[name], name)}" for rival, its in others.items())

        return [
            score_line(title, scores, name, beside(name))
            for name, title in self.metrics.titles.items()
        ]

    def warnings(self, scores: Metrics, noun: str, split: str, leading: bool) -> list[str]:
        name, title = next(iter(self.metrics.titles.items()))
        if scores[name] is None:
            return (
                [
                    f"{title} is undefined on the {split} set: {self.metrics.undefined}. Add "
                    "patients."
                ]
                if leading
                else []
            )
        if not leading or (scores["intervals"][name] or [-1])[0] > self.metrics.chance:
            return []
        return [
            f"The model is not clearly better than chance. On {split} {plural(noun)}, {title} is "
            f"{shown(scores[name], name)}, and its interval does not lie above "
            f"{self.metrics.chance:g}.{cure_for_weakness(split)}"
        ]
