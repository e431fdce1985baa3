"""A run's result in words: the scores for a terminal, and what undermines them."""

from oscc_tl.messages.words import counted, plural
from oscc_tl.report.wording.base import wording_of
from oscc_tl.report.wording.scores import SPLIT_NAMES, shown, shown_interval
from oscc_tl.runs.metrics import levels, main_split, row_kind
from oscc_tl.runs.record import RunRecord
from oscc_tl.stats.bootstrap import FEW_GROUPS
from oscc_tl.tasks.calibration import Calibration
from oscc_tl.tasks.metrics import Metrics, metrics_of


def noun(record: RunRecord, scores: Metrics) -> str:
    """The word for one of the things that these scores count."""
    return record.settings.group_name if scores.get("row") == "group" else row_kind(record)


def sample_phrase(record: RunRecord, scores: Metrics, split: str) -> str:
    group, row = record.settings.group_name, row_kind(record)
    if scores.get("row") == "group":
        groups = counted(scores["groups"], f"{SPLIT_NAMES[split]} {group}")
        return f"{groups} with {counted(scores['images'], row)}"
    rows = counted(scores["images"], f"{SPLIT_NAMES[split]} {row}")
    return f"{rows} in {counted(scores['groups'], group)}" if scores["grouped"] else rows


def rule_lines(record: RunRecord, calibration: Calibration) -> list[str]:
    """How answers become calls: for a group, then for a single case."""
    wording, groups = wording_of(record.task), calibration.groups
    lines = wording.rules(groups, record.settings.group_name) if groups else []
    return lines + wording.rules(calibration, row_kind(record))


def added_lines(record: RunRecord, scores: Metrics) -> list[str]:
    """What the image adds to the clinical columns, in the leading score."""
    alone, name = scores["baselines"].get("clinical"), metrics_of(record.task).key_scores[0]
    if not alone or alone["model_gain"] is None:
        return []
    gain, ends = shown(alone["model_gain"], name), alone["intervals"]["model_gain"]
    unclear = ", which may be nothing" if not ends or ends[0] <= 0 else ""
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
    metrics, parent, rows = metrics_of(record.task), scores["parent"], []
    for name in metrics.key_scores:
        change, ends = parent[f"{name}_change"], parent["intervals"][f"{name}_change"]
        both = (shown(each[name], name) for each in (parent, scores))
        told = f"{shown(change, name)} ({shown_interval(ends, name)})"
        rows.append([metrics.titles[name], *both, told])
    before, after = map(wording_of(record.task).adapted_scores, (parent, scores))
    return rows + [[title, before[title], after[title], ""] for title in before]


def summary_lines(record: RunRecord, metrics: Metrics) -> list[str]:
    split, lines = main_split(metrics), [*filter(None, [adaptation_note(record)])]
    pooled = ", pooled over the folds" if record.kind == "cross-validation" else ""
    for place, scores in enumerate(levels(metrics[split])):
        lines += [f"Scores on {sample_phrase(record, scores, split)}{pooled}, with 95% intervals"]
        lines += [
            f"  {line}" for line in wording_of(record.task).summary(scores, leading=not place)
        ]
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
        warnings += wording_of(record.task).warnings(
            level, noun(record, level), name, level is leading
        )
    return warnings
