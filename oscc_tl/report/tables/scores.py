"""The tables of a run's results, at one level: groups, or images."""

from collections.abc import Iterator

from oscc_tl.report.run_view import Level, RunView, capital
from oscc_tl.report.tables.table import Table
from oscc_tl.runs import verdict
from oscc_tl.runs.metrics import Metrics
from oscc_tl.runs.verdict import shown, shown_interval

# Clinical and machine-learning readers know these by different names.
NAMES = verdict.SCORE_NAMES | {
    "recall": "Sensitivity (recall)",
    "precision": "PPV (precision)",
    "npv": "NPV",
}
_OF_A_CLASS = ("recall", "specificity", "precision", "npv", "f1", "auroc")
_OVERALL = ("accuracy", "balanced_accuracy", *_OF_A_CLASS, "mcc", "average_precision", "ece")
_OF_A_SUBGROUP = ("accuracy", "balanced_accuracy", "recall", "specificity", "auroc")
_CALIBRATION = {
    "ece": "ECE",
    "ece_floor": "ECE of a perfectly calibrated model",
    "adaptive_ece": "Adaptive ECE",
    "classwise_ece": "Class-wise ECE",
    "brier": "Brier score",
    "log_loss": "Log loss",
    "mean_confidence": "Mean confidence",
}
_MOST_SUBGROUPS = 50
_MOST_CLASSES_ACROSS = 10
_INTERVALS = "95% intervals are in brackets."


def estimate(value: float | None, interval: list[float] | None, score: str) -> str:
    within = f" ({shown_interval(interval, score)})" if interval and value is not None else ""
    return shown(value, score) + within


def score_cell(scores: Metrics, score: str) -> str:
    return estimate(scores[score], scores["intervals"].get(score), score) if score in scores else ""


def recalibration(risk: Metrics, name: str) -> str:
    """The calibration slope or intercept."""
    if risk[name] is None:
        return "undefined"
    interval = risk["intervals"][name]
    return f"{risk[name]:z.2f}" + (" ({:z.2f} to {:z.2f})".format(*interval) if interval else "")


def undefined_note(scores: Metrics) -> str:
    """Which scores are undefined, and why."""
    by_reason: dict[str, list[str]] = {}
    for score, reason in scores["undefined"].items():
        by_reason.setdefault(reason.rstrip("."), []).append(NAMES.get(score, score))
    return " ".join(f"Undefined, as {why}: {', '.join(n)}." for why, n in by_reason.items())


def level_tables(run: RunView, level: Level) -> Iterator[Table]:
    for make in (_overall, _confusion, _classes, _subgroups, _calibration, _decisions):
        if table := make(run, level):
            table.name = level.prefix + table.name
            yield table


def _overall(run: RunView, level: Level) -> Table:
    columns = {capital(verdict.SPLIT_NAMES[run.split]): level.scores}
    for key, baseline in level.scores["baselines"].items():
        columns[capital(verdict.BASELINE_NAMES[key])] = baseline
    for split, scores in run.metrics.items():
        if split != run.split and (block := scores["per_group"] if level.of_groups else scores):
            columns[capital(verdict.SPLIT_NAMES[split])] = block
    positive = run.record.positive_class
    notes = [
        _INTERVALS,
        f"The positive class is {positive}." if positive else "Scores of a class are averaged.",
        "PPV and NPV are the positive and negative predictive values, at this sample's prevalence.",
        "MCC is Matthews's correlation, and ECE the expected calibration error.",
        "Validation scores guided training, so they run high."
        if "Validation" in [*columns][1:]
        else "",
        undefined_note(level.scores),
    ]
    rows = [[NAMES[s], *(score_cell(block, s) for block in columns.values())] for s in _OVERALL]
    note = " ".join(filter(None, notes))
    return Table("scores", f"Scores on {level.sample}", ["Score", *columns], rows, note)


def _classes(run: RunView, level: Level) -> Table:
    rows = [
        [name, f"{scores['images']:,}", *(score_cell(scores, score) for score in _OF_A_CLASS)]
        for name, scores in level.scores["per_class"].items()
    ]
    header = ["Class", capital(level.plural), *(NAMES[score] for score in _OF_A_CLASS)]
    title = f"Each class against the rest, on {level.sample}"
    return Table("classes", title, header, rows, _INTERVALS)


