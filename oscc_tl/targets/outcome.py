"""What grades, numbers and survival share: a likelihood to calibrate by, and resampled scores."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from oscc_tl.runs.verdict import BASELINE_NAMES, score_line, shown
from oscc_tl.settings import Settings, flag_of
from oscc_tl.stats.aggregation import group_means
from oscc_tl.stats.bootstrap import RESAMPLES
from oscc_tl.stats.outcomes.linear import fit_linear
from oscc_tl.stats.outcomes.resampling import (
    DIFFERENCE_WORDS,
    Limits,
    Resampled,
    Weighted,
    resample,
)
from oscc_tl.targets.calibration import Calibration
from oscc_tl.targets.target import Metrics, Target
from oscc_tl.terminal.errors import UserError
from oscc_tl.terminal.words import plural

if TYPE_CHECKING:
    from oscc_tl.report.methods.references import Citations
    from oscc_tl.report.run_view import RunView
    from oscc_tl.runs.predictions import Predictions

# Settings that speak of unordered classes, with the values that do no harm.
_FOR_CLASSES: dict[str, tuple[Any, ...]] = {
    "loss": ("hard",),
    "class_weights": ("none",),
    "best_by": ("loss", "last"),
    "aggregate": ("mean", "attention"),
    "positive_class": (None,),
    "prevalence": (None,),
    "sensitivity": (Settings.model_fields["sensitivity"].default,),
}


def scaled(logits: Any, calibration: Calibration) -> Any:
    return logits / calibration.temperature + np.array(calibration.shift or 0, "float32")


def under(fit: Calibration, part: "Predictions") -> "Predictions":
    return replace(part, calibrations=[fit], calibrated_by=np.zeros(len(part.rows), int))


class Outcome(Target):
    # The kind in a sentence, such as "a number".
    noun: ClassVar[str]
    limits: ClassVar[Mapping[str, Limits]]
    # The leading score of a model that knows nothing.
    chance: ClassVar[float] = 0.0
    # Why a score may have no value.
    undefined: ClassVar[str]
    baseline_names, difference_words = ("probe",), DIFFERENCE_WORDS
    defaults: ClassVar[Mapping[str, Any]] = {"class_weights": "none", "best_by": "loss"}

    @classmethod
    def settled(cls, settings: Settings) -> Settings:
        given = settings.model_fields_set
        for name in given & _FOR_CLASSES.keys():
            if (value := getattr(settings, name)) not in _FOR_CLASSES[name]:
                raise UserError(
                    f"{flag_of(name)} {value} is for unordered classes, and has no meaning for "
                    f"{cls.noun}. Leave it out, or the recipe that sets it."
                )
        usual = {name: value for name, value in cls.defaults.items() if name not in given}
        # They stay defaults: what the user gave also decides others.
        return Settings.model_construct(set(given), **dict(settings) | usual)

    @property
    def width(self) -> int:
        return 1

    def pooled(self, part: "Predictions", units: np.ndarray) -> np.ndarray:
        return group_means(part.each(scaled, part.logits), units)

    def summed_up(self, tiles: "Predictions") -> np.ndarray:
        return tiles.logits.mean(axis=0)

    def lent(self, calibration: Calibration) -> Calibration:
        return calibration.model_copy(update={"temperature": 1.0, "shift": None})

    def calibrate(self, part: "Predictions", cohort: pd.DataFrame) -> Calibration:
        fit = self.rescaling(part)
        return self.decided(fit, under(fit, part), cohort)

    def rescaling(self, part: "Predictions") -> Calibration:
        """The slope and shift that fit best, drawn towards the head's own where rows are few."""
        loss, nothing = self.likelihood(part.labels), np.zeros((len(part.rows), 0))
        _, shift, (slope,) = fit_linear(loss, nothing, self.width, 0, part.logits[..., None], 1, 1)
        return Calibration(temperature=1 / slope, shift=shift.tolist(), more=self.state)

    def of_folds(self, pooled: "Predictions") -> Calibration:
        return self.decided(Calibration(more=self.state), pooled, pooled.rows)

    @abstractmethod
    def decided(self, fit: Calibration, part: "Predictions", cohort: pd.DataFrame) -> Calibration:
        """`fit`, with what `columns` needs, from the calibrated answers of unseen rows."""

    @abstractmethod
    def weighted(self, part: "Predictions", answers: np.ndarray) -> Weighted:
        """The scores of `titles`, if these were the rows' answers."""

    def telling(self, truth: np.ndarray) -> np.ndarray | None:
        """The rows on whose number the scores' certainty rests, if not all."""
        return None

    def resampled(self, part: "Predictions", answers: np.ndarray | None = None) -> Resampled:
        scores = self.weighted(part, part.answers if answers is None else answers)
        return resample(scores, part.units, self.limits, self.telling(part.labels))

    def overall(self, part: "Predictions", intervals: bool = True) -> Metrics:
        if intervals:
            return self._told(self.resampled(part))
        plain = self.weighted(part, part.answers)(np.ones((part.units.max() + 1, 1)))
        observed = {name: values[0] for name, values in plain.items()}
        return self._told(Resampled(observed, plain, self.limits, units=0))

    def _told(self, result: Resampled) -> Metrics:
        found = {name: result.observed[name] for name in self.titles}
        return found | {
            "intervals": {name: result.interval(name) for name in found},
            "undefined": {name: self.undefined for name in found if np.isnan(found[name])},
        }

    def scores(self, part: "Predictions") -> Metrics:
        result, baselines = self.resampled(part), {}
        if "probe" in part.baselines:
            probe = self.resampled(part, part.baselines["probe"])
            baselines["probe"] = self._told(probe)
            gain, *ends = result.difference(probe, next(iter(self.titles)))
            baselines["probe"]["model_gain"] = gain
            baselines["probe"]["intervals"]["model_gain"] = ends
        return self._told(result) | {"baselines": baselines}

    def summary(self, scores: Metrics, leading: bool) -> list[str]:
        def beside(name: str) -> str:
            baselines = (
                scores["baselines"].items() if leading and name == self.key_scores[0] else ()
            )
            return ", ".join(
                f"{BASELINE_NAMES[k]} {shown(its[name], name)}" for k, its in baselines
            )

        return [
            score_line(title, scores, name, beside(name)) for name, title in self.titles.items()
        ]

    def warnings(self, scores: Metrics, noun: str, split: str, leading: bool) -> list[str]:
        name, title = next(iter(self.titles.items()))
        if scores[name] is None:
            return [
                f"{title} is undefined on the {split} split: {self.undefined}. Add patients."
            ] * leading
        if not leading or (scores["intervals"][name] or [-1])[0] > self.chance:
            return []
        return [
            f"The model is not clearly better than chance. {title} is {shown(scores[name], name)}, "
            f"and its interval does not lie above {self.chance:g}. Add patients, or try another "
            "--model."
        ]

    @abstractmethod
    def own_methods(self, run: "RunView", cite: "Citations") -> list[str]:
        """Sentences on the decisions and the scores."""

    def methods(self, run: "RunView", cite: "Citations") -> list[str]:
        from oscc_tl.report.methods.paragraph import calibration_source

        first, group = "Answers were the mean of the folds' models.", self.settings.group_name
        if source := calibration_source(run.record):
            if self.settings.val_fraction and any(
                member.calibration and member.calibration.rehearsed
                for member in run.members.values()
            ):
                source += ", with the inner folds' predictions where the probe was kept"
            first = f"The head's output was calibrated by a slope and an intercept on {source}."
        units = plural(group if run.grouped else run.noun)
        pooling = f"Each {group}'s output was the mean over its {plural(run.noun)}."
        return [
            first,
            *[pooling] * (len(run.levels) > 1),
            *self.own_methods(run, cite),
            f"The scores' 95% intervals come from {RESAMPLES:,} draws of a Bayesian bootstrap over "
            f"{units} ({cite('rubin1981')}), with one worst "
            f"or best case added at each end of a bounded score ({cite('gaffke2005')}).",
            self.difference_words.format(units),
        ]
