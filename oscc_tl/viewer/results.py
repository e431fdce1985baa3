"""All that the viewer reads from a run folder, or from what `predict` wrote."""

import glob
import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from oscc_tl.data.bags import is_bag
from oscc_tl.data.listing import LeftOut, read_left_out
from oscc_tl.data.patients import groups_are_patients
from oscc_tl.data.splitting.earlier_runs import pictures_of
from oscc_tl.images.reading import is_slide
from oscc_tl.images.samples import Reading
from oscc_tl.images.source import Source
from oscc_tl.messages.errors import UserError
from oscc_tl.messages.words import plural
from oscc_tl.report.cases.base import CaseTable, case_table_of
from oscc_tl.runs.arrays import read_arrays
from oscc_tl.runs.exported import read_model_record
from oscc_tl.runs.names import (
    DETAILS,
    GROUPS,
    KEY,
    OUTLINES,
    PREDICTIONS,
    RECORD,
    SCORED_BY,
    SPLIT,
    VECTORS,
)
from oscc_tl.runs.outline_files import GEOJSON
from oscc_tl.runs.record import RunRecord, read_record
from oscc_tl.runs.tiling import ScaleFlags
from oscc_tl.storage.owners import owners_of
from oscc_tl.storage.tables import read_table
from oscc_tl.tasks.calibration import Calibration

# The columns that a model adds to those that came with the data.
SCORES = (
    "predicted|confidence|conformal_set|call_at_threshold|threshold|novelty|unfamiliar|own_case"
    "|geojson|dice|outlined_share"
    "|tiles(_skipped)?|risk|expected_grade|interval_(low|high)|(p|share|area_mm2|survival_at)_.*"
)
# So many files tell what kind they all are.
_SAMPLED = 200


