"""The scores of classes in words, each beside the rule that gave it."""

from collections.abc import Sequence
from itertools import compress

import numpy as np
import pandas as pd

from oscc_tl.messages.errors import some_of
from oscc_tl.messages.words import listed, plural
from oscc_tl.report.wording.base import Wording, cure_for_weakness
from oscc_tl.report.wording.scores import BASELINE_NAMES, rivals, score_line, shown, shown_interval
from oscc_tl.tasks.calibration import Calibration
from oscc_tl.tasks.calibrator import calibrator_of
from oscc_tl.tasks.classification.metrics import TITLES
from oscc_tl.tasks.classification.task import Classification
from oscc_tl.tasks.metrics import Metrics
from oscc_tl.tasks.predictions import Predictions

_MOST_CUTOFFS_NAMED, _MOST_IN_A_TITLE = 10, 4
# For a model that does not beat a baseline.
_CURES = {
    "probe": "--aggregate mean is simpler.",
    "image": "Without --clinical it is simpler.",
}


class ClassificationWording(Wording[Classification]):
    label_title, output_words = "Class", "calibrated probabilities"
    tiles_recipe = "take each class's geometric mean over the tiles, and divide by their sum"
    mistake_words = "A mistake is a call of another class than the true one."

    @property
    def end_point(self) -> str:
        classes, column = self.task.classes, self.task.settings.label_column
        named = listed(classes, "or") if len(classes) <= _MOST_IN_A_TITLE else ""
        if not column:
            return named or f"One of {len(classes)} classes"
        return f"{column} ({named or f'{len(classes)} classes'})"

    def outcome_sentence(self) -> str:
        classes, positive = self.task.classes, self.task.positive_class
        named = f": {listed(classes, 'or')}" if len(classes) <= _MOST_CUTOFFS_NAMED else ""
        sentence = f"The outcome was one of {len(classes)} classes{named}."
        return f"{sentence} The positive class was {positive}." if positive else sentence

    @property
    def unused_settings(self) -> set[str]:
        return set() if self.task.positive_class else {"sensitivity"}

    def plan_lines(self, rows: pd.DataFrame) -> dict[str, str]:
        sizes = ", ".join(f"{name} {sum(rows['label'] == name):,}" for name in self.task.classes)
        if self.task.width > 2 and all(map(str.isdigit, self.task.classes)):
            sizes += "; if they have an order, give it with --grades"
        return {
            "Classes": sizes
            + (f"; positive: {self.task.positive_class}" if self.task.positive_class else "")
        }

    @property
    def tile_score(self) -> str:
        ill = list(compress(self.task.classes, ~self.task.healthy_logits))
        named = ill[0] if len(ill) == 1 else "disease"
        return f"how much a tile speaks for {named if len(ill) < self.task.width else 'the call'}"

    @property
    def maps_classes(self) -> bool:
        return self.task.healthy is None

    def _line(self, scores: Metrics, name: str, note: str = "") -> str:
        titles = TITLES | ({"recall": "Sensitivity"} if self.task.positive_class else {})
        return score_line(titles[name], scores, name, note)

    def summary(self, scores: Metrics, leading: bool) -> list[str]:
        def beside_rivals(name: str) -> str:
            others = rivals(scores).items() if leading else ()
            told = (f"{rival} {shown(its[name], name)}" for rival, its in others if name in its)
            return self._line(scores, name, ", ".join(told))

        if self.task.recalls:
            of_classes = [
                score_line("Recall", scores, key, f"of {self.task.classes[number]}")
                for key, number in self.task.recalls.items()
            ]
        elif positive := self.task.positive_class:
            of_classes = [self._line(scores, "recall", f"for {positive}")]
            of_classes.append(self._line(scores, "specificity"))
        else:
            of_classes = []
        lines = [
            beside_rivals("balanced_accuracy"),
            *(of_classes or [self._line(scores, "accuracy")]),
        ]
        call = f"The call is {call_rule(self.task, scores.get('cutoffs'))}."
        moved = [self.meaning()] if leading and self.task.settings.prevalence is not None else []
        return [*lines, beside_rivals("auroc"), call, *moved]

    def further(self, scores: Metrics) -> list[str]:
        whose = f"for {self.task.positive_class}" if self.task.positive_class else "macro mean"
        names = () if self.task.recalls else ("precision", "f1")
        lines = [self._line(scores, name, whose) for name in names]
        before, floor = shown(scores["ece_before_temperature"]), shown(scores["ece_floor"])
        lines.append(self._line(scores, "ece", f"{before} before calibration, noise floor {floor}"))
        if at := scores["at_threshold"]:
            found = (
                f"{name} {shown(at[name])} ({shown_interval(at['intervals'][name])})"
                for name in ("sensitivity", "specificity")
            )
            lines.append(
                f"The screening call, from {span(at['thresholds'])}, has {' and '.join(found)}."
            )
        return lines

    def rules(self, calibration: Calibration, noun: str) -> list[str]:
        return self._rule([calibration], noun)

    def rules_behind(self, part: Predictions, noun: str) -> list[str]:
        return self._rule([part.calibrations[n] for n in set(part.calibrated_by)], noun)

    def _rule(self, fits: list[Calibration], noun: str) -> list[str]:
        rule = call_rule(self.task, [fit.cutoffs for fit in fits if fit.cutoffs])
        return [f"For each {noun}, the call (the column predicted) is {rule}."]

    def decision_rules(self, calibration: Calibration, noun: str) -> list[str]:
        if (threshold := calibration.threshold) is None:
            return []
        aim = 100 * self.task.settings.sensitivity
        basis = f" on {calibration.count:,} {plural(noun)}" if calibration.count else ""
        return [
            f"For each {noun}, the screening call (the column call_at_threshold) is "
            f"{self.task.positive_class} from a probability of {threshold:.4g}, fitted{basis} for "
            f"{aim:g}% sensitivity."
        ]

    def calls(self, part: Predictions) -> list[str]:
        """Each with a probability and its cut-off: of two classes the disease's, else its own."""
        classes, at_risk, told = self.task.classes, self.task.at_risk, []
        for call, answers, fit in zip(part.calls, part.answers, part.calibrated_by, strict=True):
            number, cutoffs = call if at_risk is None else at_risk, part.calibrations[fit].cutoffs
            chance = f"probability of {classes[number]} {answers[number]:.3f}"
            if cutoffs or at_risk is not None:
                chance += f", cut-off {cutoffs[number] if cutoffs else 0.5:.3f}"
            told.append(f"{classes[call]} ({chance})")
        return told

    def meaning(self) -> str:
        """Whose risks the probabilities are."""
        settings = self.task.settings
        if settings.prevalence is not None:
            risks = f"Probabilities are risks at a prevalence of {100 * settings.prevalence:g}%."
            if self.task.external:
                return risks
            return f"{risks} Their calibration is checked at the cohort's own."
        if settings.risks:
            return (
                "Probabilities are risks at the prevalence of the cohort that they were fitted on."
            )
        weighted = "Training weighted the classes equally, so a rare class's probability runs high."
        return weighted * (settings.class_weights == "balanced")

    def pooling_recipe(self, calibration: Calibration) -> str:
        if self.task.settings.aggregate == "top":
            return "oscc-tl predict pools the most suspicious ones and calibrates the result"
        if self.task.settings.aggregate == "worst" and self.task.healthy_logits.any():
            return "oscc-tl predict averages their odds of disease and calibrates the result"
        groups = calibration.groups or calibrator_of(self.task).lent(calibration)
        steps = [
            "average the probabilities",
            f"raise each mean to the power {1 / groups.temperature:.4g}",
        ]
        if calibration.cutoffs and groups.cutoffs:
            own, theirs = (
                ", ".join(f"{c:.4g}" for c in fit.cutoffs or ()) for fit in (calibration, groups)
            )
            steps[0] = (
                f"divide each one's probabilities by ({own}) and then by their sum, average them"
            )
            steps.append(f"multiply by ({theirs})")
        alone = ". If there is only one, its answer stands" if self.task.settings.risks else ""
        return f"{', '.join(steps)}, and divide by their sum{alone}"

    def adapted_scores(self, scores: Metrics) -> dict[str, str]:
        at, sets = scores["at_threshold"] or {}, scores["conformal"] or {}
        return {
            "Log loss": shown(scores["after_temperature"]["log_loss"], "log_loss"),
            "Screening call: sensitivity": shown(at.get("sensitivity")),
            "Screening call: specificity": shown(at.get("specificity")),
            "Coverage of the conformal sets": shown(sets.get("coverage")),
        }

    def warnings(self, scores: Metrics, noun: str, split: str, leading: bool) -> list[str]:
        found = doubts(self.task, scores, noun, split) if leading else []
        return found + calibration_warnings(scores, noun, split)

    def captions(self, part: Predictions) -> list[str]:
        pairs = zip(part.rows["label"], self.calls(part), strict=True)
        return [f"{truth}, called {call}" for truth, call in pairs]

    def head_words(self) -> tuple[str, str]:
        weighted = "class-weighted " if self.task.settings.class_weights == "balanced" else ""
        return f"{weighted}ridge regression", f"the {weighted}cross-entropy"


