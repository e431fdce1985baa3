"""The scores of classes in words, each beside the rule that gave it."""

from collections.abc import Sequence
from itertools import compress

import numpy as np
import pandas as pd

from oscc_tl.messages.errors import some_of
from oscc_tl.messages.words import plural
from oscc_tl.report.wording.base import Wording
from oscc_tl.report.wording.scores import BASELINE_NAMES, score_line, shown, shown_interval
from oscc_tl.tasks.calibration import Calibration
from oscc_tl.tasks.calibrator import calibrator_of
from oscc_tl.tasks.classification.metrics import TITLES
from oscc_tl.tasks.classification.task import Classification
from oscc_tl.tasks.metrics import Metrics
from oscc_tl.tasks.predictions import Predictions

_MOST_CUTOFFS_NAMED = 10
# For a model that does not beat a baseline.
_CURES = {
    "probe": "--aggregate mean is simpler.",
    "image": "Without --clinical it is simpler.",
}


class ClassificationWording(Wording[Classification]):
    label_title, output_words = "Class", "calibrated probabilities"
    tiles_recipe = "take each class's geometric mean over the tiles, and divide by their sum"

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

    def summary(self, scores: Metrics, leading: bool) -> list[str]:
        def line(name: str, note: str = "") -> str:
            baselines = [
                f"{BASELINE_NAMES[key]} {shown(its[name], name)}"
                for key, its in scores["baselines"].items()
                if leading and name in its and name in ("balanced_accuracy", "auroc")
            ]
            return score_line(TITLES[name], scores, name, ", ".join(baselines) or note * leading)

        lines = [line("accuracy"), line("balanced_accuracy")]
        if leading and self.task.recalls:
            lines += [
                score_line("Recall", scores, k, f"of {self.task.classes[n]}")
                for k, n in self.task.recalls.items()
            ]
        elif leading:
            whose = (
                f"positive class: {self.task.positive_class}"
                if self.task.positive_class
                else "macro mean"
            )
            lines += [line(name, whose) for name in ("precision", "recall", "specificity", "f1")]
        before, floor = shown(scores["ece_before_temperature"]), shown(scores["ece_floor"])
        lines += [line("auroc"), line("ece", f"{before} before calibration, noise floor {floor}")]
        lines.append(
            f"These are of predicted, which is {call_rule(self.task, scores.get('cutoffs'))}."
        )
        if at := scores["at_threshold"]:
            found = (
                f"{name} {shown(at[name])} ({shown_interval(at['intervals'][name])})"
                for name in ("sensitivity", "specificity")
            )
            lines.append(
                f"call_at_threshold, from {span(at['thresholds'])}, has {' and '.join(found)}."
            )
        return lines + (
            [self.meaning()] if leading and self.task.settings.prevalence is not None else []
        )

    def rules(self, calibration: Calibration, noun: str) -> list[str]:
        rule = call_rule(self.task, [calibration.cutoffs] if calibration.cutoffs else None)
        lines = [f"For each {noun}, predicted is {rule}."]
        if (threshold := calibration.threshold) is not None:
            aim = 100 * self.task.settings.sensitivity
            basis = f" on {calibration.count:,} {plural(noun)}" if calibration.count else ""
            lines.append(
                f"For each {noun}, call_at_threshold is {self.task.positive_class} from a "
                f"probability of {threshold:.4g}, fitted{basis} for {aim:g}% sensitivity."
            )
        return lines

    def meaning(self) -> str:
        """Whose risks the probabilities are."""
        settings = self.task.settings
        if settings.prevalence is not None:
            risks = f"Probabilities are risks at a prevalence of {100 * settings.prevalence:g}%."
            if self.task.external:
                return risks
            return f"{risks} Their calibration is checked at the cohort's own."
        if settings.risks:
            return "Probabilities are risks at the prevalence of the training cohort."
        weighted = "Training weighted the classes equally, so a rare class's probability runs high."
        return weighted * (settings.class_weights == "balanced")

    def pooling_recipe(self, calibration: Calibration) -> str:
        if self.task.settings.aggregate == "top":
            return "oscc-tl predict pools the most suspicious ones and calibrates the result"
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
            "Sensitivity at the threshold": shown(at.get("sensitivity")),
            "Specificity at the threshold": shown(at.get("specificity")),
            "Coverage of the conformal sets": shown(sets.get("coverage")),
        }

    def warnings(self, scores: Metrics, noun: str, split: str, leading: bool) -> list[str]:
        found = doubts(self.task, scores, noun, split) if leading else []
        return found + calibration_warnings(scores, noun, split)

    def captions(self, part: Predictions) -> list[str]:
        rows = zip(
            part.rows["label"], *part.table()[["predicted", "confidence"]].T.values, strict=True
        )
        return [f"{truth} called {call}, at {sure:.1%}" for truth, call, sure in rows]

    def head_words(self) -> tuple[str, str]:
        weighted = "class-weighted " if self.task.settings.class_weights == "balanced" else ""
        return f"{weighted}ridge regression", f"the {weighted}cross-entropy"


def span(values: Sequence[float] | np.ndarray, digits: int = 4) -> str:
    """One value, or the range of those that the folds fitted."""
    return " to ".join(dict.fromkeys(f"{end(values):.{digits}g}" for end in (min, max)))


def call_rule(task: Classification, cutoffs: Sequence[Sequence[float]] | None) -> str:
    """What `predicted` holds."""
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
            f"The {split} split has no {noun} of {some_of(absent)}. Balanced accuracy and the "
            "other scores that need one are undefined. Add some, or cross-validate."
        )
    warnings += _baseline_warnings(scores, plural(noun))
    calls = zip(task.classes, np.any(scores["confusion_matrix"], axis=0), strict=True)
    if unused := [label for label, used in calls if not used and label not in absent]:
        warnings.append(
            f"The model never predicts {some_of(unused)} for a {split} {noun}. "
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


def _baseline_warnings(scores: Metrics, counting: str) -> list[str]:
    warnings = {}
    for key, baseline in scores["baselines"].items():
        gain, score, title = "model_gain", "balanced_accuracy", "balanced accuracy"
        if "auroc" in baseline:
            gain, score, title = "auroc_gain", "auroc", "AUROC"
        if baseline[gain] is None:
            continue
        name, interval = BASELINE_NAMES[key], baseline["intervals"][gain]
        figures = (
            f"{title} {shown(scores[score], score)} against {shown(baseline[score], score)} "
            f"over {counting}"
        )
        cure = _CURES.get(key, "Add patients, or try another --model.")
        if baseline[gain] <= 0:
            warnings[key] = f"The model is no better than {name}: {figures}. {cure}"
        elif interval and interval[0] <= 0:
            warnings[key] = (
                f"The model is not clearly better than {name}: {figures}, and the interval of "
                f"the difference includes zero. {cure}"
            )
    # Beside another, the weakest rival would only repeat it.
    return [text for key, text in warnings.items() if key != "majority" or len(warnings) == 1]
