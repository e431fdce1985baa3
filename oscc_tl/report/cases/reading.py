"""Reads `Results` from a run's folder or `predict`'s table, and finds the run that gave them."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from oscc_tl.messages.errors import UserError
from oscc_tl.report.cases.base import case_table_of
from oscc_tl.report.cases.results import SCORES, Results
from oscc_tl.report.cases.stored import details_folder, stored_details, stored_table
from oscc_tl.runs.exported import read_model_record
from oscc_tl.runs.names import GROUPS, PREDICTIONS, RECORD, SCORED_BY, SPLIT
from oscc_tl.runs.record import RunRecord, read_record
from oscc_tl.runs.tiling import ScaleFlags
from oscc_tl.storage.owners import owners_of
from oscc_tl.tasks.calibration import Calibration


def _scored_by(source: Path) -> tuple[Path | None, str | None, ScaleFlags]:
    """The run that scored new data, unless it is gone; its stamp; and the flags that it had."""
    path, flags = details_folder(source) / SCORED_BY, dict[str, Any]()
    try:
        flags = json.loads(path.read_bytes()) if path.exists() else flags
    except ValueError as error:
        raise UserError(f"{path} is damaged. Restore it from a copy, or delete it.") from error
    named, stamp = flags.pop("run", None), flags.pop("stamp", None)
    found = named and (Path(named, RECORD).exists() or Path(named).is_file())
    return Path(named) if found else None, stamp, ScaleFlags(**flags)


def _gave(run: RunRecord, stamp: str | None, own: RunRecord | None, files: pd.DataFrame) -> bool:
    """Whether that run gave these answers, as far as they tell. `own` is their folder's record."""
    if stamp:
        return run.stamp == stamp
    same_training = own is None or own.training.seconds == run.training.seconds
    return same_training and case_table_of(None, list(files)).could_be_from(run)


def read_results(source: Path, run: Path | None = None) -> Results:
    if not source.exists():
        raise UserError(f"There is no {source}. Give the --out of train, evaluate or predict.")
    if source.name in (PREDICTIONS, GROUPS) and source.with_name(RECORD).exists():
        source = source.parent
    named, stamp, scale = _scored_by(source)
    own = _finished_record(source) if source.is_dir() else None
    files, given, fits, fitted_by = _files_of_folder(source) if own else _files_of_scores(source)
    if own and own.kind != "evaluation":
        named, stamp = source, own.stamp
    found, notices = run or named, []
    record = read_model_record(found) if found else None
    if record and not _gave(record, stamp, own, files):
        other = f"{found} is not the run that gave the answers in {source}"
        if run:
            raise UserError(f"{other}. Give that one as --run, or leave --run out.")
        notices.append(f"{other}: it has been replaced since. Maps need the first one, as --run.")
        found = record = None
    found = source if named == source else found
    return Results(source, found, own or record, scale, files, given, fits, fitted_by, notices)


def _finished_record(folder: Path) -> RunRecord:
    record = read_record(folder)
    if record.status != "finished":
        done = [path.parent for path in sorted(folder.glob(f"fold-*/{PREDICTIONS}"))]
        raise UserError(
            f"{folder} has not finished, so it has no predictions to show. Repeat its command "
            f"with --resume{f', or view one fold: {done[0]}' if done else ''}."
        )
    if not (folder / PREDICTIONS).exists():
        raise UserError(f"{folder} has no {PREDICTIONS}. For a final model, view the run above it.")
    return record


class _Files(NamedTuple):
    """As in `Results`."""

    files: pd.DataFrame
    given: list[str]
    fits: list[Calibration]
    fitted_by: np.ndarray


def _fits(
    details: dict[str, np.ndarray], scored: pd.Series | np.ndarray, paths: pd.Series
) -> tuple[list[Calibration], np.ndarray]:
    """The rows of `details` are those of the `scored` paths. Earlier scores have none."""
    if len(numbers := details.get("calibrated_by", np.zeros(0, int))) != len(scored):
        return [], np.full(len(paths), -1)
    fits = [Calibration.model_validate_json(text) for text in details.get("calibrations", ())]
    return fits, np.r_[numbers, -1][pd.Index(scored).get_indexer(paths)]


def _files_of_folder(folder: Path) -> _Files:
    rows = stored_table(folder / SPLIT, "path")
    held_out = stored_table(folder / PREDICTIONS, "path")
    answers = held_out[["path", *(name for name in held_out if name not in rows)]]
    files = rows.merge(answers, "left", "path").fillna("")
    # Before runs stored their calibrations, each call was the likeliest class.
    plain = {"calibrations": np.array(["{}"]), "calibrated_by": np.zeros(len(held_out), int)}
    details = stored_details(folder)
    details = details and plain | details
    return _Files(files, list(rows), *_fits(details, held_out["path"], files["path"]))


def _files_of_scores(path: Path) -> _Files:
    files = stored_table(path, "path", "predicted").drop_duplicates("path", ignore_index=True)
    files["group"] = files.get("group", "")
    given = ["path", "label", *files.columns[~files.columns.str.fullmatch(SCORES)]]
    if "label" not in files:
        verdicts = details_folder(path) / GROUPS
        groups = stored_table(verdicts, "group").set_index("group") if verdicts.exists() else {}
        files["label"] = owners_of(files).map(groups.get("label", {})).astype(object).fillna("")
    details = stored_details(path)
    scored = details.get("path", np.zeros(0, str))
    if len(scored):
        files["digest"] = files["path"].map(pd.Series(details["digest"], scored)).fillna("")
    return _Files(files, list(dict.fromkeys(given)), *_fits(details, scored, files["path"]))
