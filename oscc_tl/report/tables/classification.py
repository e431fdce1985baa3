"""The report's tables of classes, at one level: groups, or cases."""

from oscc_tl.messages.words import capital
from oscc_tl.report.run_view import Level, RunView
from oscc_tl.report.tables.scores import INTERVALS, confusion_table, score_cell
from oscc_tl.report.tables.table import Table
from oscc_tl.report.wording.classification import span
from oscc_tl.report.wording.scores import shown
from oscc_tl.tasks.classification.metrics import CLINICAL_TITLES, TITLES
from oscc_tl.tasks.metrics import Metrics

_OF_A_CLASS = ("recall", "specificity", "precision", "npv", "f1", "auroc")
_CALIBRATION = {
    "ece": "ECE",
    "ece_floor": "ECE of a perfectly calibrated model",
    "adaptive_ece": "Adaptive ECE",
    "classwise_ece": "Class-wise ECE",
    "brier": "Brier score",
    "log_loss": "Log loss",
    "mean_confidence": "Mean confidence",
}


def recalibration(risk: Metrics, name: str) -> str:
    """The calibration slope or intercept."""
    if risk[name] is None:
        return "undefined"
    interval = risk["intervals"][name]
    return f"{risk[name]:z.2f}" + (" ({:z.2f} to {:z.2f})".format(*interval) if interval else "")


def rates_the_call(level: Level) -> bool:
    """Whether ECE is the call's. Earlier formats took the most probable class's."""
    return "ece_of" in level.scores or not level.scores.get("cutoffs")


def confident_in(level: Level) -> str:
    return "the call" if rates_the_call(level) else "the most probable class, not always the call"


def level_tables(run: RunView, level: Level, rule: str) -> list[Table]:
    """`rule` says what `predicted` is."""
    tables = (
        _classes(run, level),
        confusion_table(run, level),
        _calibration(level),
        _decisions(level, rule),
    )
    return [table for table in tables if table]


def _classes(run: RunView, level: Level) -> Table:
    rows = [
        [name, f"{scores['images']:,}", *(score_cell(scores, score) for score in _OF_A_CLASS)]
        for name, scores in level.scores["per_class"].items()
    ]
    titles = CLINICAL_TITLES if run.record.positive_class else TITLES
    header = ["Class", capital(level.plural), *(titles[score] for score in _OF_A_CLASS)]
    title = f"Each class against the rest, on {level.sample}"
    return Table("classes", title, header, rows, INTERVALS)


def _calibration(level: Level) -> Table:
    stages = [level.scores[f"{stage}_temperature"] for stage in ("before", "after")]
    rows = [[title, *(shown(s[key], key) for s in stages)] for key, title in _CALIBRATION.items()]
    note = (
        f"Confidence is the probability of {confident_in(level)}. ECE is its mean gap from how "
        "often that is right; noise alone gives a part of it."
    )
    if risk := level.scores["risk"]:
        rows[:0] = [
            [f"Calibration {n}", "", recalibration(risk, n)] for n in ("slope", "intercept")
        ]
        note += (
            " The ideal slope is 1, and a lower one means risks that are too extreme. The ideal "
            f"intercept is 0, and a lower one means risks that are too high. {INTERVALS}"
        )
        if risk["slope"] is None:
            note += " The slope is undefined where a class is absent, or the risks do not overlap."
    header = ["Measure", "Before calibration", "After calibration"]
    return Table(
        "calibration", f"Calibration on {level.sample}", header, rows, note, section="calibration"
    )


def _decisions(level: Level, rule: str) -> Table:
    rows = []
    if at := level.scores["at_threshold"]:
        aim = f"{100 * at['wanted_sensitivity']:g}% sensitivity"
        rows.append([f"Screening call: threshold, fitted for {aim}", span(at["thresholds"])])
        names = {"sensitivity": "sensitivity", "specificity": "specificity", "precision": "PPV"}
        for key, name in (names | {"npv": "NPV"}).items():
            rows.append([f"Screening call: {name}", score_cell(at, key)])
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
        "The screening call, the column call_at_threshold, trades false alarms for fewer misses. "
        f"Everywhere else, the call is {rule}."
        if at
        else "",
        "The range is that of the thresholds that were fitted."
        if at and len(at["thresholds"]) > 1
        else "",
        "A conformal set lists the classes that cannot be ruled out."
        if sets
        else f"No conformal sets were fitted: too few {level.plural} for the wanted coverage.",
    ]
    note = " ".join(filter(None, [*notes, INTERVALS]))
    return Table(
        "decisions",
        f"Decisions on {level.sample}",
        ["Measure", "Value"],
        rows,
        note,
        section="decisions",
    )
