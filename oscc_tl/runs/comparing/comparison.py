"""Runs side by side: paired on the same images or patients, or one run on several sets."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from statsmodels.stats.multitest import multipletests

from oscc_tl.data.splitting.earlier_runs import pictures_of
from oscc_tl.messages.errors import UserError, some_of
from oscc_tl.messages.words import counted, plural
from oscc_tl.runs.comparing import pairing
from oscc_tl.runs.comparing.differences import difference_of, estimate_of, resampled
from oscc_tl.runs.metrics import row_kind, strict
from oscc_tl.runs.predictions import read_predictions, read_split
from oscc_tl.runs.record import RunRecord, read_finished_record
from oscc_tl.runs.sharing.record import shareable
from oscc_tl.stats.bootstrap import FEW_GROUPS
from oscc_tl.storage.names import unpadded
from oscc_tl.tasks.metrics import Resampled, metrics_of
from oscc_tl.tasks.predictions import Predictions

_OVERLAPS = ("copies_of_training", "own_cases_held_out", "own_cases_trained_on")


@dataclass
class Comparison:
    # Of the first run's test set. None where the images have no groups.
    images: int
    groups: int | None
    # The title of each score, by its column, and the one whose difference is tested.
    titles: dict[str, str]
    tested: str
    # The rows of runs.csv and pairs.csv.
    runs: list[dict[str, Any]]
    pairs: list[dict[str, Any]]
    cochran_q: dict[str, Any] | None
    warnings: list[str]
    # What is counted: "image", "bag" or "group", and the user's word for the last.
    row: str
    group_name: str
    # False for one run beside its evaluations on other data, which has no pairs.
    paired: bool
    # How the differences got their intervals.
    difference_method: str
    # Each run's ROC curve, as "fpr", "tpr" and, for two classes, the "band" of stats.roc.
    curves: dict[str, dict[str, Any]]
    per_group: "Comparison | None" = None


@dataclass
class _Run:
    name: str
    folder: Path
    record: RunRecord
    test: Predictions
    # Only a run that stands beside others without pairs has one.
    role: str | None = None


def compare_runs(folders: Sequence[Path]) -> Comparison:
    if len(folders) < 2:
        raise UserError("compare needs at least two runs. Give another run folder.")
    runs = [_read(folder, name) for folder, name in zip(folders, _names(folders), strict=True)]
    if odd := [run for run in runs if type(run.test.task) is not type(runs[0].test.task)]:
        raise UserError(
            f"{runs[0].name} and {odd[0].name} give different kinds of answer, which have no "
            "score in common. Compare runs of one kind."
        )
    row, tests = row_kind(runs[0].record), [run.test for run in runs]
    parts, same_inputs = pairing.by_file(tests), True
    if parts:
        warnings = _notes_on_files(runs, parts) + _pair(runs, parts)
    elif _is_one_model(runs):
        warnings = _give_roles(runs)
    else:
        by_patient = pairing.by_patient(tests)
        if not (parts := by_patient or pairing.by_picture(tests)):
            raise _different_sets(runs)
        row, same_inputs = "group" if by_patient else "image", False
        warnings = _notes_on_losses(runs, parts, _group_name(runs) if by_patient else row)
        warnings += _pair(runs, parts)
    paired = parts is not None
    comparison = _compare(runs, row, paired)
    comparison.warnings = warnings + _sample_warnings(runs[:1] if paired else runs, row, paired)
    if any(run.record.data.synthetic for run in runs):
        synthetic = "The images are synthetic, so these scores say nothing about real tissue."
        comparison.warnings.insert(0, synthetic)
    by_group = [replace(run, test=part) for run in runs if (part := pairing.verdicts_of(run.test))]
    if same_inputs and len(by_group) == len(runs):
        comparison.per_group = _compare(by_group, "group", paired)
    return comparison


def _is_grouped(run: _Run) -> bool:
    return bool((run.test.rows["group"] != "").any())


def _compare(runs: list[_Run], row: str, paired: bool) -> Comparison:
    scoring = metrics_of(runs[0].test.task)
    results = {run.name: resampled([run.test]) for run in runs}
    compared = {
        column: score
        for column, score in scoring.compared().items()
        if all(score in result.observed for result in results.values())
    }
    rows = []
    for run in runs:
        test = run.test
        scores: dict[str, Any] = {"run": run.name}
        for column, score in compared.items():
            scores |= estimate_of(results[run.name], score).named(column)
        scores["images"] = test.rows["images"].sum() if row == "group" else len(test.rows)
        scores["groups"] = test.units.max() + 1 if _is_grouped(run) else None
        rows.append(strict(scores | {"role": run.role}))
    units = _group_name(runs) if rows[0]["groups"] else row
    tested = [run for run, own in zip(runs, rows, strict=True) if own[scoring.tested] is not None]
    return Comparison(
        images=rows[0]["images"],
        groups=rows[0]["groups"],
        titles={
            c: scoring.titles[score].removesuffix(" (recall)") for c, score in compared.items()
        },
        tested=scoring.tested,
        runs=rows,
        pairs=_pairs(runs, results, compared) if paired else [],
        cochran_q=scoring.joint_test([r.test for r in runs]) if paired and len(runs) > 2 else None,
        warnings=[],
        row=row,
        group_name=_group_name(runs),
        paired=paired,
        difference_method=scoring.difference_words.format(plural(units)),
        curves={
            r.name: strict(curve)
            for r in tested
            if (curve := metrics_of(r.test.task).curve(r.test))
        },
    )


def _group_name(runs: list[_Run]) -> str:
    names = (run.record.settings.group_name for run in runs)
    return next((name for name in names if name != "group"), "group")


def _pairs(
    runs: list[_Run], results: dict[str, Resampled], compared: dict[str, str]
) -> list[dict[str, Any]]:
    pairs, scoring = [], metrics_of(runs[0].test.task)
    for a, b in itertools.combinations(runs, 2):
        own_tests = scoring.paired_tests(a.test, b.test)
        pair = {"run_a": a.name, "run_b": b.name} | own_tests
        for column, score in compared.items():
            difference, p = difference_of(results[a.name], results[b.name], score)
            pair |= difference.named(f"{column}_difference")
            if column == scoring.tested and f"{column}_test" not in own_tests:
                pair |= {f"{column}_test": "groups", f"{column}_p": p}
        pairs.append(pair)
    for test in ("mcnemar_exact", "sign_flip", scoring.tested):
        if f"{test}_p" not in pairs[0]:
            continue
        raw = np.array([pair[f"{test}_p"] for pair in pairs], float)
        adjusted = multipletests(np.nan_to_num(raw, nan=1), method="holm")[1]
        for pair, holm in zip(pairs, np.where(np.isnan(raw), np.nan, adjusted), strict=True):
            pair[f"{test}_holm_p"] = holm
    return strict(pairs)


def _names(folders: Sequence[Path]) -> list[str]:
    """The folders' names, with their positions if two are alike. A path is not for sharing."""
    names = [folder.resolve().name for folder in folders]
    if len(set(names)) == len(names):
        return names
    return [f"{name} ({number})" for number, name in enumerate(names, 1)]


