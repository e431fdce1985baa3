"""The content of metrics.json. docs/evaluation.md describes each key."""

import json
import math
from collections.abc import Container
from pathlib import Path
from typing import Any

import numpy as np

from oscc_tl.runs.groups import calls_at_threshold, group_predictions
from oscc_tl.runs.names import METRICS
from oscc_tl.runs.predictions import Predictions, damaged, read_predictions
from oscc_tl.runs.record import RunRecord, read_record
from oscc_tl.stats.binning import holds_codes, subgroup_names
from oscc_tl.stats.bootstrap import Bootstrap, bootstrap, bootstrap_shares
from oscc_tl.stats.calibration import calibration_scores, ece_floor
from oscc_tl.stats.conformal import conformal_sets, set_scores
from oscc_tl.stats.decisions import referral_curve
from oscc_tl.stats.mcnemar import mcnemar_one_model
from oscc_tl.stats.risk import decision_curve, recalibration, risk_curve
from oscc_tl.stats.scores import CLASS_SCORES, OVERALL_SCORES, Tally
from oscc_tl.terminal.errors import some_of

Metrics = dict[str, Any]
# For each column, the subgroup of each of its cells.
_Subgroups = dict[str, dict[str, str]]
SPLITS = ("val", "calibration", "test")
# A column with more values than this, such as an identifier, is scored without intervals.
_MOST_VALUES_WITH_INTERVALS = 30


def main_split(splits: Container[str]) -> str:
    """The split that a run is judged by. A final fit has no test."""
    return "test" if "test" in splits else "val"


def row_kind(record: RunRecord) -> str:
    """What a row of predictions.csv is."""
    return "bag" if record.data.bags else "image"


def read_metrics(folder: Path) -> Metrics:
    path = folder / METRICS
    try:
        metrics = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise damaged(path) from error
    if not isinstance(metrics, dict) or main_split(metrics) not in metrics:
        raise damaged(path)
    return metrics


def current_metrics(folder: Path) -> Metrics:
    """The stored metrics or, if they lack today's keys, the same predictions scored again."""
    metrics = read_metrics(folder)
    if "row" in metrics[main_split(metrics)]:
        return metrics
    record = read_record(folder)
    return compute_metrics(record, read_predictions(folder, record.classes))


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


def tally_of(record: RunRecord, part: Predictions, output: np.ndarray | None = None) -> Tally:
    """Of the model, or else of the given class numbers or probabilities for the same rows."""
    output = part.probabilities if output is None else output
    probabilities = output if output.ndim == 2 else np.eye(len(record.classes))[output]
    return Tally(part.labels, probabilities, part.units, record.positive_number)


def _subgroups(predictions: Predictions, column: str) -> dict[str, str]:
    cells = predictions.column(column)
    # Folds, groups and hospitals may be numbered, but they measure nothing.
    codes = column in ("fold", "group") or holds_codes(column, set(cells))
    return subgroup_names(cells, None if codes else predictions.units)


def compute_metrics(record: RunRecord, predictions: Predictions) -> Metrics:
    columns = [*record.settings.by, *(["fold"] if record.kind == "cross-validation" else [])]
    subgroups = {
        name: _subgroups(predictions, name) for name in columns if name in predictions.rows
    }
    splits = [split for split in SPLITS if split in set(predictions.rows["split"])]
    return strict({s: _of_split(record, predictions.of_split(s), subgroups) for s in splits})


def _of_split(record: RunRecord, part: Predictions, subgroups: _Subgroups) -> Metrics:
    members = {column: _members(part, column, names) for column, names in subgroups.items()}
    scores: Metrics = _all_scores(record, part) | {
        "row": row_kind(record),
        "grouped": bool((part.rows["group"] != "").any()),
        "by": {column: _by(record, parts) for column, parts in members.items()},
        "per_group": None,
    }
    groups = group_predictions(record, part)
    if groups is not None and len(groups.labels) > 1:
        scores["per_group"] = _all_scores(record, groups) | {
            "row": "group",
            "grouped": True,
            "images": groups.rows["images"].sum(),
            "aggregate": record.settings.aggregate,
            "mixed_groups": scores["groups"] - len(groups.labels),
            "by": {column: _by_groups(record, parts) for column, parts in members.items()},
        }
    return scores


def _all_scores(record: RunRecord, part: Predictions) -> Metrics:
    """The same for images and for groups."""
    tally = tally_of(record, part)
    result, confusion = bootstrap(tally), _confusion(tally)
    confidence = part.probabilities.max(axis=1)
    before = calibration_scores(part.logits, part.labels)
    floor, *floor_range = ece_floor(confidence)
    kept, accuracy = referral_curve(confidence, part.right)
    steps = np.unique(np.searchsorted(kept, np.arange(5, 11) / 10))
    rules = {
        "majority": part.majority_baseline,
        "probe" if part.baseline.ndim == 2 else "colour": part.baseline,
    }
    return _overall(record, tally, result) | {
        "positive_class": record.positive_class,
        "ece_before_temperature": before["ece"],
        "ece_floor": floor,
        "ece_floor_range": floor_range,
        "confusion_matrix": confusion,
        "per_class": _per_class(record, result, confusion),
        "baselines": {name: _baseline(record, part, rule, result) for name, rule in rules.items()},
        "before_temperature": before,
        "after_temperature": calibration_scores(part.logits, part.labels, part.temperature),
        "at_threshold": _at_threshold(record, part),
        "conformal": _conformal(record, part),
        "referral": [{"kept": kept[step], "accuracy": accuracy[step]} for step in steps],
        **_of_two_classes(part, confusion, tally.positive),
    }


