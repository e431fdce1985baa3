"""A run's result in words: the scores for a terminal, and what undermines them."""

from oscc_tl.errors import some_of
from oscc_tl.runs.metrics import Metrics, main_split
from oscc_tl.runs.record import RunRecord
from oscc_tl.stats.bootstrap import FEW_GROUPS
from oscc_tl.stats.calibration import TEMPERATURE_BOUNDS

SCORE_NAMES = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "precision": "Precision",
    "recall": "Recall",
    "specificity": "Specificity",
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
BASELINE_NAMES = {"majority": "the majority class", "colour": "colour alone"}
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


def shown_p(p: float) -> str:
    return "< 0.001" if p < 0.001 else f"{p:.3f}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def sample_phrase(scores: Metrics, split: str) -> str:
    images = counted(scores["images"], f"{SPLIT_NAMES[split]} image")
    return f"{images} in {counted(scores['groups'], 'group')}" if scores["grouped"] else images


def summary_lines(record: RunRecord, metrics: Metrics) -> list[str]:
    split = main_split(metrics)
    scores = metrics[split]
    baselines = ", ".join(
        f"{name} {shown(scores['baselines'][key]['balanced_accuracy'])}"
        for key, name in BASELINE_NAMES.items()
    )
    whose = f"positive class: {record.positive_class}" if record.positive_class else "macro mean"
    notes = {
        "accuracy": "",
        "balanced_accuracy": baselines,
        "precision": whose,
        "recall": whose,
        "f1": whose,
        "auroc": "",
        "ece": f"{shown(scores['ece_before_temperature'])} before temperature, "
        f"noise floor {shown(scores['ece_floor'])}",
    }
    pooled = ", pooled over the folds" if record.kind == "cross-validation" else ""
    lines = [f"Scores on {sample_phrase(scores, split)}{pooled}, with 95% intervals"]
    for name, note in notes.items():
        interval = f"({shown_interval(scores['intervals'][name], name)})"
        line = f"  {SCORE_NAMES[name]:<18}{shown(scores[name], name):>9}  {interval:<18}{note}"
        lines.append(line.rstrip())
    return lines


def result_warnings(record: RunRecord, metrics: Metrics) -> list[str]:
    """What the scores themselves give reason to doubt. Faults of the data are in the record."""
    split = main_split(metrics)
    scores, name = metrics[split], SPLIT_NAMES[split]
    warnings = []
    if split != "test":
        warnings.append(
            "This run has no test split. Its validation images also guided training, so these "
            "scores flatter it. Quote the cross-validation's."
        )
    if scores["groups"] < FEW_GROUPS:
        units = counted(scores["groups"], "group" if scores["grouped"] else "image")
        warnings.append(
            f"The {name} scores rest on only {units}. Below {FEW_GROUPS}, intervals are wide and "
            "may cover the truth less than 95% of the time."
        )
    warnings += _baseline_warnings(scores)
    classes = scores["per_class"]
    if absent := [label for label in classes if not classes[label]["images"]]:
        warnings.append(
            f"The {name} split has no image of {some_of(absent)}. Scores that need one are "
            "undefined, and means over classes leave them out."
        )
    if unused := [c for c in classes if c not in absent and classes[c]["precision"] is None]:
        warnings.append(
            f"The model never predicts {some_of(unused)} on the {name} split. Precision is "
            "undefined there, and left out of any mean over classes."
        )
    low, high = TEMPERATURE_BOUNDS
    if record.calibration and not low * 1.01 < record.calibration.temperature < high / 1.01:
        warnings.append(
            f"The temperature stopped at its limit of {record.calibration.temperature:.2g}, so "
            "the probabilities may be poorly calibrated. The model may need more training."
        )
    ece_interval = scores["intervals"]["ece"]
    if ece_interval and ece_interval[0] > max(0.05, scores["ece_floor_range"][1]):
        warnings.append(
            f"Confidence is off by {shown(scores['ece'])} on average (ECE) on the {name} split. "
            "Do not read the probabilities as risks."
        )
    return warnings


def _baseline_warnings(scores: Metrics) -> list[str]:
    warnings = []
    for key, name in BASELINE_NAMES.items():
        baseline = scores["baselines"][key]
        interval = baseline["intervals"]["model_gain"]
        figures = (
            f"balanced accuracy {shown(scores['balanced_accuracy'])} against "
            f"{shown(baseline['balanced_accuracy'])}"
        )
        if baseline["model_gain"] <= 0:
            warnings.append(f"The model is no better than {name}: {figures}.")
        elif interval and interval[0] <= 0:
            warnings.append(
                f"The model is not clearly better than {name}: {figures}, and the interval of "
                "the difference includes zero."
            )
    return warnings