def _confusion(run: RunView, level: Level) -> Table | None:
    classes, matrix = run.record.classes, level.scores["confusion_matrix"]
    if len(classes) > _MOST_CLASSES_ACROSS:
        return None
    rows = [[c, *(f"{n:,}" for n in row)] for c, row in zip(classes, matrix, strict=True)]
    header = ["True class", *(f"Called {name}" for name in classes)]
    return Table("confusion", f"Confusion matrix of {level.sample}", header, rows)


def _subgroups(run: RunView, level: Level) -> Table | None:
    sizes = {"groups": run.record.settings.group_name} if run.grouped else {}
    sizes |= {} if level.of_groups else {"images": run.noun}
    rows, note = [], _INTERVALS
    for column, values in level.scores["by"].items():
        for value, scores in list(values.items())[:_MOST_SUBGROUPS]:
            counts = (f"{scores[key]:,}" for key in sizes)
            cells = (score_cell(scores, score) for score in _OF_A_SUBGROUP)
            rows.append([f"{column}: {value or '(blank)'}", *counts, *cells])
        if len(values) > _MOST_SUBGROUPS:
            note += f" Of {len(values):,} values of {column}, metrics.json has the rest."
    if any("undefined" in row for row in rows):
        note += " A score is undefined where a subgroup lacks a class that it needs."
    header = ["Subgroup", *(capital(verdict.plural(noun)) for noun in sizes.values())]
    header += [NAMES[score] for score in _OF_A_SUBGROUP]
    return Table("subgroups", f"Subgroups of {level.sample}", header, rows, note) if rows else None


def _calibration(run: RunView, level: Level) -> Table:
    stages = [level.scores[f"{stage}_temperature"] for stage in ("before", "after")]
    rows = [[title, *(shown(s[key], key) for s in stages)] for key, title in _CALIBRATION.items()]
    note = "ECE is the mean gap between confidence and accuracy; noise alone gives a part of it."
    if risk := level.scores["risk"]:
        rows[:0] = [
            [f"Calibration {n}", "", recalibration(risk, n)] for n in ("slope", "intercept")
        ]
        note += (
            " The ideal slope is 1, and a lower one means risks that are too extreme. The ideal "
            f"intercept is 0, and a lower one means risks that are too high. {_INTERVALS}"
        )
        if risk["slope"] is None:
            note += " The slope is undefined where a class is absent, or the risks do not overlap."
    header = ["Measure", "Before temperature", "After temperature"]
    return Table("calibration", f"Calibration on {level.sample}", header, rows, note)


def _decisions(run: RunView, level: Level) -> Table:
    rows = []
    if at := level.scores["at_threshold"]:
        ends = dict.fromkeys(f"{at['thresholds'][end]:.4g}" for end in (0, -1))
        aim = f"{100 * at['wanted_sensitivity']:g}% sensitivity"
        rows.append([f"Threshold fitted for {aim}", " to ".join(ends)])
        names = {"sensitivity": "Sensitivity", "specificity": "Specificity", "precision": "PPV"}
        for key, name in (names | {"npv": "NPV"}).items():
            rows.append([f"{name} at that threshold", score_cell(at, key)])
    if sets := level.scores["conformal"]:
        aim = f"{100 * sets['wanted_coverage']:g}%"
        rows += [
            [f"Conformal sets that hold the true class (aim: {aim})", score_cell(sets, "coverage")],
            ["Sets of exactly one class", shown(sets["single"])],
            ["Empty sets", shown(sets["empty"])],
            ["Classes in a set, on average", f"{sets['mean_size']:.2f}"],
        ]
    rows += [
        [f"Accuracy on the most confident {step['kept']:.0%}", shown(step["accuracy"])]
        for step in level.scores["referral"]
    ]
    notes = [
        "Every other table calls the most probable class." if at else "",
        "Each fold has its own threshold." if at and len(at["thresholds"]) > 1 else "",
        "A conformal set lists the classes that cannot be ruled out."
        if sets
        else f"No conformal sets were fitted: too few {level.plural} for the wanted coverage.",
    ]
    note = " ".join(filter(None, [*notes, _INTERVALS]))
    return Table("decisions", f"Decisions on {level.sample}", ["Measure", "Value"], rows, note)
