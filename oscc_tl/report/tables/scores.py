"""The tables of a run's results, at one level: groups, or images."""

from collections.abc import Iterable, Iterator

from oscc_tl.messages.words import capital, listed, plural
from oscc_tl.report import verdict
from oscc_tl.report.run_view import Level, RunView
from oscc_tl.report.tables.table import Table
from oscc_tl.report.wording.scores import BASELINE_NAMES, SPLIT_NAMES, shown, shown_interval
from oscc_tl.runs.metrics import gain_key
from oscc_tl.tasks.metrics import Metrics

_MOST_SUBGROUPS = 50
_MOST_CLASSES_ACROSS = 10
INTERVALS = "95% intervals are in brackets."


def estimate(value: float | None, interval: list[float] | None, score: str) -> str:
    within = f" ({shown_interval(interval, score)})" if interval and value is not None else ""
    return shown(value, score) + within


def score_cell(scores: Metrics, score: str) -> str:
    return (
        estimate(scores[score], scores.get("intervals", {}).get(score), score)
        if score in scores
        else ""
    )


def undefined_note(run: RunView, scores: Metrics) -> str:
    """Which scores are undefined, and why."""
    by_reason: dict[str, list[str]] = {}
    for score, reason in scores["undefined"].items():
        if title := run.scoring.titles.get(score):
            by_reason.setdefault(reason.rstrip("."), []).append(title)
    return " ".join(f"Undefined, as {why}: {', '.join(n)}." for why, n in by_reason.items())


def confusion_table(run: RunView, level: Level) -> Table | None:
    classes, matrix = run.record.classes, level.scores["confusion_matrix"]
    if len(classes) > _MOST_CLASSES_ACROSS:
        return None
    rows = [[c, *(f"{n:,}" for n in row)] for c, row in zip(classes, matrix, strict=True)]
    header = [f"True {run.wording.label_title.lower()}", *(f"Called {name}" for name in classes)]
    return Table("confusion", f"Confusion matrix of {level.sample}", header, rows)


def level_tables(
    run: RunView, level: Level, own: Iterable[Table], notes: Iterable[tuple[str, str]]
) -> Iterator[Table]:
    """With the task's `own` tables and its `notes`."""
    for table in [
        _overall(run, level, [text for section, text in notes if section == "table"]),
        *_adapted(run, level),
        _added(run, level),
        _subgroups(run, level),
        *own,
    ]:
        if table:
            table.name = run.prefix + level.prefix + table.name
            yield table


def _overall(run: RunView, level: Level, own_notes: list[str]) -> Table:
    columns = {capital(verdict.split_name(run.record, run.split)): level.scores}
    for key, baseline in level.scores["baselines"].items():
        if key != "clinical":
            columns[capital(BASELINE_NAMES[key])] = baseline
    for split in ("val", "calibration"):
        scores = run.metrics.get(split) if split != run.split else None
        if block := scores and (scores["per_group"] if level.of_groups else scores):
            columns[capital(SPLIT_NAMES[split])] = block
    joint = verdict.joint_model(run.record)
    notes = [
        INTERVALS,
        f"The model is {joint}. The baselines beside it use no clinical column." if joint else "",
        *own_notes,
        "Validation data guided training or calibration, so its scores run high."
        if "Validation" in [*columns][1:] and not run.task.by_patch
        else "",
        undefined_note(run, level.scores),
    ]
    rows = [
        [title, *(score_cell(block, s) for block in columns.values())]
        for s, title in run.scoring.titles.items()
    ]
    note = " ".join(filter(None, notes))
    return Table("scores", f"Scores on {level.sample}", ["Score", *columns], rows, note)


def _adapted(run: RunView, level: Level) -> Iterator[Table]:
    if not (rows := verdict.before_and_after(run.record, level.scores)):
        return
    title, header = f"Before and after, on {level.sample}", ["Score", "Parent", "Adapted", "Change"]
    note = (
        f"The change is paired. {INTERVALS} The same answers chose what to refit, which flatters "
        "it a little; oscc-tl evaluate on further cases does not."
    )
    key_scores = len(run.scoring.key_scores)
    yield Table("adapted", title, header, rows[:key_scores], note, section="top")
    if others := [row[:-1] for row in rows[key_scores:]]:
        title = f"Decisions before and after, on {level.sample}"
        yield Table("adapted_decisions", title, header[:-1], others, section="decisions")


def _added(run: RunView, level: Level) -> Table | None:
    if not run.part.alone:
        return None
    columns, image = (level.scores["baselines"][name] for name in ("clinical", "image"))
    rows = []
    for name in run.scoring.key_scores:
        key = gain_key(run.task, name)
        cells = [score_cell(scores, name) for scores in (columns, image, level.scores)]
        gain = estimate(columns[key], columns["intervals"][key], name)
        rows.append([run.scoring.titles[name], *cells, gain])
    header = ["Score", "Columns alone", "Image alone", "Both", "Gain from the image"]
    note = (
        f"The clinical columns: {listed(run.record.settings.clinical)}. All three models were "
        f"fitted on the same training side, and the difference is paired. {INTERVALS}"
    )
    return Table(
        "added", f"What the image adds, on {level.sample}", header, rows, note, section="top"
    )


def _subgroups(run: RunView, level: Level) -> Table | None:
    sizes = {"groups": run.record.settings.group_name} if run.grouped else {}
    sizes |= {} if level.of_groups else {"images": run.noun}
    rows, note = [], INTERVALS
    for column, values in level.scores["by"].items():
        for value, scores in list(values.items())[:_MOST_SUBGROUPS]:
            counts = (f"{scores[key]:,}" for key in sizes)
            cells = (score_cell(scores, score) for score in run.scoring.key_scores)
            rows.append([f"{column}: {value or '(blank)'}", *counts, *cells])
        if len(values) > _MOST_SUBGROUPS:
            note += f" The run's metrics.json has all {len(values):,} values of {column}."
    if any("undefined" in row for row in rows):
        note += " A score is undefined where a subgroup lacks the cases that it needs."
    header = ["Subgroup", *(capital(plural(noun)) for noun in sizes.values())]
    header += [run.scoring.titles[score] for score in run.scoring.key_scores]
    return Table("subgroups", f"Subgroups of {level.sample}", header, rows, note) if rows else None
