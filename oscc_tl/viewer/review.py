"""A reviewer's marks, kept apart from the results, and the manifest that follows from them."""

import itertools
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel, Field

from oscc_tl.data.revisions import KEPT, RELABELLED, REVIEW_COLUMN, UNUSABLE
from oscc_tl.messages.errors import UserError
from oscc_tl.outputs import locks
from oscc_tl.storage.tables import read_table, write_table
from oscc_tl.viewer.cases import Cases

WRONG = "wrongly labelled"
LONGEST_NOTE = 2000
_PATIENCE_SECONDS = 10


class Mark(BaseModel):
    mark: Literal["", "wrongly labelled", "unusable"] = ""
    # Blank where the reviewer does not know it.
    right_label: str = ""
    note: str = Field(default="", max_length=LONGEST_NOTE)


_FIELDS = list(Mark.model_fields)
_COLUMNS = ["level", "case", *_FIELDS, "saved"]


class Review:
    """The file is read for every request, since another tab or viewer may have written it."""

    def __init__(self, folder: Path, levels: Mapping[str, Cases]) -> None:
        self.path, self._levels = folder / "marks.csv", levels
        self._writing = threading.Lock()

    def _read(self) -> pd.DataFrame:
        if not self.path.exists():
            return pd.DataFrame(columns=_COLUMNS, dtype=str)
        try:
            table = read_table(self.path)
        except ValueError:
            table = pd.DataFrame()
        if not (set(_COLUMNS) <= set(table) and table["mark"].isin(["", WRONG, UNUSABLE]).all()):
            raise UserError(f"{self.path} is not as the viewer wrote it. Restore it, or move it.")
        return table

    @contextmanager
    def _alone(self) -> Iterator[None]:
        try:
            self.path.parent.mkdir(exist_ok=True)
            with (
                self._writing,
                locks.attempt(self.path.with_name(".lock"), _PATIENCE_SECONDS) as held,
            ):
                if not held:
                    raise UserError("Nothing was saved: another viewer is writing. Try again.")
                yield
        except OSError as error:
            raise UserError(
                f"Nothing was saved: {self.path.parent} cannot be written ({error.strerror}). "
                "View a copy of the results in a folder of your own."
            ) from error

    def of(self, level: str) -> pd.DataFrame:
        """The marks on cases of these results, indexed by case."""
        table = self._read().drop_duplicates(["level", "case"], keep="last")
        table = table[table["level"] == level]
        cases = self._levels[level].keys.get_indexer(table["case"])
        return table.set_axis(cases)[cases >= 0]

    def column(self, level: str) -> np.ndarray:
        cells, marks = np.full(len(self._levels[level].keys), "", object), self.of(level)
        cells[marks.index] = marks["mark"].replace("", "note")
        return cells

    def mark_of(self, level: str, case: int) -> Mark:
        marks = self.of(level)
        return Mark(**marks.loc[case, _FIELDS]) if case in marks.index else Mark()

    def save(self, level: str, case: int, mark: Mark, seen: Mark) -> Mark:
        """Returns the mark that now stands. One that the page has not `seen` is not replaced."""
        key = self._levels[level].keys[case]
        with self._alone():
            if (standing := self.mark_of(level, case)) != seen:
                return standing
            table = self._read()
            table = table[(table["level"] != level) | (table["case"] != key)]
            if mark != Mark():
                saved = datetime.now().astimezone().isoformat(" ", "seconds")
                row = {"level": level, "case": key, **mark.model_dump(), "saved": saved}
                table = pd.concat([table, pd.DataFrame([row])]).fillna("")
            write_table(self.path, table)
        return mark

    def revised(self, manifest: pd.DataFrame) -> pd.DataFrame:
        """The manifest of all the files, after the marks. A file's label beats its group's."""
        labels = manifest["label"].to_numpy(object, copy=True)
        unusable = np.zeros(len(manifest), bool)
        for level in sorted(self._levels, key=lambda level: level == "file"):
            marks = self.of(level).reindex(self._levels[level].owners)
            wrong = (marks["mark"] == WRONG).to_numpy()
            labels[wrong] = marks["right_label"].to_numpy()[wrong]
            unusable |= (marks["mark"] == UNUSABLE).to_numpy()
        # What an earlier review changed stays on record.
        outcome = np.where(
            labels != manifest["label"], RELABELLED, manifest.get(REVIEW_COLUMN, KEPT)
        )
        outcome = np.where(unusable | (labels == ""), UNUSABLE, outcome)
        labels = np.where(labels == "", manifest["label"], labels)
        return manifest.assign(label=labels, **{REVIEW_COLUMN: outcome})[labels != ""]

    def write_manifest(self, manifest: pd.DataFrame) -> tuple[Path, dict[str, int]]:
        """Under a new name each time, since a run may have been trained on the last."""
        with self._alone():
            table = self.revised(manifest)
            if table.empty:
                raise UserError("No case has a label. Mark some as wrongly labelled, with theirs.")
            names = (self.path.with_name(f"manifest-{n}.csv") for n in itertools.count(1))
            path = next(name for name in names if not name.exists())
            write_table(path, table)
        return path, table[REVIEW_COLUMN].value_counts().to_dict()
