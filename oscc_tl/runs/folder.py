"""Who may write a run folder, and whether what it holds may be kept, resumed or replaced."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pandas as pd

from oscc_tl.messages.errors import UserError, some_of
from oscc_tl.outputs import Output, reserved
from oscc_tl.outputs.place import Place
from oscc_tl.outputs.swap import stage_of
from oscc_tl.runs.names import EVERY_NAME, FINAL, RECORD, fold_folder
from oscc_tl.runs.predictions import read_split
from oscc_tl.runs.record import RunRecord, read_record
from oscc_tl.settings import Settings, flag_of

# `train`, `evaluate` and `report` write the same kind of folder, so they keep one record.
RUN = "run"
# Where files lie may change between sittings; their contents are compared instead.
_MAY_CHANGE = {"data", "root", "weights", "labels", "feed", "report", "dpi"}
_MAY_CHANGE |= {"split_from", "masks", "annotations", "feature_cache", "feature_cache_gb"}


def model_folders(run: Path, record: RunRecord) -> list[Path]:
    """The run folders whose models speak for this run."""
    if record.kind == "evaluation":
        raise UserError(f"{run} is an evaluation and has no model. Give the run that it scored.")
    if record.adaptation:
        count = record.adaptation.models
        return [fold_folder(run, number) for number in range(count)] if count > 1 else [run]
    if record.kind == "single":
        return [run]
    if record.settings.final_fit:
        return [run / FINAL]
    return [fold_folder(run, fold) for fold in range(record.settings.folds or 0)]


def stored_record(folder: Path) -> RunRecord | None:
    """The record of work begun in the folder. Other people's files there are refused."""
    if (folder / RECORD).exists():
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


def latest(folder: Path) -> Path:
    """The run itself, or the one that is unfinished and will replace it."""
    stage = stage_of(Place(folder, RUN))
    return stage if (stage / RECORD).exists() else folder


@contextmanager
def writing_run(
    folder: Path, resume: bool, overwrite: bool, inputs: Sequence[str | Path | None] = ()
) -> Iterator[Output]:
    """Hold a run folder alone. A run that replaces another grows hidden inside it."""
    with ExitStack() as stack:
        output = stack.enter_context(reserved(folder, RUN))
        stored = stored_record(folder)
        if resume and stored and stored.kind in ("evaluation", "adaptation"):
            raise UserError(f"{folder} is an {stored.kind}, which has no training to resume.")
        if not (resume or overwrite):
            refuse_taken(folder)
        if not (resume and stored and stored.status == "finished"):
            output.check_names(EVERY_NAME)
        if latest(folder) != folder if resume else stored:
            output.protect(inputs)
            output.check_unchanged()
            stage = stack.enter_context(output.staged(resumable=True, resume=resume))
            output = stack.enter_context(reserved(stage, RUN))
        stack.enter_context(output.in_place())
        yield output


@contextmanager
def sharing_run(folder: Path, fold: int, may_exist: bool) -> Iterator[Output]:
    """Hold a cross-validation's folder together with the jobs that train its other folds."""
    with reserved(folder, RUN, shared=True) as output:
        with output.turn():
            stored_record(folder)
            if not may_exist:
                refuse_taken(fold_folder(folder, fold))
        with output.in_place():
            yield output


@contextmanager
def writing_plan(folder: Path) -> Iterator[Output]:
    """A dry run never replaces work: it has nothing to put in its place."""
    with reserved(folder, RUN) as output:
        if stored_record(folder):
            raise UserError(f"{folder} already holds a run. Give the dry run another --out.")
        with output.staged():
            yield output
        # Its two files are known by the status in run.json.
        output.place.record.unlink()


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
        _refuse(folder, _data_change(read_split(folder), table))


def _data_change(old: pd.DataFrame, new: pd.DataFrame) -> str:
    for columns, change in (
        (["digest"], "added, removed or changed"),
        (["digest", *old.filter(["outlines_digest", "outline_classes"])], "outlined differently"),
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
