"""A run's result in words: the scores for a terminal, and what undermines them."""

from oscc_tl.runs.metrics import Metrics, main_split, row_kind
from oscc_tl.runs.record import Calibration, RunRecord
from oscc_tl.stats.bootstrap import FEW_GROUPS
from oscc_tl.terminal.words import counted
from oscc_tl.terminal.words import plural as plural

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
    "clinical": "the clinical columns alone",
    "image": "the image alone",
}
# Groups lead unless more than this share of them have several labels, and so no verdict.
_MOST_MIXED = 0.1
_DECIMAL_SCORES: tuple[str, ...] = (
    "mcc",
    "auroc",
    "average_precision",
    "brier",
    "log_loss",
    "chi2",
)
_DECIMAL_SCORES += ("quadratic_kappa", "spearman", "r2", "c_index")
# These have a unit, or no upper limit.
_MEASURES = ("mae", "hazard_ratio", "calibration_slope")


def shown(value: float | None, score: str = "accuracy") -> str:
    """A score as a percentage or as a decimal, whichever is usual for it."""
    if value is None:
        return "undefined"
    if score in _MEASURES:
        return f"{value:z,.0f}" if abs(value) >= 99.95 else f"{value:z#.3g}"
    return f"{value:z.3f}" if score in _DECIMAL_SCORES else f"{value:z.1%}"


def shown_interval(interval: list[float] | None, score: str = "accuracy") -> str:
    if interval is None:
        return "no interval"
    return f"{shown(interval[0], score).rstrip('%')} to {shown(interval[1], score)}"


def shown_p(p: float | None) -> str:
    if p is None:
        return "undefined"
    return "< 0.001" if p < 0.001 else f"{p:.3f}"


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


def rule_lines(record: RunRecord, calibration: Calibration) -> list[str]:
    """How answers become calls: for a group, then for a single case."""
    target, groups = record.target, calibration.groups
    lines = target.rules(groups, record.settings.group_name) if groups else []
    return lines + target.rules(calibration, row_kind(record))


def score_line(title: str, scores: Metrics, name: str, note: str = "") -> str:
    line = f"{title:<18}{shown(scores[name], name):>9}  "
    if scores[name] is None:
        return line + scores.get("undefined", {}).get(name, note)
    interval = f"({shown_interval(scores['intervals'][name], name)})"
    return f"{line}{interval:<18}{note}".rstrip()


def added_lines(record: RunRecord, scores: Metrics) -> list[str]:
    """What the image adds to the clinical columns, in the leading score."""
    alone, name = scores["baselines"].get("clinical"), record.target.key_scores[0]
    if not alone or alone["model_gain"] is None:
        return []
    gain, ends = shown(alone["model_gain"], name), alone["intervals"]["model_gain"]
    unclear = ", which may be nothing" * (not ends or ends[0] <= 0)
    columns = ", ".join(record.settings.clinical)
    return [f"To {columns}, the image adds {gain} ({shown_interval(ends, name)}){unclear}."]


def adaptation_note(record: RunRecord) -> str:
    """What `adapt` changed, and whose the run's scores are."""
    if not (record.kind == "adaptation" and (made := record.adaptation)):
        return ""
    parent, groups = f"the run {made.name}", plural(record.settings.group_name)
    groups = groups if record.data.grouping else plural(row_kind(record))
    if not made.labelled:
        return f"Nothing was gained: without labels, the model and scores are those of {parent}."
    if not made.refitted:
        return (
            f"Nothing was gained: no change clearly helped local {groups} held out from its fit, "
            f"so the answers are those of {parent}."
        )
    return (
        f"Adapted from {parent}. Refitted, as it clearly lowered the loss of local {groups} held "
        f"out from the fit: {', '.join(made.refitted)}. The scores are of those answers."
    )


def before_and_after(record: RunRecord, scores: Metrics) -> list[list[str]]:
    """Each score's title, the parent's, the adapted run's and the change, if any was made."""
    if not ("parent" in scores and record.adaptation and record.adaptation.refitted):
        return []
    target, parent, rows = record.target, scores["parent"], []
    for name in target.key_scores:
        change, ends = parent[f"{name}_change"], parent["intervals"][f"{name}_change"]
        both = (shown(each[name], name) for each in (parent, scores))
        told = f"{shown(change, name)} ({shown_interval(ends, name)})"
        rows.append([target.titles[name], *both, told])
    before, after = map(target.adapted_scores, (parent, scores))
    return rows + [[title, before[title], after[title], ""] for title in before]


def summary_lines(record: RunRecord, metrics: Metrics) -> list[str]:
    split, lines = main_split(metrics), [*filter(None, [adaptation_note(record)])]
    pooled = ", pooled over the folds" if record.kind == "cross-validation" else ""
    for place, scores in enumerate(levels(metrics[split])):
        lines += [f"Scores on {sample_phrase(record, scores, split)}{pooled}, with 95% intervals"]
        lines += [f"  {line}" for line in record.target.summary(scores, leading=not place)]
        lines += [f"  {line}" for line in added_lines(record, scores) if not place]
    if rows := before_and_after(record, leading := levels(metrics[split])[0]):
        rows.insert(0, [f"By {noun(record, leading)}", "Before", "After", "Change"])
    return lines + ["  {:<31}{:>9} {:>9}  {}".format(*row).rstrip() for row in rows]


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
    if scores["groups"] < FEW_GROUPS:
        units = counted(scores["groups"], record.settings.group_name if scores["grouped"] else row)
        warnings.append(
            f"The {name} scores rest on only {units}. Below {FEW_GROUPS}, intervals are wide: "
            "quote them, not the scores alone."
        )
    if leading.get("mixed_groups"):
        mixed = counted(leading["mixed_groups"], noun(record, leading))
        warnings.append(
            f"{mixed} had several labels, so only their {row}s are scored. If that is a slip, give "
            "each one label."
        )
    for level in levels(scores):
        warnings += record.target.warnings(level, noun(record, level), name, level is leading)
    return warnings
