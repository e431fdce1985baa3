"""The content of metrics.json. docs/evaluation.md describes it."""

import json
import math
from collections.abc import Container
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from oscc_tl.messages.errors import UserError
from oscc_tl.runs.groups import group_predictions
from oscc_tl.runs.names import FINAL, METRICS
from oscc_tl.runs.predictions import damaged, read_predictions
from oscc_tl.runs.record import RunRecord, read_record
from oscc_tl.runs.result_upgrades import needs_scoring_again, upgraded_metrics
from oscc_tl.stats.binning import holds_codes, subgroup_names
from oscc_tl.tasks.calibration import Calibration
from oscc_tl.tasks.metrics import Metrics, metrics_of
from oscc_tl.tasks.predictions import Predictions
from oscc_tl.tasks.task import Task

# For each column, the subgroup of each of its cells.
_Subgroups = dict[str, dict[str, str]]
SPLITS = ("val", "calibration", "test")
# In metrics.json only: its rows are those of an evaluation in the run's folder.
EXTERNAL = "external"
# A column with more values than this, such as an identifier, is scored without intervals.
_MOST_VALUES_WITH_INTERVALS = 30
# Answers that differ by no more than this share of their spread are the same.
_ROUNDING = 0.01
# Groups lead unless more than this share of them have several labels, and so no verdict.
_MOST_MIXED = 0.1


def main_split(splits: Container[str]) -> str:
    """The split that a run is judged by. A final fit has no test."""
    return next((split for split in ("test", EXTERNAL) if split in splits), "val")


def row_kind(record: RunRecord) -> str:
    """What a row of predictions.csv is."""
    return record.data.cut.noun if record.data.cut else "bag" if record.data.bags else "image"


def row_noun(record: RunRecord) -> str:
    """The word for it. A bag is called what it was made of, where that is known."""
    if not (bags := record.data.bags):
        return row_kind(record)
    return bags.noun or ("bag" if "tissue_rule" in bags.attributes else "slide")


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


def read_metrics(folder: Path) -> Metrics:
    path = folder / METRICS
    if folder.name == FINAL and not path.exists():
        raise UserError(
            f"{folder} learned from every patient, and has no scores. Give {folder.parent}."
        )
    try:
        metrics = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise damaged(path) from error
    if not isinstance(metrics, dict) or main_split(metrics) not in metrics:
        raise damaged(path)
    return upgraded_metrics(metrics, read_record(folder))


def current_metrics(folder: Path) -> Metrics:
    """The stored metrics or, if they lack today's keys, the same predictions scored again."""
    metrics = read_metrics(folder)
    if not needs_scoring_again(metrics[main_split(metrics)]):
        return metrics
    return compute_metrics(read_record(folder), read_predictions(folder))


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


def _subgroups(predictions: Predictions, column: str) -> dict[str, str]:
    cells = predictions.column(column)
    # Folds, groups and hospitals may be numbered, but they measure nothing.
    codes = column in ("fold", "group") or holds_codes(column, set(cells))
    return subgroup_names(cells, None if codes else predictions.units)


def _is_the_probe(record: RunRecord, predictions: Predictions) -> bool:
    """It is where neither a lesion head nor an epoch adds to it, and is no baseline for itself."""
    if (probe := predictions.baselines.get("probe")) is None or not record.goes_beyond_probe:
        return True
    logits = predictions.alone.get("image", predictions.logits)
    own = predictions.each(
        lambda x, fit: record.task.answers(x, Calibration(more=fit.more)), logits
    )
    return bool(np.abs(own - probe).max() <= _ROUNDING * probe.std())


def compute_metrics(record: RunRecord, predictions: Predictions) -> Metrics:
    if _is_the_probe(record, predictions):
        others = {name: rule for name, rule in predictions.baselines.items() if name != "probe"}
        predictions = replace(predictions, baselines=others)
    columns = [*record.settings.by, *(["fold"] if record.kind == "cross-validation" else [])]
    subgroups = {
        name: _subgroups(predictions, name) for name in columns if name in predictions.rows
    }
    splits = [split for split in SPLITS if split in set(predictions.rows["split"])]
    return strict({s: _of_split(record, predictions.of_split(s), subgroups) for s in splits})


def _of_split(record: RunRecord, part: Predictions, subgroups: _Subgroups) -> Metrics:
    members = {column: _members(part, column, names) for column, names in subgroups.items()}
    scores: Metrics = metrics_of(part.task).scores(part) | {
        **_sizes(part, False),
        "row": row_kind(record),
        "grouped": bool((part.rows["group"] != "").any()),
        "by": {column: _by(parts, False) for column, parts in members.items()},
        "per_group": None,
    }
    groups = group_predictions(part)
    if groups is not None and len(groups.labels) > 1:
        scores["per_group"] = metrics_of(part.task).scores(groups) | {
            **_sizes(groups, True),
            "row": "group",
            "grouped": True,
            "aggregate": record.settings.aggregate,
            "mixed_groups": scores["groups"] - len(groups.labels),
            "by": {column: _by(parts, True) for column, parts in members.items()},
        }
    for name in part.alone:
        scores["baselines"][name] = _beside(part.by_part(name), part)
        if groups and scores["per_group"] and (theirs := group_predictions(part.by_part(name))):
            scores["per_group"]["baselines"][name] = _beside(theirs, groups)
    return scores


def _beside(alone: Predictions, whole: Predictions) -> Metrics:
    """The scores of one part of a model, and what the whole gains over it in each key score."""
    task = whole.task
    ours, theirs = metrics_of(task).resampled(whole), metrics_of(task).resampled(alone)
    scores: Metrics = {"intervals": {}}
    for name in metrics_of(task).key_scores:
        scores[name], scores["intervals"][name] = theirs.observed[name], theirs.interval(name)
        key = gain_key(task, name)
        scores[key], *scores["intervals"][key] = ours.difference(theirs, name)
    return scores


def gain_key(task: Task, score: str) -> str:
    return "model_gain" if score == metrics_of(task).key_scores[0] else f"{score}_gain"


def _sizes(part: Predictions, of_groups: bool) -> Metrics:
    images = part.rows["images"].sum() if of_groups else len(part.rows)
    return {"images": images, "groups": part.units.max() + 1}


def _members(part: Predictions, column: str, names: dict[str, str]) -> dict[str, Predictions]:
    rows = part.rows.groupby(part.rows[column].map(names)).indices
    return {name: part.take(rows[name]) for name in dict.fromkeys(names.values()) if name in rows}


def _by(parts: dict[str, Predictions], of_groups: bool) -> Metrics:
    """A group whose images fall in several subgroups gets a verdict in each."""
    found = {name: group_predictions(part) if of_groups else part for name, part in parts.items()}
    few = sum(map(bool, found.values())) <= _MOST_VALUES_WITH_INTERVALS
    return {
        name: metrics_of(part.task).overall(part, few) | _sizes(part, of_groups)
        for name, part in found.items()
        if part
    }
