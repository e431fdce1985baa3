"""All that the viewer reads from a run folder, or from what `predict` wrote."""

import glob
import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from oscc_tl.data.bags import is_bag
from oscc_tl.images.reading import is_slide
from oscc_tl.images.samples import Reading
from oscc_tl.images.source import Source
from oscc_tl.messages.errors import UserError
from oscc_tl.messages.words import plural
from oscc_tl.report.cases.base import CaseTable, case_table_of
from oscc_tl.runs.arrays import read_arrays
from oscc_tl.runs.exported import read_model_record
from oscc_tl.runs.names import GROUPS, KEY, PREDICTIONS, RECORD, SCORED_BY, SPLIT, VECTORS
from oscc_tl.runs.record import RunRecord, read_record
from oscc_tl.runs.tiling import ScaleFlags
from oscc_tl.storage.owners import owners_of
from oscc_tl.storage.tables import read_table

# The columns that a model adds to those that came with the data.
SCORES = (
    "predicted|confidence|conformal_set|call_at_threshold|threshold|novelty|unfamiliar|own_case"
    "|tiles|risk|expected_grade|interval_(low|high)|(p|share|area_mm2|survival_at)_.*"
)
IN_REPORT = "in_report"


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
        cut = self.record.data.cut if self.record and self.are_the_runs_own else None
        noun: str = cut.noun if cut else "bag" if self.of_bags else "image"
        if level == "group":
            noun = self.record.settings.group_name if self.record else "group"
        return noun, plural(noun)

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
        for found in folder.glob(f"{glob.escape(name)}*.tiles.csv"):
            table = _table(found, "x", "y", "width", "height")
            if table["path"][0] == path if "path" in table else found.name == f"{name}.tiles.csv":
                return table
        return None

    def manifest(self) -> tuple[pd.DataFrame, list[str]]:
        """The files on the same sides of the split, and the flags with which `train` reads them."""
        unwanted = ["digest"] + (["split"] if len(set(self.files.get("split", ()))) < 2 else [])
        table = self.files[[name for name in self.given if name not in unwanted]]
        table, flags = self.answer.for_training(table)
        if self.record and self.are_the_runs_own:
            for name in ("microns_per_pixel", "source_microns_per_pixel"):
                value = getattr(self.record.settings, name)
                flags += [f"--{name.replace('_', '-')}", str(value)] if value else []
        return table, flags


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


def _scored_by(source: Path, run: Path | None) -> tuple[Path | None, ScaleFlags]:
    """The run that scored new data, unless it is gone, and the flags that it was given."""
    path, flags = _details_of(source) / SCORED_BY, dict[str, Any]()
    try:
        flags = json.loads(path.read_bytes()) if path.exists() else flags
    except ValueError as error:
        raise UserError(f"{path} is damaged. Restore it from a copy, or delete it.") from error
    named = flags.pop("run", None)
    found = (
        Path(named) if named and (Path(named, RECORD).exists() or Path(named).is_file()) else None
    )
    return run or found, ScaleFlags(**flags)


def read_results(source: Path, run: Path | None = None) -> Results:
    if not source.exists():
        raise UserError(f"There is no {source}. Give the --out of train, evaluate or predict.")
    if source.name in (PREDICTIONS, GROUPS) and source.with_name(RECORD).exists():
        source = source.parent
    run, scale = _scored_by(source, run)
    record = read_model_record(run) if run else None
    return (
        _of_folder(source, run, scale)
        if source.is_dir()
        else _of_scores(source, run, record, scale)
    )


def _of_folder(folder: Path, run: Path | None, scale: ScaleFlags) -> Results:
    record = read_record(folder)
    if record.status != "finished":
        done = [path.parent for path in sorted(folder.glob(f"fold-*/{PREDICTIONS}"))]
        raise UserError(
            f"{folder} has not finished, so it has no predictions to show. Repeat its command "
            f"with --resume{f', or view one fold: {done[0]}' if done else ''}."
        )
    if not (folder / PREDICTIONS).exists():
        raise UserError(f"{folder} has no {PREDICTIONS}. For a final model, view the run above it.")
    rows, held_out = _table(folder / SPLIT, "path"), _table(folder / PREDICTIONS, "path")
    answers = held_out[["path", *(name for name in held_out if name not in rows)]]
    files = rows.merge(answers, "left", "path").fillna("")
    run = run if record.kind == "evaluation" else folder
    return Results(folder, run, record, scale, files, list(rows))


def _of_scores(
    path: Path, run: Path | None, record: RunRecord | None, scale: ScaleFlags
) -> Results:
    files = _table(path, "path", "predicted").drop_duplicates("path", ignore_index=True)
    files["group"] = files.get("group", "")
    given = ["label", *files.columns[~files.columns.str.fullmatch(SCORES)]]
    results = Results(path, run, record, scale, files, list(dict.fromkeys(["path", *given])))
    if "label" not in files:
        groups = results.groups()
        labels = {} if groups is None else groups.set_index("group").get("label", {})
        files["label"] = owners_of(files).map(labels).astype(object).fillna("")
    return results
