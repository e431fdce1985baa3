"""The content of metrics.json. docs/evaluation.md describes each key."""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np

from oscc_tl.runs.predictions import Predictions
from oscc_tl.runs.record import RunRecord
from oscc_tl.stats.bootstrap import Bootstrap, bootstrap
from oscc_tl.stats.calibration import calibration_scores, ece_floor
from oscc_tl.stats.conformal import conformal_sets, set_scores
from oscc_tl.stats.decisions import referral_curve
from oscc_tl.stats.mcnemar import mcnemar_one_model
from oscc_tl.stats.scores import CLASS_SCORES, OVERALL_SCORES, Scorer, unit_numbers

Metrics = dict[str, Any]
SPLITS = ("val", "calibration", "test")
# A column with more values than this, such as an identifier, is scored without intervals.
_MOST_VALUES_WITH_INTERVALS = 30


def main_split(metrics: Metrics) -> str:
    """The split that a run is judged by. A final fit has no test."""
    return "test" if "test" in metrics else "val"


def positive_number(record: RunRecord) -> int | None:
    return None if record.positive_class is None else record.classes.index(record.positive_class)


def read_metrics(folder: Path) -> Metrics:
    return json.loads((folder / "metrics.json").read_bytes())


def strict(value: Any) -> Any:
    """Plain Python values, with None for an undefined number or interval."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [strict(item) for item in value]
        return None if None in items else items
    return None if isinstance(value, float) and math.isnan(value) else value


def scorer_of(record: RunRecord, part: Predictions, calls: np.ndarray | None = None) -> Scorer:
    """Scores the model's probabilities, or else the given class numbers, on the same images."""
    probabilities = part.probabilities if calls is None else np.eye(len(record.classes))[calls]
    units = unit_numbers(part.column("group"))
    return Scorer(part.labels, probabilities, units, positive_number(record))


def compute_metrics(record: RunRecord, predictions: Predictions) -> Metrics:
    splits = [split for split in SPLITS if split in set(predictions.rows["split"])]
    return strict({split: _of_split(record, predictions.of_split(split)) for split in splits})


def _of_split(record: RunRecord, part: Predictions) -> Metrics:
    scorer = scorer_of(record, part)
    result, confusion = bootstrap(scorer), _confusion(scorer)
    confidence = part.probabilities.max(axis=1)
    before = calibration_scores(part.logits, part.labels)
    floor, *floor_range = ece_floor(confidence)
    kept, accuracy = referral_curve(confidence, part.right)
    steps = np.unique(np.searchsorted(kept, np.arange(5, 11) / 10))
    pooled = ["fold"] if record.kind == "cross-validation" else []
    columns = [name for name in (*record.settings.by, *pooled) if name in part.rows]
    return _overall(scorer, result) | {
        "positive_class": record.positive_class,
        "grouped": bool((part.rows["group"] != "").any()),
        "ece_before_temperature": before["ece"],
        "ece_floor": floor,
        "ece_floor_range": floor_range,
        "confusion_matrix": confusion,
        "mcnemar_one_model": _one_model_test(confusion, scorer.positive),
        "per_class": _per_class(record, result, confusion),
        "per_group": _per_group(record, part, scorer),
        "by": {column: _by(record, part, column) for column in columns},
        "baselines": {
            "majority": _baseline(scorer_of(record, part, part.majority_baseline), result),
            "colour": _baseline(scorer_of(record, part, part.colour_baseline), result),
        },
        "before_temperature": before,
        "after_temperature": calibration_scores(part.logits, part.labels, part.temperature),
        "at_threshold": _at_threshold(record, part),
        "conformal": _conformal(record, part),
        "referral": [{"kept": kept[step], "accuracy": accuracy[step]} for step in steps],
    }


def _confusion(scorer: Scorer) -> np.ndarray:
    cells = np.bincount(scorer.labels * scorer.classes + scorer.predicted, None, scorer.classes**2)
    return cells.reshape(scorer.classes, scorer.classes)


def _overall(scorer: Scorer, result: Bootstrap | None) -> Metrics:
    observed = result.observed if result else scorer.observed()
    return {name: observed[name] for name in OVERALL_SCORES} | {
        "images": len(scorer.labels),
        "groups": scorer.unit_count,
        "intervals": {name: result.interval(name) if result else None for name in OVERALL_SCORES},
    }