def _read(folder: Path, name: str) -> _Run:
    record = read_finished_record(folder)
    predictions = read_predictions(folder)
    if "test" not in set(predictions.rows["split"]):
        raise UserError(
            f"{folder} has no test split. Give its cross-validation's folder, or evaluate it first."
        )
    return _Run(name, folder, record, predictions.of_split("test"))


def _is_one_model(runs: list[_Run]) -> bool:
    """Whether they are a run and its evaluations, which copy its record of training."""
    trained = [run.record for run in runs if run.record.kind != "evaluation"]
    # An evaluation of the export has only what can be shared.
    made = [(r.model, r.training, r.adaptation) for r in (shareable(run.record) for run in runs)]
    return len(trained) == 1 and all(each == made[0] for each in made)


def _give_roles(runs: list[_Run]) -> list[str]:
    """Returns the evaluations' warnings."""
    (trained,) = (run for run in runs if run.record.kind != "evaluation")
    trained.role, cohort, warnings = "internal", read_split(trained.folder), []
    files = {*cohort.get("digest", ()), *cohort["path"], *pictures_of(cohort)}
    labels = (
        cohort.groupby(cohort["group"].map(unpadded))["label"].agg(set).drop("", errors="ignore")
    )
    for run in (run for run in runs if run is not trained):
        rows = run.test.rows
        seen = not files.isdisjoint({*rows["digest"], *pictures_of(rows)})
        seen |= any(each.code in _OVERLAPS for each in run.record.notices)
        # Two hospitals may number their patients alike, but their labels will then differ.
        patients = set(zip(rows["group"].map(unpadded), rows["label"], strict=True))
        alike = [label in labels[name] for name, label in patients if name in labels]
        seen |= sum(alike) >= max(1, 0.9 * len(alike))
        run.role = "not external" if seen else "external"
        if seen:
            warnings.append(f"{run.name} holds cases of {trained.name}, so it is not external.")
        warnings += [f"{run.name}: {text}" for text in shareable(run.record).warnings]
    return warnings


