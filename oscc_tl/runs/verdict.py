"""A run's result in words: the scores for a terminal, and what undermines them."""

import re

from oscc_tl.runs.metrics import Metrics, main_split, row_kind
from oscc_tl.runs.record import Calibration, RunRecord
from oscc_tl.stats.bootstrap import FEW_GROUPS
from oscc_tl.terminal.errors import some_of

SCORE_NAMES = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "precision": "Precision",
    "recall": "Recall",
    "specificity": "Specificity",
    "sensitivity": "Sensitivity",
    "npv": "NPV",
    "f1": "F1",
    "mcc": "MCC",
    "auroc": "AUROC",
    "average_precision": "Average precision",
    "ece": "ECE",
}
SPLIT_NAMES = {
    "train": "training",
    "val": "validation",
    "calibration": "calibration",
    "test": "test",
}
BASELINE_NAMES = {
    "majority": "the majority class",
    "colour": "colour alone",
    "probe": "the probe on each bag's mean",
}
# Groups lead unless more than this share of them have several labels, and so no verdict.
_MOST_MIXED = 0.1
_DECIMAL_SCORES = ("mcc", "auroc", "average_precision", "brier", "log_loss", "chi2")


def shown(value: float | None, score: str = "accuracy") -> str:
    """A score as a percentage or as a decimal, whichever is usual for it."""
    if value is None:
        return "undefined"
    return f"{value:z.3f}" if score in _DECIMAL_SCORES else f"{value:z.1%}"


def shown_interval(interval: list[float] | None, score: str = "accuracy") -> str:
    if interval is None:
        return "no interval"
    return f"{shown(interval[0], score).rstrip('%')} to {shown(interval[1], score)}"


def shown_p(p: float | None) -> str:
    if p is None:
        return "undefined"
    return "< 0.001" if p < 0.001 else f"{p:.3f}"


def plural(word: str) -> str:
    if re.search(r"[^aeiou]y$", word):
        return f"{word[:-1]}ies"
    if re.search(r"(ss|x|sh|tch)$", word):
        return f"{word}es"
    # The user may have given the plural already.
    return word if word.endswith("s") else f"{word}s"


def counted(number: int, word: str) -> str:
    return f"{number:,} {word if number == 1 else plural(word)}"


def noun(record: RunRecord, scores: Metrics) -> str:
    """The word for one of the things that these scores count."""
    return record.settings.group_name if scores.get("row") == "group" else row_kind(record)


def groups_lead(with_verdict: int, mixed: int) -> bool:
    return mixed <= _MOST_MIXED * (with_verdict + mixed)


def levels(scores: Metrics) -> list[Metrics]:
    """A split's scores over groups and over images, with the ones to quote first."""
    groups = scores["per_group"]
    if not groups:
        return [scores]
    if groups["groups"] == scores["images"]:
        return [groups]
    leads = groups_lead(groups["groups"], groups["mixed_groups"])
    return [groups, scores] if leads else [scores, groups]


def sample_phrase(record: RunRecord, scores: Metrics, split: str) -> str:
    group, row = record.settings.group_name, row_kind(record)
    if scores.get("row") == "group":
        groups = counted(scores["groups"], f"{SPLIT_NAMES[split]} {group}")
        return f"{groups} with {counted(scores['images'], row)}"
    rows = counted(scores["images"], f"{SPLIT_NAMES[split]} {row}")
    return f"{rows} in {counted(scores['groups'], group)}" if scores["grouped"] else rows


def threshold_lines(record: RunRecord, calibration: Calibration) -> list[str]:
    """Where the positive class is called: for a group, then for a single image."""
    group, groups = record.settings.group_name, calibration.groups
    thresholds = [(row_kind(record), calibration.threshold, "")]
    if groups:
        thresholds.insert(0, (group, groups.threshold, f" on {counted(groups.count, group)}"))
    return [
        f"Each {word} is called {record.positive_class} at a probability of {threshold:.4g} or "
        f"more, a threshold fitted{basis} for {record.settings.sensitivity:.0%} sensitivity."
        for word, threshold, basis in thresholds
        if threshold is not None
    ]


