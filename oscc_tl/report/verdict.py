"""A run's result in words: the scores for a terminal, and what undermines them."""

from oscc_tl.messages.words import counted, listed, plural
from oscc_tl.report.wording.base import wording_of
from oscc_tl.report.wording.scores import SPLIT_NAMES, shown, shown_interval
from oscc_tl.runs.metrics import EXTERNAL, levels, main_split, row_noun
from oscc_tl.runs.record import AdaptationRecord, RunRecord
from oscc_tl.stats.bootstrap import FEW_GROUPS
from oscc_tl.tasks.calibration import Calibration
from oscc_tl.tasks.metrics import Metrics, metrics_of


def noun(record: RunRecord, scores: Metrics) -> str:
    """The word for one of the things that these scores count."""
    return record.settings.group_name if scores.get("row") == "group" else row_noun(record)


def split_name(record: RunRecord, split: str) -> str:
    """An adapted run has no test of its own, but local cases that it held out in turn."""
    local = record.kind == "adaptation" and record.adaptation and record.adaptation.labelled
    return "local" if local else SPLIT_NAMES[split]


def counted_cases(record: RunRecord, scores: Metrics, split: str) -> str:
    """Those that were scored. It never passes over the patients who have no verdict."""
    count = scores["groups" if scores.get("row") == "group" else "images"]
    cases = counted(count, f"{split_name(record, split)} {noun(record, scores)}")
    mixed = scores.get("mixed_groups")
    return f"{cases} with one label (of {count + mixed:,})" if mixed else cases


def sample_phrase(record: RunRecord, scores: Metrics, split: str) -> str:
    phrase = counted_cases(record, scores, split)
    if scores.get("row") == "group":
        link = "and their" if scores["mixed_groups"] else "with"
        phrase += f" {link} {counted(scores['images'], row_noun(record))}"
    elif scores["grouped"]:
        phrase += f" from {counted(scores['groups'], record.settings.group_name)}"
    pooled = record.kind == "cross-validation" and split != EXTERNAL
    return f"{phrase}, pooled over the folds" if pooled else phrase


def joint_model(record: RunRecord) -> str:
    """Whose the scores are, where they are not the image's alone."""
    columns = record.settings.clinical
    return f"the image with {listed(columns)}" if columns else ""


def rule_lines(record: RunRecord, calibration: Calibration) -> list[str]:
    """How answers become calls and decisions: for a group, then for a single case."""
    wording, groups = wording_of(record.task), calibration.groups
    each = [
        *([(groups, record.settings.group_name)] if groups else []),
        (calibration, row_noun(record)),
    ]
    calls = [line for fit, word in each for line in wording.rules(fit, word)]
    return calls + [line for fit, word in each for line in wording.decision_rules(fit, word)]


def added_lines(record: RunRecord, scores: Metrics) -> list[str]:
    """What the image adds to the clinical columns, in the leading score."""
    alone, name = scores["baselines"].get("clinical"), metrics_of(record.task).key_scores[0]
    if not alone or alone["model_gain"] is None:
        return []
    gain, ends = shown(alone["model_gain"], name), alone["intervals"]["model_gain"]
    unclear = ", which may be nothing" if not ends or ends[0] <= 0 <= ends[1] else ""
    columns = listed(record.settings.clinical)
    return [f"To {columns}, the image adds {gain} ({shown_interval(ends, name)}){unclear}."]


def refitted_words(made: AdaptationRecord) -> str:
    return ", ".join(name.replace("threshold", "screening threshold") for name in made.refitted)


def adaptation_note(record: RunRecord) -> str:
    """What `adapt` changed, and whose the run's scores are."""
    if not (record.kind == "adaptation" and (made := record.adaptation)):
        return ""
    parent, groups = f"the run {made.name}", plural(record.settings.group_name)
    groups = groups if record.data.grouping else plural(row_noun(record))
    if not made.labelled:
        return f"Nothing was gained: without labels, the model and scores are those of {parent}."
    if not made.refitted:
        return (
            f"Nothing was gained: no change clearly helped local {groups} held out from its fit, "
            f"so the answers are those of {parent}."
        )
    return (
        f"Adapted from {parent}. Refitted, as it clearly lowered the loss of local {groups} held "
        f"out from the fit: {refitted_words(made)}. The scores are of those answers."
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


def _judged_by(metrics: Metrics) -> list[str]:
    return [*dict.fromkeys([main_split(metrics), *metrics.keys() & {EXTERNAL}])]


def _block(record: RunRecord, scores: Metrics, split: str, lines: list[str]) -> list[str]:
    whose = f" of {joint_model(record)}," if record.settings.clinical else ""
    heading = f"Scores{whose} on {sample_phrase(record, scores, split)}, with 95% intervals"
    return [heading, *(f"  {line}" for line in lines)]


def summary_lines(record: RunRecord, metrics: Metrics) -> list[str]:
    """For a terminal: the few scores to quote."""
    wording, lines = wording_of(record.task), [*filter(None, [adaptation_note(record)])]
    for split in _judged_by(metrics):
        scores = levels(metrics[split])[0]
        own = wording.summary(scores, leading=True) + added_lines(record, scores)
        for title, before, _, change in before_and_after(record, scores)[:1]:
            own.append(f"Before adapting: {title} {before}, so the change is {change}.")
        lines += _block(record, scores, split, own)
    return lines


def card_lines(record: RunRecord, metrics: Metrics) -> list[str]:
    """For a model card, which has room for every level and for the decisions."""
    wording, lines = wording_of(record.task), [*filter(None, [adaptation_note(record)])]
    for split in _judged_by(metrics):
        for place, scores in enumerate(levels(metrics[split])):
            own = wording.summary(scores, leading=not place) + wording.further(scores)
            lines += _block(record, scores, split, own + added_lines(record, scores))
    if rows := before_and_after(record, leading := levels(metrics[main_split(metrics)])[0]):
        rows.insert(0, [f"By {noun(record, leading)}", "Before", "After", "Change"])
    return lines + ["  {:<31}{:>9} {:>9}  {}".format(*row).rstrip() for row in rows]


def result_warnings(record: RunRecord, metrics: Metrics) -> list[str]:
    """What the scores themselves give reason to doubt. Faults of the data are in the record."""
    splits = reversed(_judged_by(metrics))
    return [text for split in splits for text in _doubts(record, metrics[split], split)]


def _doubts(record: RunRecord, scores: Metrics, split: str) -> list[str]:
    """The gravest first."""
    name, row, word = split_name(record, split), row_noun(record), record.settings.group_name
    leading, warnings = levels(scores)[0], []
    if split == "val":
        warnings.append(
            f"This run has no test split. Its validation {row}s also guided training, so these "
            "scores flatter it. Quote the cross-validation's."
        )
    if scores["groups"] < FEW_GROUPS:
        units = counted(scores["groups"], word if scores["grouped"] else row)
        warnings.append(
            f"The {name} scores rest on only {units}. Below {FEW_GROUPS}, intervals are wide: "
            "quote them, not the scores alone."
        )
    for level in levels(scores):
        # Patients who are a biased few say little of the model.
        if level is leading or level["row"] != "group":
            warnings += wording_of(record.task).warnings(
                level, noun(record, level), name, level is leading
            )
    if mixed := leading.get("mixed_groups"):
        warnings.append(
            f"{counted(mixed, f'{name} {word}')} had several labels, so only their {row}s are "
            "scored. If that is a slip, give each one label."
        )
    return warnings