def span(values: Sequence[float] | np.ndarray, digits: int = 4) -> str:
    """One value, or the range of those that the folds fitted."""
    return " to ".join(dict.fromkeys(f"{end(values):.{digits}g}" for end in (min, max)))


def call_rule(task: Classification, cutoffs: Sequence[Sequence[float]] | None) -> str:
    """The one call, which the column `predicted` holds."""
    if not cutoffs:
        return "the most probable class"
    each, digits = np.transpose(cutoffs), 4 if len(cutoffs) == 1 else 2
    if (number := task.at_risk) is not None:
        cutoff = f"a probability of {span(each[number], digits)}"
        cutoff = f"its fitted cut-off ({cutoff})" if " to " in cutoff else cutoff
        return f"{task.classes[number]} above {cutoff}"
    named = (f"{name} {span(own, digits)}" for name, own in zip(task.classes, each, strict=True))
    listed = f" ({', '.join(named)})" if task.width <= _MOST_CUTOFFS_NAMED else ""
    return f"the class whose probability is the highest multiple of its cut-off{listed}"


def doubts(task: Classification, scores: Metrics, noun: str, split: str) -> list[str]:
    warnings = []
    if absent := scores["absent_classes"]:
        warnings.append(
            f"The {split} set has no {noun} of {some_of(absent)}. Balanced accuracy and the "
            "other scores that need one are undefined. Add some, or cross-validate."
        )
    warnings += _baseline_warnings(scores, noun, split, task.settings.wants_lesion_head)
    calls = zip(task.classes, np.any(scores["confusion_matrix"], axis=0), strict=True)
    if unused := [label for label, used in calls if not used and label not in absent]:
        warnings.append(
            f"The model never predicts {some_of(unused)} among the {split} {plural(noun)}. "
            "Precision is undefined there, and left out of any mean over classes. Add cases of "
            "that class, or merge it with --relabel."
        )
    return warnings


