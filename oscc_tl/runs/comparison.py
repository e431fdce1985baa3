"""Runs side by side: paired on the same test images, or one run on several sets."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.stats.multitest import multipletests

from oscc_tl.runs.groups import group_predictions
from oscc_tl.runs.metrics import row_kind, strict
from oscc_tl.runs.predictions import Predictions, read_predictions
from oscc_tl.runs.record import RunRecord, read_finished_record
from oscc_tl.runs.sharing.record import shareable
from oscc_tl.runs.verdict import counted, groups_lead
from oscc_tl.stats.bootstrap import FEW_GROUPS
from oscc_tl.stats.mcnemar import cochran_q, mcnemar_two_models
from oscc_tl.stats.roc import delong_p, mean_roc_curve, roc_band
from oscc_tl.stats.sign_flip import sign_flip_p
from oscc_tl.targets.target import Resampled
from oscc_tl.terminal.errors import UserError, some_of

COMPARED_SCORES = ("accuracy", "balanced_accuracy", "auroc", "ece", "sensitivity", "specificity")
_SCORED_AS = {name: name for name in COMPARED_SCORES} | {"sensitivity": "recall"}


@dataclass
class Comparison:
    # Of the first run's test set. None where the images have no groups.
    images: int
    groups: int | None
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
    # Each run's ROC curve, as "fpr", "tpr" and, for two classes, the "band" of stats.roc.
    curves: dict[str, dict[str, Any]]
    per_group: "Comparison | None" = None


@dataclass
class _Run:
    name: str
    record: RunRecord
    test: Predictions
    # The record whose positive class counts.
    scored_as: RunRecord


def compare_runs(folders: Sequence[Path]) -> Comparison:
    if len(folders) < 2:
        raise UserError("compare needs at least two runs. Give another run folder.")
    runs = [_read(folder, name) for folder, name in zip(folders, _names(folders), strict=True)]
    paired = _align(runs)
    warnings = _settle_differences(runs) if paired else _warnings_of_evaluations(runs)
    comparison = _compare(runs, row_kind(runs[0].record), paired)
    comparison.warnings = warnings + _sample_warnings(runs[:1] if paired else runs, paired)
    if any(run.record.data.synthetic for run in runs):
        synthetic = "The images are synthetic, so these scores say nothing about real tissue."
        comparison.warnings.insert(0, synthetic)
    if len(by_group := [found for run in runs if (found := _by_group(run))]) == len(runs):
        comparison.per_group = _compare(by_group, "group", paired)
    return comparison


def _by_group(run: _Run) -> _Run | None:
    groups = group_predictions(run.test)
    count = 0 if groups is None else len(groups.labels)
    if groups is None or count < 2 or not groups_lead(count, run.test.units.max() + 1 - count):
        return None
    return replace(run, test=groups)


def _is_grouped(run: _Run) -> bool:
    return bool((run.test.rows["group"] != "").any())


def _compare(runs: list[_Run], row: str, paired: bool) -> Comparison:
    results = {run.name: run.scored_as.target.resampled(run.test) for run in runs}
    rows, curves = [], {}
    for run in runs:
        test, result = run.test, results[run.name]
        scores: dict[str, Any] = {"run": run.name}
        for score, name in _SCORED_AS.items():
            scores |= _with_interval(score, result.observed[name], *result.interval(name))
        role = "external" if run.record.kind == "evaluation" else "internal"
        scores["images"] = test.rows["images"].sum() if row == "group" else len(test.labels)
        scores["groups"] = test.units.max() + 1 if _is_grouped(run) else None
        rows.append(strict(scores | {"role": None if paired else role}))
        if np.isfinite(scores["auroc"]):
            curves[run.name] = _curve(test, run.scored_as.positive_number)
    right = [run.test.right for run in runs]
    return Comparison(
        images=rows[0]["images"],
        groups=rows[0]["groups"],
        runs=rows,
        pairs=_pairs(runs, results) if paired else [],
        cochran_q=cochran_q(np.column_stack(right)) if paired and len(runs) > 2 else None,
        warnings=[],
        row=row,
        group_name=_group_name(runs),
        paired=paired,
        curves=curves,
    )


def _curve(test: Predictions, positive: int | None) -> dict[str, Any]:
    fpr, tpr = mean_roc_curve(test.labels, test.probabilities, positive)
    band = None
    if positive is not None:
        band = roc_band(test.labels == positive, test.probabilities[:, positive], test.units)
    return strict({"fpr": fpr, "tpr": tpr, "band": band})


def _group_name(runs: list[_Run]) -> str:
    names = (run.record.settings.group_name for run in runs)
    return next((name for name in names if name != "group"), "group")


def _pairs(runs: list[_Run], results: dict[str, Resampled]) -> list[dict[str, Any]]:
    pairs, positive = [], runs[0].record.positive_number
    for a, b in itertools.combinations(runs, 2):
        pair = {"run_a": a.name, "run_b": b.name} | mcnemar_two_models(a.test.right, b.test.right)
        pair["sign_flip_p"] = sign_flip_p(a.test.right, b.test.right, a.test.units)
        for score, name in _SCORED_AS.items():
            difference = results[a.name].difference(results[b.name], name)
            pair |= _with_interval(f"{score}_difference", *difference)
        p = np.nan
        independent = a.test.units.max() + 1 == len(a.test.labels)
        if positive is not None and independent and a.record.classes == b.record.classes:
            risks = (run.test.probabilities[:, positive] for run in (a, b))
            p = delong_p(a.test.labels == positive, *risks)
        by_groups = results[a.name].difference_p(results[b.name], "auroc")
        test, p = ("groups", by_groups) if np.isnan(p) else ("DeLong", p)
        pairs.append(pair | {"auroc_test": test, "auroc_p": p})
    for test in ("mcnemar_exact", "sign_flip", "auroc"):
        raw = np.array([pair[f"{test}_p"] for pair in pairs])
        adjusted = multipletests(np.nan_to_num(raw, nan=1), method="holm")[1]
        for pair, p in zip(pairs, np.where(np.isnan(raw), np.nan, adjusted), strict=True):
            pair[f"{test}_holm_p"] = p
    return strict(pairs)


def _with_interval(name: str, *values: Any) -> dict[str, Any]:
    return dict(zip((name, f"{name}_low", f"{name}_high"), values, strict=True))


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
    return _Run(name, record, predictions.of_split("test"), record)


def _by_path(rows: pd.DataFrame) -> pd.Series:
    return rows["path"]


def _by_content(rows: pd.DataFrame) -> pd.Series:
    """A key that survives a move of the data folder."""
    return rows["digest"] + "/" + rows["path"].str.replace(r".*[/\\]", "", regex=True)


def _is_one_model(runs: list[_Run]) -> bool:
    """Whether they are a run and its evaluations, which copy its record of training."""
    trained = [run.record for run in runs if run.record.kind != "evaluation"]
    return len(trained) == 1 and all(
        (run.record.model, run.record.training) == (trained[0].model, trained[0].training)
        for run in runs
    )


def _align(runs: list[_Run]) -> bool:
    """Put every run's test images in one order. False for one model on several sets."""
    first = runs[0]
    for key in (_by_path, _by_content):
        keys = [sorted(key(run.test.rows)) for run in runs]
        if all(other == keys[0] for other in keys):
            break
    else:
        if _is_one_model(runs):
            return False
        raise _different_images(
            first, next(r for r, k in zip(runs, keys, strict=True) if k != keys[0])
        )
    for run in runs:
        # Copies of one file share a key, and are told apart by their folders.
        ties = run.test.column("path")
        run.test = run.test.take(np.lexsort((ties, key(run.test.rows).to_numpy(dtype=str))))
    for run in runs[1:]:
        relabelled = run.test.column("label") != first.test.column("label")
        if relabelled.any():
            raise UserError(
                f"{first.name} and {run.name} give different labels to "
                f"{some_of(run.test.column('path')[relabelled].tolist())}. "
                "Evaluate both on one manifest, and compare the evaluations."
            )
    return True


