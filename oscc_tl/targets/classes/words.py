"""The scores of classes in words, each beside the rule that gave it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from oscc_tl.runs.verdict import BASELINE_NAMES, plural, score_line, shown, shown_interval
from oscc_tl.targets.calibration import Calibration
from oscc_tl.targets.target import Metrics
from oscc_tl.terminal.errors import some_of

if TYPE_CHECKING:
    from oscc_tl.targets.classes.target import Classes

TITLES = {
    "balanced_accuracy": "Balanced accuracy",
    "accuracy": "Accuracy",
    "recall": "Recall",
    "specificity": "Specificity",
    "precision": "Precision",
    "npv": "NPV",
    "f1": "F1",
    "auroc": "AUROC",
    "mcc": "MCC",
    "average_precision": "Average precision",
    "ece": "ECE",
}
# Clinical and machine-learning readers know these by different names.
CLINICAL_TITLES = TITLES | {"recall": "Sensitivity (recall)", "precision": "PPV (precision)"}
_OF_ONE_CLASS = ("recall", "specificity", "precision", "npv", "f1")
_MOST_CUTOFFS_NAMED = 10
# For a model that does not beat a baseline.
_CURES = {
    "probe": "--aggregate mean is simpler.",
    "image": "Without --clinical it is simpler.",
}


def titles(target: "Classes") -> dict[str, str]:
    """Without a positive class, nothing is a sensitivity."""
    if target.positive_class:
        return CLINICAL_TITLES
    if not target.recalls:
        return TITLES | {name: f"Mean {TITLES[name].lower()}" for name in _OF_ONE_CLASS[:3]}
    shared = {key: title for key, title in TITLES.items() if key not in _OF_ONE_CLASS}
    recalls = {key: f"Recall of {target.classes[n]}" for key, n in target.recalls.items()}
    return dict(list(shared.items())[:2]) | recalls | shared


def span(values: Sequence[float] | np.ndarray, digits: int = 4) -> str:
    """One value, or the range of those that the folds fitted."""
    return " to ".join(dict.fromkeys(f"{end(values):.{digits}g}" for end in (min, max)))


def call_rule(target: "Classes", cutoffs: Sequence[Sequence[float]] | None) -> str:
    """What `predicted` holds."""
    if not cutoffs:
        return "the most probable class"
    each, digits = np.transpose(cutoffs), 4 if len(cutoffs) == 1 else 2
    if (number := target.at_risk) is not None:
        cutoff = f"a probability of {span(each[number], digits)}"
        cutoff = f"its fitted cut-off ({cutoff})" if " to " in cutoff else cutoff
        return f"{target.classes[number]} above {cutoff}"
    named = (f"{name} {span(own, digits)}" for name, own in zip(target.classes, each, strict=True))
    listed = f" ({', '.join(named)})" * (target.width <= _MOST_CUTOFFS_NAMED)
    return f"the class whose probability is the highest multiple of its cut-off{listed}"


def risk_note(target: "Classes") -> str:
    """Whose risks the probabilities are."""
    settings = target.settings
    if settings.prevalence is not None:
        checked = " Their calibration is checked at the cohort's own." * (not target.external)
        return (
            f"Probabilities are risks at a prevalence of {100 * settings.prevalence:g}%.{checked}"
        )
    if settings.risks:
        return "Probabilities are risks at the prevalence of the training cohort."
    weighted = "Training weighted the classes equally, so a rare class's probability runs high."
    return weighted * (settings.class_weights == "balanced")


def rules(target: "Classes", calibration: Calibration, noun: str) -> list[str]:
    rule = call_rule(target, [calibration.cutoffs] if calibration.cutoffs else None)
    lines = [f"For each {noun}, predicted is {rule}."]
    if (threshold := calibration.threshold) is not None:
        aim = 100 * target.settings.sensitivity
        basis = f" on {calibration.count:,} {plural(noun)}" * bool(calibration.count)
        lines.append(
            f"For each {noun}, call_at_threshold is {target.positive_class} from a probability of "
            f"{threshold:.4g}, fitted{basis} for {aim:g}% sensitivity."
        )
    return lines


def pooling_recipe(target: "Classes", calibration: Calibration) -> str:
    if target.settings.aggregate == "top":
        return "oscc-tl predict pools the most suspicious ones and calibrates the result"
    groups = calibration.groups or target.lent(calibration)
    steps = [
        "average the probabilities",
        f"raise each mean to the power {1 / groups.temperature:.4g}",
    ]
    if calibration.cutoffs and groups.cutoffs:
        own, theirs = (
            ", ".join(f"{c:.4g}" for c in fit.cutoffs or ()) for fit in (calibration, groups)
        )
        steps[0] = f"divide each one's probabilities by ({own}) and then by their sum, average them"
        steps.append(f"multiply by ({theirs})")
    alone = ". If there is only one, its answer stands" * target.settings.risks
    return f"{', '.join(steps)}, and divide by their sum{alone}"


def summary(target: "Classes", scores: Metrics, leading: bool) -> list[str]:
    def line(name: str, note: str = "") -> str:
        baselines = [
            f"{BASELINE_NAMES[key]} {shown(its[name], name)}"
            for key, its in scores["baselines"].items()
            if leading and name in its and name in ("balanced_accuracy", "auroc")
        ]
        return score_line(TITLES[name], scores, name, ", ".join(baselines) or note * leading)

    lines = [line("accuracy"), line("balanced_accuracy")]
    if leading and target.recalls:
        lines += [
            score_line("Recall", scores, k, f"of {target.classes[n]}")
            for k, n in target.recalls.items()
        ]
    elif leading:
        whose = (
            f"positive class: {target.positive_class}" if target.positive_class else "macro mean"
        )
        lines += [line(name, whose) for name in ("precision", "recall", "specificity", "f1")]
    before, floor = shown(scores["ece_before_temperature"]), shown(scores["ece_floor"])
    lines += [line("auroc"), line("ece", f"{before} before calibration, noise floor {floor}")]
    lines.append(f"These are of predicted, which is {call_rule(target, scores.get('cutoffs'))}.")
    if at := scores["at_threshold"]:
        found = (
            f"{name} {shown(at[name])} ({shown_interval(at['intervals'][name])})"
            for name in ("sensitivity", "specificity")
        )
        lines.append(
            f"call_at_threshold, from {span(at['thresholds'])}, has {' and '.join(found)}."
        )
    return lines + [risk_note(target)] * (leading and target.settings.prevalence is not None)


def adapted_scores(scores: Metrics) -> dict[str, str]:
    at, sets = scores["at_threshold"] or {}, scores["conformal"] or {}
    return {
        "Log loss": shown(scores["after_temperature"]["log_loss"], "log_loss"),
        "Sensitivity at the threshold": shown(at.get("sensitivity")),
        "Specificity at the threshold": shown(at.get("specificity")),
        "Coverage of the conformal sets": shown(sets.get("coverage")),
    }


def doubts(target: "Classes", scores: Metrics, noun: str, split: str) -> list[str]:
    warnings = []
    if absent := scores["absent_classes"]:
        warnings.append(
            f"The {split} split has no {noun} of {some_of(absent)}. Balanced accuracy and the "
            "other scores that need one are undefined. Add some, or cross-validate."
        )
    warnings += _baseline_warnings(scores, plural(noun))
    calls = zip(target.classes, np.any(scores["confusion_matrix"], axis=0), strict=True)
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