def _confusion(tally: Tally) -> np.ndarray:
    cells = np.bincount(tally.labels * tally.classes + tally.predicted, None, tally.classes**2)
    return cells.reshape(tally.classes, tally.classes)


def _overall(record: RunRecord, tally: Tally, result: Bootstrap | None) -> Metrics:
    observed = result.observed if result else tally.observed()
    absent, unused = (
        [name for number, name in enumerate(record.classes) if number not in numbers]
        for numbers in (tally.labels, tally.predicted)
    )
    reason = f"the model never predicts {some_of(unused)}"
    if absent:
        reason = f"there is no case of {some_of(absent)}"
    return {name: observed[name] for name in OVERALL_SCORES} | {
        "images": len(tally.labels),
        "groups": tally.unit_count,
        "intervals": {name: result.interval(name) if result else None for name in OVERALL_SCORES},
        "absent_classes": absent,
        "undefined": {name: reason for name in OVERALL_SCORES if np.isnan(observed[name])},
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


def _of_two_classes(part: Predictions, confusion: np.ndarray, positive: int | None) -> Metrics:
    if positive is None or not confusion.any(axis=1).all():
        return dict.fromkeys(("mcnemar_one_model", "risk", "decision_curve"))
    negative, sick, risk = 1 - positive, part.labels == positive, part.probabilities[:, positive]
    errors = int(confusion[negative, positive]), int(confusion[positive, negative])
    log_odds = (part.logits[:, positive] - part.logits[:, negative]) / part.temperature
    return {
        "mcnemar_one_model": mcnemar_one_model(*errors),
        "risk": recalibration(sick, log_odds, part.units)
        | {"curve": risk_curve(sick, risk, part.units)},
        "decision_curve": decision_curve(sick, risk),
    }


def _members(part: Predictions, column: str, names: dict[str, str]) -> dict[str, Predictions]:
    rows = part.rows.groupby(part.rows[column].map(names)).indices
    return {name: part.take(rows[name]) for name in dict.fromkeys(names.values()) if name in rows}


def _by(record: RunRecord, parts: dict[str, Predictions]) -> Metrics:
    few = len(parts) <= _MOST_VALUES_WITH_INTERVALS
    tallies = ((name, tally_of(record, part)) for name, part in parts.items())
    return {name: _overall(record, t, bootstrap(t) if few else None) for name, t in tallies}


def _by_groups(record: RunRecord, parts: dict[str, Predictions]) -> Metrics:
    """A group whose images fall in several subgroups gets a verdict in each."""
    found = ((name, group_predictions(record, part)) for name, part in parts.items())
    groups = {name: part for name, part in found if part is not None}
    return {
        name: scores | {"images": groups[name].rows["images"].sum()}
        for name, scores in _by(record, groups).items()
    }


def _baseline(record: RunRecord, part: Predictions, rule: np.ndarray, model: Bootstrap) -> Metrics:
    result = bootstrap(tally_of(record, part, rule))
    names = ("accuracy", "balanced_accuracy", "precision", "recall", "specificity", "f1", "mcc")
    scores: Metrics = {name: result.observed[name] for name in names}
    gains, intervals = {"model_gain": "balanced_accuracy"}, {}
    # Ranking means nothing for a rule that gives no probabilities.
    if rule.ndim == 2:
        scores["auroc"], intervals["auroc"] = result.observed["auroc"], result.interval("auroc")
        gains["auroc_gain"] = "auroc"
    for key, name in gains.items():
        scores[key], *ends = model.difference(result, name)
        intervals[key] = np.array(ends)
    return scores | {"intervals": intervals}


def _at_threshold(record: RunRecord, part: Predictions) -> Metrics | None:
    if record.positive_class is None or np.isnan(part.threshold).any():
        return None
    calls = calls_at_threshold(record, part.probabilities, part.threshold)
    result = bootstrap(tally_of(record, part, (calls == record.classes[1]).astype(int)))
    names = {"sensitivity": "recall"} | {key: key for key in ("specificity", "precision", "npv")}
    return {key: result.observed[name] for key, name in names.items()} | {
        "intervals": {key: result.interval(name) for key, name in names.items()},
        "wanted_sensitivity": record.settings.sensitivity,
        "thresholds": np.unique(part.threshold),
    }


def _conformal(record: RunRecord, part: Predictions) -> Metrics | None:
    if np.isnan(part.conformal_quantile).all():
        return None
    sets = conformal_sets(part.probabilities, part.conformal_quantile)
    covered = sets[np.arange(len(sets)), part.labels]
    result = bootstrap_shares(part.labels, covered, part.units, len(record.classes))
    return set_scores(sets, part.labels) | {
        "wanted_coverage": record.settings.coverage,
        "coverage_by_class": dict(
            zip(record.classes, result.observed["class_recall"], strict=True)
        ),
        "intervals": {"coverage": result.interval("accuracy")},
    }
