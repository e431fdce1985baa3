"""A study's tables, and the words under them."""

from collections.abc import Iterator, Sequence

import pandas as pd

from oscc_tl.messages.words import counted, plural
from oscc_tl.report.tables.scores import estimate
from oscc_tl.report.tables.table import Table
from oscc_tl.report.wording.scores import shown, shown_interval
from oscc_tl.runs.comparing.differences import Estimate
from oscc_tl.runs.metrics import row_kind
from oscc_tl.runs.record import RunRecord
from oscc_tl.storage.owners import owners_of
from oscc_tl.studies.design import Study
from oscc_tl.studies.findings import Finding, seeds_share_images, statistic_of
from oscc_tl.studies.results import SCORES
from oscc_tl.tasks.metrics import metrics_of
from oscc_tl.tasks.predictions import Predictions

HEADINGS = {
    "model": "Model",
    "fraction": "Frozen",
    "loss": "Loss",
    "step": "Step",
    "split": "Split",
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "false_positives": "False positives",
    "false_negatives": "False negatives",
    "mcnemar_one_model_chi2": "χ²",
    "mcnemar_one_model_p": "p",
    "ece_before_temperature": "ECE before temperature",
    "ece": "ECE after temperature",
    "ece_floor": "ECE of a perfectly calibrated model, %",
    "licence": "Licence",
    "parameters": "Parameters",
    "trainable_parameters": "Trainable parameters",
    "frozen_depth": "Frozen depth",
    "image_size": "Input, px",
    "epochs_run": "Epochs",
    "best_epoch": "Epoch kept",
    "training_seconds": "Training, s",
    "prediction_ms": "Prediction, ms",
}


def method_note(study: Study, record: RunRecord, seeds: Sequence[Predictions]) -> str:
    """`record` and `seeds` are the first reference's."""
    rows, row = pd.concat([part.rows for part in seeds]), row_kind(record)
    grouped = bool((rows["group"] != "").any())
    unit = record.settings.group_name if grouped else row
    same = seeds_share_images(seeds)
    sample = counted(len(seeds[0].rows) if same else rows["digest"].nunique(), row)
    if grouped:
        sample += f" of {counted(owners_of(rows).nunique(), unit)}"
    if not same:
        how = f"Each of {len(seeds)} seeds has its own test set, and scores pool them: {sample}."
    else:
        folds = record.settings.folds
        where = f"held out once in {folds} folds" if folds else "of one test set"
        mean = f"the mean of {len(seeds)} seeds" if len(seeds) > 1 else "those of one seed"
        how = f"Scores are {mean}, on {sample}, {where}."
    if study.paired:
        pairing = "Differences are paired" + ("" if same else " within each seed")
        intervals = f"95% intervals come from resampling {plural(unit)}. {pairing}"
    else:
        intervals = (
            "That describes the reference: the arms differ in their test sets by design, so "
            f"the 95% intervals are unpaired. The reference's resamples {plural(unit)}. The "
            f"others treat {plural(row)} as independent, as a leaky analysis does, and so are "
            "too narrow. Differences combine the two intervals by Newcombe's square-and-add method"
        )
    method = (
        f" {metrics_of(record.task).difference_words.format(plural(unit))}" if study.paired else ""
    )
    return f"{how} {intervals}, and are not corrected for the number of arms.{method}"


def _cell(value: Estimate | None, score: str) -> str:
    if value is None:
        return ""
    interval = None if value.low is None or value.high is None else [value.low, value.high]
    return estimate(value.value, interval, statistic_of(score))


def _spread(finding: Finding) -> str:
    known, name = [v for v in finding.seeds if v is not None], statistic_of(finding.score)
    if len(known) > 1:
        return shown_interval([min(known), max(known)], name)
    return shown(known[0] if known else None, name)


def _score_table(study: Study, score: str, findings: Sequence[Finding], note: str) -> Table:
    keys = [HEADINGS[key] for key in study.arms[0].columns]
    kind = "Paired" if study.paired else "Unpaired"
    header = [*keys, HEADINGS[score], "Range of seeds", f"{kind} difference", "Verdict"]
    rows = [
        [
            *map(str, found.arm.columns.values()),
            *(_cell(found.estimate, score), _spread(found), _cell(found.difference, score)),
            found.verdict,
        ]
        for found in findings
        if found.score == score
    ]
    better = " (lower is better)" if statistic_of(score) == "ece" else ""
    title = f"{HEADINGS[score]}{better} of each arm, and its difference from the reference"
    return Table(score, title, header, rows, note, text_columns=len(keys))


def _mean_and_spread(values: pd.Series) -> str:
    name = str(values.name)
    if name == "licence":
        return ", ".join(values.unique())
    known = values.dropna().astype(float)
    if known.empty:
        return "not measured"
    if name.startswith(SCORES):
        known, form = 100 * known, ".1f"
    else:
        form = ",.0f" if known.mean() >= 10 else ".2g"
    spread = f" ± {known.std():{form}}" if known.nunique() > 1 else ""
    return f"{known.mean():{form}}{spread}"


def _by_arm(study: Study, results: pd.DataFrame) -> Iterator[tuple[list[str], pd.DataFrame]]:
    for key, runs in results.groupby(list(study.arms[0].columns), sort=False):
        yield [*map(str, key)], runs


def study_tables(
    study: Study, findings: Sequence[Finding], results: pd.DataFrame, note: str
) -> list[Table]:
    tables = [
        _score_table(study, score, findings, note if score == study.scores[0] else "")
        for score in study.scores
    ]
    keys = list(study.arms[0].columns)
    over_seeds = ", as mean ± SD over seeds" if results["seed"].nunique() > 1 else ""
    for stem, title, columns in (*study.more, ("arms", "The arms", study.facts)):
        # With more than two classes there is no McNemar's test.
        if results[list(columns)].isna().all(axis=None):
            continue
        header = [HEADINGS[name] for name in (*keys, *columns)]
        rows = [
            [*names, *(_mean_and_spread(runs[name]) for name in columns)]
            for names, runs in _by_arm(study, results)
        ]
        words = len(keys) + ("licence" in columns)
        tables.append(Table(stem, title + over_seeds, header, rows, "", words))
    return tables


def means_markdown(study: Study, results: pd.DataFrame) -> str:
    """table.md: mean ± SD over seeds, in per cent, under the names of results.csv."""
    header = [*study.arms[0].columns, "runs", *study.means]
    lines = [header, ["---"] * len(header)]
    for names, runs in _by_arm(study, results):
        cells = (_mean_and_spread(runs[name]) for name in study.means)
        lines.append([*(name.replace("|", r"\|") for name in names), str(len(runs)), *cells])
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)
