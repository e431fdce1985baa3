"""Who may write a run folder, and whether what it holds may be kept, resumed or replaced."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock
import pandas as pd

from oscc_tl.errors import UserError, some_of
from oscc_tl.files import PARTIAL_PREFIX, remove
from oscc_tl.runs.record import RunRecord, read_record
from oscc_tl.settings import Settings, flag_of
from oscc_tl.tables import read_table

LOCK = ".lock"
MODEL = "model.keras"
FINAL = "final"
# run.json is last, so that a folder cleared half way is still known as a run.
_OWN_FILES = (
    *("split.csv", "left_out.csv", "history.csv", "predictions.csv", "metrics.json", MODEL),
    *(
        "checkpoint.npz",
        "details.npz",
        "familiar.npz",
        "seen.npz",
        "mistakes.npz",
        "transforms.npz",
    ),
    *("targets.npy", "report.html", "figures", "run.json"),
)
# Where files lie may change between sittings; their contents are compared instead.
_MAY_CHANGE = {"data", "root", "weights", "labels", "feed", "feature_cache", "report", "dpi"}


def fold_folder(run: Path, fold: int) -> Path:
    return run / f"fold-{fold}"


def model_folders(run: Path, record: RunRecord) -> list[Path]:
    """The run folders whose models speak for this run."""
    if record.kind == "evaluation":
        raise UserError(f"{run} is an evaluation and has no model. Give the run that it scored.")
    if record.kind == "single":
        return [run]
    if record.settings.final_fit:
        return [run / FINAL]
    return [fold_folder(run, fold) for fold in range(record.settings.folds or 0)]


@contextmanager
def locked(folder: Path, wait: bool = False) -> Iterator[None]:
    """Be the folder's one writer. The system frees the lock of a killed process."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / LOCK)
    try:
        lock.acquire(blocking=wait)
    except filelock.Timeout:
        raise UserError(
            f"Another process is writing {folder}. Wait for it, or choose another --out."
        ) from None
    try:
        for leftover in folder.glob(f"{PARTIAL_PREFIX}*"):
            remove(leftover)
        yield
    finally:
        lock.release()


def stored_record(folder: Path) -> RunRecord | None:
    """The record of work begun in the folder. Other people's files there are refused."""
    if (folder / "run.json").exists():
        record = read_record(folder)
        return None if record.status == "planned" else record
    if folder.is_file() or any(not entry.name.startswith(".") for entry in folder.glob("*")):
        raise UserError(f"{folder} already exists and is not a run. Choose another --out.")
    return None


def refuse_taken(folder: Path) -> None:
    if record := stored_record(folder):
        resume = "" if record.status == "finished" else ", pass --resume to continue it"
        raise UserError(
            f"{folder} already holds a run. Choose another --out{resume}, or pass --overwrite."
        )


def clear(folder: Path) -> None:
    """Remove a run's own files, and leave whatever else its user keeps there."""
    inner = [path for path in (*folder.glob("fold-*"), folder / FINAL) if path.is_dir()]
    for path in inner:
        with locked(path):
            pass
    for path in inner:
        clear(path)
        remove(path / LOCK)
        if not any(path.iterdir()):
            path.rmdir()
    for name in _OWN_FILES:
        remove(folder / name)


def refuse_changed_settings(folder: Path, stored: Settings, wanted: Settings) -> None:
    old, new = stored.model_dump(), wanted.model_dump()
    changes = [
        f"{flag_of(name)} was {old[name]} and is now {new[name]}"
        for name in old
        if name not in _MAY_CHANGE and old[name] != new[name]
    ]
    if changes:
        _refuse(folder, "; ".join(changes))


def refuse_changes(folder: Path, stored: RunRecord, wanted: RunRecord, table: pd.DataFrame) -> None:
    """Work in one folder must go on with the same settings, weights and data."""
    refuse_changed_settings(folder, stored.settings, wanted.settings)
    old, new = stored.model.weights, wanted.model.weights
    if old.sha256 != new.sha256:
        _refuse(folder, f"the weights in {new.source} are not those of {old.source}")
    if stored.data.fingerprint != wanted.data.fingerprint:
        _refuse(folder, _data_change(read_table(folder / "split.csv"), table))


def _data_change(old: pd.DataFrame, new: pd.DataFrame) -> str:
    for columns, change in (
        (["digest"], "added, removed or changed"),
        (["digest", "label"], "labelled differently"),
        (["digest", "group"], "grouped differently"),
    ):
        both = old.merge(new, how="outer", on=columns, indicator=True)
        odd = both[both["_merge"] != "both"]
        if names := sorted({Path(path).name for path in odd["path_y"].fillna(odd["path_x"])}):
            return f"images were {change} ({some_of(names)})"
    return "the images are split differently"


def _refuse(folder: Path, difference: str) -> None:
    raise UserError(
        f"{folder} was begun differently: {difference}. Undo that, or start anew in another --out."
    )