def _per_class(record: RunRecord, result: Bootstrap, confusion: np.ndarray) -> Metrics:
    intervals = {name: result.interval(f"class_{name}") for name in CLASS_SCORES}
    return {
        label: {name: result.observed[f"class_{name}"][number] for name in CLASS_SCORES}
        | {
            "images": confusion[number].sum(),
            "intervals": {name: intervals[name][number] for name in CLASS_SCORES},
        }
        for number, label in enumerate(record.classes)
    }


def _one_model_test(confusion: np.ndarray, positive: int | None) -> Metrics | None:
    if positive is None:
        return None
    negative = 1 - positive
    return mcnemar_one_model(int(confusion[negative, positive]), int(confusion[positive, negative]))


def _per_group(record: RunRecord, part: Predictions, images: Scorer) -> Metrics | None:
    """One verdict for each group that has one label, from the mean of its probabilities."""
    if images.unit_count == len(part.labels):
        return None
    counts, sums = np.zeros((2, images.unit_count, images.classes))
    np.add.at(counts, (images.units, part.labels), 1)
    np.add.at(sums, images.units, part.probabilities)
    pure = (counts > 0).sum(axis=1) == 1
    if pure.sum() < 2:
        return None
    means = sums[pure] / counts[pure].sum(axis=1, keepdims=True)
    scorer = Scorer(counts[pure].argmax(axis=1), means, np.arange(len(means)), images.positive)
    return _overall(scorer, bootstrap(scorer)) | {
        "images": int(counts[pure].sum()),
        "mixed_groups": int(np.sum(~pure)),
        "confusion_matrix": _confusion(scorer),
    }


def _by(record: RunRecord, part: Predictions, column: str) -> Metrics:
    members = part.rows.groupby(column).indices
    scores = {}
    # Shorter first, so that 40x precedes 100x and fold 2 precedes fold 10.
    for value in sorted(members, key=lambda text: (len(text) * text[:1].isdigit(), text)):
        scorer = scorer_of(record, part.take(members[value]))
        few = len(members) <= _MOST_VALUES_WITH_INTERVALS
        scores[value] = _overall(scorer, bootstrap(scorer) if few else None)
    return scores


def _baseline(scorer: Scorer, model: Bootstrap) -> Metrics:
    result = bootstrap(scorer)
    gain, *interval = model.difference(result, "balanced_accuracy")
    # Ranking and calibration scores mean nothing for a rule that gives no probabilities.
    names = ("accuracy", "balanced_accuracy", "precision", "recall", "specificity", "f1", "mcc")
    scores = {name: result.observed[name] for name in names}
    return scores | {"model_gain": gain, "intervals": {"model_gain": interval}}


def _at_threshold(record: RunRecord, part: Predictions) -> Metrics | None:
    positive = positive_number(record)
    if positive is None or np.isnan(part.threshold).any():
        return None
    calls = np.where(part.probabilities[:, positive] >= part.threshold, positive, 1 - positive)
    names = {"sensitivity": "recall", "specificity": "specificity", "precision": "precision"}
    result = bootstrap(scorer_of(record, part, calls))
    return {key: result.observed[name] for key, name in names.items()} | {
        "intervals": {key: result.interval(name) for key, name in names.items()},
        "wanted_sensitivity": record.settings.sensitivity,
        "thresholds": np.unique(part.threshold),
    }


def _conformal(record: RunRecord, part: Predictions) -> Metrics | None:
    if np.isnan(part.conformal_quantile).all():
        return None
    sets = conformal_sets(part.probabilities, part.conformal_quantile)
    # Coverage is the accuracy of a rule that is right exactly where the set holds the label.
    covered = sets[np.arange(len(sets)), part.labels]
    calls = np.where(covered, part.labels, (part.labels + 1) % len(record.classes))
    result = bootstrap(scorer_of(record, part, calls))
    return set_scores(sets, part.labels) | {
        "wanted_coverage": record.settings.coverage,
        "coverage_by_class": dict(
            zip(record.classes, result.observed["class_recall"], strict=True)
        ),
        "intervals": {"coverage": result.interval("accuracy")},
    }