def _different_images(a: _Run, b: _Run) -> UserError:
    shared = _by_content(a.test.rows).isin(_by_content(b.test.rows)).sum()
    return UserError(
        f"{a.name} and {b.name} have different test sets: {len(a.test.rows):,} and "
        f"{len(b.test.rows):,} images, {shared:,} of them shared. Paired tests need the same "
        "images. Train both with one run's split.csv as --data, or evaluate both on one set. "
        "For internal and external results side by side, give one run and its evaluations."
    )


def _settle_differences(runs: list[_Run]) -> list[str]:
    """Give paired runs one grouping and one positive class, and say where they differed."""
    warnings, first = [], runs[0]
    grouped = next(filter(_is_grouped, runs), first)
    groups = grouped.test.column("group")
    if any((run.test.column("group") != groups).any() for run in runs):
        warnings.append(f"The runs group the images differently; {grouped.name}'s groups count.")
    if any((run.test.column("digest") != first.test.column("digest")).any() for run in runs):
        warnings.append("Some files changed between the runs, though their paths are the same.")
    positive = first.record.positive_class
    for run in runs:
        run.test = replace(run.test, rows=run.test.rows.assign(group=groups))
        if run.record.classes == first.record.classes and run.record.positive_class != positive:
            warnings.append(f"{run.name} has another positive class; here it is {positive}.")
            run.scored_as = first.record
    return warnings


def _warnings_of_evaluations(runs: list[_Run]) -> list[str]:
    """Among them is the one that says that a set is not external after all."""
    evaluations = [run for run in runs if run.record.kind == "evaluation"]
    return [f"{run.name}: {text}" for run in evaluations for text in shareable(run.record).warnings]


def _sample_warnings(runs: list[_Run], paired: bool) -> list[str]:
    warnings = []
    for run in runs:
        sample = "The test set" if paired else f"The test set of {run.name}"
        count, row = int(run.test.units.max()) + 1, row_kind(run.record)
        if count < FEW_GROUPS:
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