def summary_lines(record: RunRecord, metrics: Metrics) -> list[str]:
    split, lines = main_split(metrics), []
    pooled = ", pooled over the folds" if record.kind == "cross-validation" else ""
    for scores in levels(metrics[split]):
        sample = sample_phrase(record, scores, split)
        lines += [f"Scores on {sample}{pooled}, with 95% intervals"]
        notes = _notes(record, scores)
        # The second level is there for comparison, so a few scores are enough.
        for name in notes if len(lines) == 1 else ("accuracy", "balanced_accuracy", "auroc", "ece"):
            line = f"  {SCORE_NAMES[name]:<18}{shown(scores[name], name):>9}  "
            if scores[name] is None:
                lines.append(line + scores["undefined"][name])
            else:
                interval = f"({shown_interval(scores['intervals'][name], name)})"
                lines.append(f"{line}{interval:<18}{notes[name]}".rstrip())
    return lines


def _notes(record: RunRecord, scores: Metrics) -> dict[str, str]:
    def of_baselines(name: str) -> str:
        baselines = scores["baselines"].items()
        return ", ".join(
            f"{BASELINE_NAMES[key]} {shown(its[name], name)}"
            for key, its in baselines
            if name in its
        )

    whose = f"positive class: {record.positive_class}" if record.positive_class else "macro mean"
    return {
        "accuracy": "",
        "balanced_accuracy": of_baselines("balanced_accuracy"),
        **dict.fromkeys(("precision", "recall", "specificity", "f1"), whose),
        "auroc": of_baselines("auroc"),
        "ece": f"{shown(scores['ece_before_temperature'])} before temperature, "
        f"noise floor {shown(scores['ece_floor'])}",
    }


def result_warnings(record: RunRecord, metrics: Metrics) -> list[str]:
    """What the scores themselves give reason to doubt. Faults of the data are in the record."""
    split = main_split(metrics)
    scores, name, row = metrics[split], SPLIT_NAMES[split], row_kind(record)
    leading, warnings = levels(scores)[0], []
    if split != "test":
        warnings.append(
            f"This run has no test split. Its validation {row}s also guided training, so these "
            "scores flatter it. Quote the cross-validation's."
        )
    if absent := leading["absent_classes"]:
        warnings.append(
            f"The {name} split has no {noun(record, leading)} of {some_of(absent)}. Balanced "
            "accuracy and the other scores that need one are undefined."
        )
    if scores["groups"] < FEW_GROUPS:
        units = counted(scores["groups"], record.settings.group_name if scores["grouped"] else row)
        warnings.append(
            f"The {name} scores rest on only {units}. Below {FEW_GROUPS}, intervals are wide: "
            "quote them, not the scores alone."
        )
    if leading.get("mixed_groups"):
        mixed = counted(leading["mixed_groups"], noun(record, leading))
        warnings.append(f"{mixed} had several labels, so only their {row}s are scored.")
    warnings += _baseline_warnings(leading, plural(noun(record, leading)))
    called = map(any, zip(*leading["confusion_matrix"], strict=True))
    calls = zip(record.classes, called, strict=True)
    if unused := [label for label, used in calls if not used and label not in absent]:
        warnings.append(
            f"The model never predicts {some_of(unused)} for a {name} {noun(record, leading)}. "
            "Precision is undefined there, and left out of any mean over classes."
        )
    return warnings + _calibration_warnings(record, scores, name)


def _calibration_warnings(record: RunRecord, scores: Metrics, split_name: str) -> list[str]:
    warnings = []
    for level in levels(scores):
        excess = level["ece"] - level["ece_floor"]
        # On a small set chance explains much, but a gap this large is worth knowing even so.
        if excess > 0.15 or (excess > 0.05 and level["ece"] > level["ece_floor_range"][1]):
            warnings.append(
                f"On {split_name} {plural(noun(record, level))}, confidence is off by "
                f"{shown(level['ece'])} on average (ECE), where chance alone would give "
                f"{shown(level['ece_floor'])}. Do not read the probabilities as risks."
            )
    return warnings


def _baseline_warnings(scores: Metrics, counting: str) -> list[str]:
    warnings = []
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
        if baseline[gain] <= 0:
            warnings.append(f"The model is no better than {name}: {figures}.")
        elif interval and interval[0] <= 0:
            warnings.append(
                f"The model is not clearly better than {name}: {figures}, and the interval of "
                "the difference includes zero."
            )
    return warnings