def _different_sets(runs: list[_Run]) -> UserError:
    a = runs[0]
    b = next(run for run in runs if not pairing.by_file([a.test, run.test]))
    shared = pairing.content_key(a.test.rows).isin(pairing.content_key(b.test.rows)).sum()
    ours, theirs = (set(run.test.rows["group"].map(unpadded)) - {""} for run in (a, b))
    groups = f"; {len(ours):,} and {len(theirs):,} groups, {len(ours & theirs):,} shared"
    return UserError(
        f"{a.name} and {b.name} have different test sets: {len(a.test.rows):,} and "
        f"{len(b.test.rows):,} images, {shared:,} of them shared{groups * bool(ours or theirs)}. "
        f"Paired tests need the same images or patients. Train one with --split-from {a.folder}, "
        "or evaluate both on one set. For internal and external results side by side, give one "
        "run and its evaluations."
    )


def _notes_on_files(runs: list[_Run], parts: list[Predictions]) -> list[str]:
    def differ(column: str) -> bool:
        return any((part.column(column) != parts[0].column(column)).any() for part in parts)

    grouped = next(filter(_is_grouped, runs), runs[0]).name
    notes = {
        "group": f"The runs group the images differently; {grouped}'s groups count.",
        "digest": "Some files changed between the runs, though their paths are the same.",
    }
    return [note for column, note in notes.items() if differ(column)]


def _notes_on_losses(runs: list[_Run], parts: list[Predictions], noun: str) -> list[str]:
    notes = [f"The runs' inputs differ, so they are paired by {noun}."]
    for run, part in zip(runs, parts, strict=True):
        rows = run.test.rows
        had = pictures_of(rows).nunique() if noun == "image" else run.test.units.max() + 1
        if had > len(part.rows):
            notes.append(
                f"Only {len(part.rows):,} of the {had:,} {plural(noun)} of {run.name} are "
                "compared: the others are not in every run, or have several labels."
            )
    return notes


def _pair(runs: list[_Run], parts: list[Predictions]) -> list[str]:
    """Give the runs these parts, one grouping and one positive class. Returns warnings."""
    warnings, first = [], runs[0]
    positive = first.record.positive_class
    for run, part in zip(runs, pairing.with_one_grouping(parts), strict=True):
        if (relabelled := pairing.differing_truth(parts[0], part)).any():
            raise UserError(
                f"{first.name} and {run.name} give different labels to "
                f"{some_of(part.column('path')[relabelled].tolist())}. "
                "Evaluate both on one manifest, and compare the evaluations."
            )
        if run.record.classes == first.record.classes and run.record.positive_class != positive:
            warnings.append(f"{run.name} has another positive class; {first.name}'s counts here.")
            part = replace(part, task=replace(part.task, positive_class=positive))
        run.test = part
    return warnings


def _sample_warnings(runs: list[_Run], row: str, paired: bool) -> list[str]:
    warnings = []
    for run in runs:
        sample = "The test set" if paired else f"The test set of {run.name}"
        if (count := int(run.test.units.max()) + 1) < FEW_GROUPS:
            units = counted(count, _group_name(runs) if _is_grouped(run) else row)
            warnings.append(
                f"{sample} has only {units}. Below {FEW_GROUPS}, intervals are wide and only "
                "large differences show."
            )
        if not _is_grouped(run):
            warnings.append(
                f"{sample} has no groups, so every test and interval treats its {row}s as "
                "independent. Those of one patient are not."
            )
    return warnings
