"""Paired statistics of runs that were tested on the same images."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.stats.multitest import multipletests

from oscc_tl.errors import UserError, some_of
from oscc_tl.runs.metrics import positive_number, strict
from oscc_tl.runs.predictions import Predictions, read_predictions
from oscc_tl.runs.record import RunRecord, read_finished_record
from oscc_tl.runs.verdict import counted
from oscc_tl.stats.bootstrap import FEW_GROUPS, bootstrap
from oscc_tl.stats.mcnemar import cochran_q, mcnemar_two_models
from oscc_tl.stats.scores import Scorer, unit_numbers
from oscc_tl.stats.sign_flip import sign_flip_p

COMPARED_SCORES = ("accuracy", "balanced_accuracy", "auroc", "ece")


@dataclass
class Comparison:
    images: int
    # None where the images have no groups.
    groups: int | None
    # The rows of runs.csv and pairs.csv.
    runs: list[dict[str, Any]]
    pairs: list[dict[str, Any]]
    cochran_q: dict[str, Any] | None
    warnings: list[str]


@dataclass
class _Run:
    name: str
    record: RunRecord
    test: Predictions


def compare_runs(folders: Sequence[Path]) -> Comparison:
    if len(folders) < 2:
        raise UserError("compare needs at least two runs. Give another run folder.")
    runs = [_read(folder, name) for folder, name in zip(folders, _names(folders), strict=True)]
    _align(runs)
    grouped = [run for run in runs if (run.test.rows["group"] != "").any()]
    units = unit_numbers((grouped or runs)[0].test.column("group"))
    results = {
        run.name: bootstrap(
            Scorer(run.test.labels, run.test.probabilities, units, positive_number(run.record))
        )
        for run in runs
    }
    rows = []
    for name, result in results.items():
        row: dict[str, Any] = {"run": name}
        for score in COMPARED_SCORES:
            row |= _with_interval(score, result.observed[score], *result.interval(score))
        rows.append(row)
    pairs = []
    for a, b in itertools.combinations(runs, 2):
        pair = {"run_a": a.name, "run_b": b.name} | mcnemar_two_models(a.test.right, b.test.right)
        pair["sign_flip_p"] = sign_flip_p(a.test.right, b.test.right, units)
        for score in COMPARED_SCORES:
            difference = results[a.name].difference(results[b.name], score)
            pair |= _with_interval(f"{score}_difference", *difference)
        pairs.append(pair)
    for test in ("mcnemar_exact", "sign_flip"):
        adjusted = multipletests([pair[f"{test}_p"] for pair in pairs], method="holm")[1]
        for pair, p in zip(pairs, adjusted, strict=True):
            pair[f"{test}_holm_p"] = p
    right = np.column_stack([run.test.right for run in runs])
    return Comparison(
        images=len(units),
        groups=int(units.max()) + 1 if grouped else None,
        runs=strict(rows),
        pairs=strict(pairs),
        cochran_q=cochran_q(right) if len(runs) > 2 else None,
        warnings=_warnings(runs, grouped, units),
    )


def _with_interval(name: str, *values: Any) -> dict[str, Any]:
    return dict(zip((name, f"{name}_low", f"{name}_high"), values, strict=True))


def _names(folders: Sequence[Path]) -> list[str]:
    """Folder names if they differ, else the paths as given, else those with their position."""
    for names in ([f.resolve().name for f in folders], [str(f) for f in folders]):
        if len(set(names)) == len(names):
            return names
    return [f"{folder.resolve().name} ({number})" for number, folder in enumerate(folders, 1)]


def _read(folder: Path, name: str) -> _Run:
    record = read_finished_record(folder)
    predictions = read_predictions(folder, record.classes)
    if "test" not in set(predictions.rows["split"]):
        raise UserError(
            f"{folder} has no test split. Give its cross-validation's folder, or evaluate it first."
        )
    return _Run(name, record, predictions.of_split("test"))


def _by_path(rows: pd.DataFrame) -> pd.Series:
    return rows["path"]


def _by_content(rows: pd.DataFrame) -> pd.Series:
    """A key that survives a move of the data folder."""
    return rows["digest"] + "/" + rows["path"].str.replace(r".*[/\\]", "", regex=True)


def _align(runs: list[_Run]) -> None:
    """Put every run's test images in one order, or refuse."""
    first = runs[0]
    for key in (_by_path, _by_content):
        keys = [sorted(key(run.test.rows)) for run in runs]
        if all(other == keys[0] for other in keys):
            break
    else:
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


def _different_images(a: _Run, b: _Run) -> UserError:
    shared = _by_content(a.test.rows).isin(_by_content(b.test.rows)).sum()
    return UserError(
        f"{a.name} and {b.name} have different test sets: {len(a.test.rows):,} and "
        f"{len(b.test.rows):,} images, {shared:,} of them shared. Paired tests need the same "
        "images. Train both with one run's split.csv as --data, or evaluate both on one set."
    )


def _warnings(runs: list[_Run], grouped: list[_Run], units: np.ndarray) -> list[str]:
    warnings = []
    if any(run.record.data.synthetic for run in runs):
        warnings.append("The images are synthetic, so these scores say nothing about real tissue.")
    count = int(units.max()) + 1
    if count < FEW_GROUPS:
        warnings.append(
            f"The test set has only {counted(count, 'group' if grouped else 'image')}. Below "
            f"{FEW_GROUPS}, intervals are wide and the tests can find only large differences."
        )
    if not grouped:
        warnings.append(
            "The images have no groups, so every test and interval treats them as independent. "
            "Tiles of one patient are not."
        )
    elif any((run.test.column("group") != grouped[0].test.column("group")).any() for run in runs):
        warnings.append(f"The runs group the images differently; {grouped[0].name}'s groups count.")
    if any((run.test.column("digest") != runs[0].test.column("digest")).any() for run in runs):
        warnings.append("Some files changed between the runs, though their paths are the same.")
    return warnings