@dataclass
class Results:
    source: Path
    # The run whose model gave the answers, where it is known.
    run: Path | None
    # That of the folder or, for `predict`, of its run.
    record: RunRecord | None
    scale: ScaleFlags
    # A row for each file, every cell as text. Those that were only trained on have no call.
    files: pd.DataFrame
    # The columns of `files` that came with the data.
    given: list[str]
    # The calibrations that made the calls, and each file's number among them, or −1.
    fits: list[Calibration]
    fitted_by: np.ndarray
    notices: list[str]

    @cached_property
    def answer(self) -> CaseTable:
        return case_table_of(self.record, list(self.files))

    @property
    def are_the_runs_own(self) -> bool:
        return self.run == self.source

    @property
    def of_bags(self) -> bool:
        return is_bag(self.files["path"].iloc[0])

    @property
    def review(self) -> Path:
        return self.source / "review" if self.source.is_dir() else _beside(self.source, "review")

    @property
    def warnings(self) -> list[str]:
        return self.record.warnings if self.record and self.source.is_dir() else []

    def groups(self) -> pd.DataFrame | None:
        """A verdict for each group, where there are any."""
        path = _details_of(self.source) / GROUPS
        return _table(path, "group") if path.exists() else None

    def numbers_in_report(self, column: str) -> dict[str, str]:
        """What a report calls each group or path. Without a report there are no numbers."""
        if not (self.source / KEY).is_file():
            return {}
        key = _table(self.source / KEY, "shown_as", "column", "value").query("column == @column")
        return dict(zip(key["value"], key["shown_as"], strict=True))

    def nouns(self, level: str) -> tuple[str, str]:
        """What one case of that level is called, and several."""
        noun = self._group_noun if level == "group" else self._file_noun
        return noun, plural(noun)

    @cached_property
    def _group_noun(self) -> str:
        noun = self.record.settings.group_name if self.record else "patient"
        return "patient" if noun == "group" and groups_are_patients(self.files) else noun

    @cached_property
    def _file_noun(self) -> str:
        """A bag is called what it was made of. Other tools make theirs of slides."""
        cut = self.record.data.cut if self.record else None
        if cut and self.are_the_runs_own:
            return cut.noun
        files = self.files.iloc[:: len(self.files) // _SAMPLED + 1]
        pictures = pictures_of(files) if self.of_bags else files["path"]
        if (slides := pictures.map(lambda path: is_bag(path) or is_slide(path))).any():
            return "slide" if slides.all() else "image"
        were_cut = "tiles" in files and (~files["tiles"].isin(["", "1"])).mean() > 0.5
        return "photograph" if self.of_bags or cut or were_cut else "image"

    @property
    def usual_scale(self) -> float | None:
        """That of a run's own pictures which have none of their own, where it is no guess."""
        if not (self.record and self.are_the_runs_own) or self.of_bags:
            return None
        return (
            self.record.settings if self.record.data.cut else self.record.data
        ).microns_per_pixel

    def source_of(self, file: int, path: str) -> Source:
        """A file that is now at `path`, to be read as the run read it."""
        reading = Reading.parse(self.record.data.reading) if self.record else Reading()
        return Source(path, Path(path).name, self._given_scale(file, path), reading=reading)

    def _given_scale(self, file: int, path: str) -> float | None:
        """A file's microns per pixel, as the user gave it. A bag's is that of its tiles."""
        cell = self.files.iloc[file].get("microns_per_pixel", "").replace(",", ".")
        listed = float(cell) if cell and not self.of_bags else None
        if not (self.record and self.are_the_runs_own) or self.of_bags:
            return self.scale.microns_per_pixel or listed
        settings = self.record.settings
        of_tiles = None if self.record.data.cut or is_slide(path) else settings.microns_per_pixel
        return settings.source_microns_per_pixel or of_tiles or listed

    def polygons_of(self, file: int) -> Path | None:
        """The file of what a model drew, unless it was trained on the picture."""
        name = Path(self.files[GEOJSON].iloc[file]).name
        folder = self.source / OUTLINES if self.source.is_dir() else _beside(self.source, "files")
        return folder / name if name else None

    def vectors(self) -> pd.DataFrame | None:
        """The mean vectors that were stored, indexed by file. Some files may have none."""
        if (path := _details_of(self.source) / "embeddings.npz").exists():
            stored = read_arrays(path)
            rows = pd.Index(self.files["path"]).get_indexer(stored["path"])
            return pd.DataFrame(stored["features"], rows)[rows >= 0]
        return stored_vectors(self.source)

    def stored_tiles(self, file: int) -> pd.DataFrame | None:
        """The table of a large image's tiles, if `predict` wrote one."""
        path = self.files["path"].iloc[file]
        name, folder = Path(path).name, _details_of(self.source)
        # Earlier releases wrote only weights, and the run itself has more to show.
        kinds = ["tiles"] if self.run else ["tiles", "attention"]
        for found in (f for kind in kinds for f in folder.glob(f"{glob.escape(name)}*.{kind}.csv")):
            # A bag that does not say where its tiles lay has a table without places.
            if "width" not in (table := _table(found)):
                continue
            if table["path"][0] == path if "path" in table else found.name == f"{name}.tiles.csv":
                return table
        return None

    def left_out(self) -> list[LeftOut]:
        """The files and patients that the command found, and these results lack."""
        if (failed := _details_of(self.source) / "failed.csv").exists():
            return [LeftOut(path, "", "could not be scored") for path in _table(failed)["path"]]
        return read_left_out(self.source)


def stored_vectors(folder: Path) -> pd.DataFrame | None:
    """Indexed by their rows in the folder's split.csv."""
    if not (folder / VECTORS).is_file():
        return None
    stored = read_arrays(folder / VECTORS)
    return pd.DataFrame(stored["features"].astype(np.float32), stored["rows"])


def _beside(scores: Path, word: str) -> Path:
    return scores.with_name(f"{scores.stem}_{word}")


def _details_of(source: Path) -> Path:
    return source if source.is_dir() else _beside(source, "files")


def _table(path: Path, *needed: str) -> pd.DataFrame:
    try:
        table = read_table(path)
    except (ValueError, TypeError):
        table = pd.DataFrame()
    if table.empty or not set(needed) <= set(table):
        raise UserError(
            f"{path} is not a table of results as oscc_tl wrote it. Give the --out of train, "
            "evaluate or predict, or restore the file from a copy."
        )
    return table


def _scored_by(source: Path) -> tuple[Path | None, str | None, ScaleFlags]:
    """The run that scored new data, unless it is gone; its stamp; and the flags that it had."""
    path, flags = _details_of(source) / SCORED_BY, dict[str, Any]()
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


def _details(source: Path) -> dict[str, np.ndarray]:
    path = _details_of(source) / DETAILS
    return read_arrays(path) if path.exists() else {}


def _fits(
    details: dict[str, np.ndarray], scored: pd.Series | np.ndarray, paths: pd.Series
) -> tuple[list[Calibration], np.ndarray]:
    """The rows of `details` are those of the `scored` paths. Earlier scores have none."""
    if len(numbers := details.get("calibrated_by", np.zeros(0, int))) != len(scored):
        return [], np.full(len(paths), -1)
    fits = [Calibration.model_validate_json(text) for text in details.get("calibrations", ())]
    return fits, np.r_[numbers, -1][pd.Index(scored).get_indexer(paths)]


def _files_of_folder(folder: Path) -> _Files:
    rows, held_out = _table(folder / SPLIT, "path"), _table(folder / PREDICTIONS, "path")
    answers = held_out[["path", *(name for name in held_out if name not in rows)]]
    files = rows.merge(answers, "left", "path").fillna("")
    # Before runs stored their calibrations, each call was the likeliest class.
    plain = {"calibrations": np.array(["{}"]), "calibrated_by": np.zeros(len(held_out), int)}
    details = _details(folder)
    details = details and plain | details
    return _Files(files, list(rows), *_fits(details, held_out["path"], files["path"]))


def _files_of_scores(path: Path) -> _Files:
    files = _table(path, "path", "predicted").drop_duplicates("path", ignore_index=True)
    files["group"] = files.get("group", "")
    given = ["path", "label", *files.columns[~files.columns.str.fullmatch(SCORES)]]
    if "label" not in files:
        verdicts = _details_of(path) / GROUPS
        groups = _table(verdicts, "group").set_index("group") if verdicts.exists() else {}
        files["label"] = owners_of(files).map(groups.get("label", {})).astype(object).fillna("")
    details = _details(path)
    scored = details.get("path", np.zeros(0, str))
    if len(scored):
        files["digest"] = files["path"].map(pd.Series(details["digest"], scored)).fillna("")
    return _Files(files, list(dict.fromkeys(given)), *_fits(details, scored, files["path"]))