def calibration_warnings(scores: Metrics, noun: str, split: str) -> list[str]:
    excess = scores["ece"] - scores["ece_floor"]
    # On a small set chance explains much, but a gap this large is worth knowing even so.
    if excess > 0.15 or (excess > 0.05 and scores["ece"] > scores["ece_floor_range"][1]):
        return [
            f"On {split} {plural(noun)}, confidence is off by {shown(scores['ece'])} on average "
            f"(ECE), where chance alone would give {shown(scores['ece_floor'])}. Do not read the "
            "probabilities as risks."
        ]
    return []


def _baseline_warnings(scores: Metrics, noun: str, split: str, lesion_head: bool) -> list[str]:
    warnings = {}
    for key, baseline in scores["baselines"].items():
        gain, score, title = "model_gain", "balanced_accuracy", "balanced accuracy"
        if "auroc" in baseline:
            gain, score, title = "auroc_gain", "auroc", "AUROC"
        if baseline[gain] is None:
            continue
        name, interval = BASELINE_NAMES[key], baseline["intervals"][gain]
        # The probe is a part of such a model. In a diffuse disease they rightly score alike.
        if key == "probe" and lesion_head and not (interval and interval[1] < 0):
            continue
        figures = (
            f"{title} {shown(scores[score], score)} against {shown(baseline[score], score)} "
            f"over {split} {plural(noun)}"
        )
        cure = f" {_CURES[key]}" if key in _CURES else cure_for_weakness(split)
        if baseline[gain] <= 0:
            warnings[key] = f"The model is no better than {name}: {figures}.{cure}"
        elif interval and interval[0] <= 0:
            warnings[key] = (
                f"The model is not clearly better than {name}: {figures}, and the interval of "
                f"the difference includes zero.{cure}"
            )
    # Beside another, the weakest rival would only repeat it.
    return [text for key, text in warnings.items() if key != "majority" or len(warnings) == 1]
