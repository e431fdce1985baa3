"""A reviewer's marks, kept apart from the results."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd

from oscc_tl.data.revisions import UNUSABLE
from oscc_tl.messages.errors import UserError, some_of
from oscc_tl.messages.words import counted
from oscc_tl.outputs import locks
from oscc_tl.report.cases.base import CaseTable
from oscc_tl.storage.tables import read_table, write_table
from oscc_tl.viewer.cases import Cases

WRONG = "wrongly labelled"
# As the table shows them. Of two that bear on one case, the later counts.
_SHOWN = ["", "note", WRONG, UNUSABLE, "marked in part"]
_PATIENCE_SECONDS = 10
_NEEDED = {"level", "case", "mark", "note"}

# The mark itself, right_COLUMN for each column of truth, and a note. A blank is unknown.
Mark = dict[str, str]


class Marks:
    """As the file held them at one moment. There are none if it has a `problem`."""

    def __init__(self, table: pd.DataFrame, levels: Mapping[str, Cases], problem: str = "") -> None:
        self.problem, self._levels = problem, levels
        table = table.drop_duplicates(["level", "case"], keep="last")
        # For each level, its marks by case.
        self.by_level: dict[str, pd.DataFrame] = {}
        for level, cases in levels.items():
            own = table[table["level"] == level]
            numbers = cases.keys.get_indexer(own["case"]) if len(own) else np.zeros(0, int)
            self.by_level[level] = own.set_axis(numbers)[numbers >= 0]
            table = table.drop(own.index[numbers >= 0])
        self._strays = table["case"].tolist()

    @property
    def warning(self) -> str:
        if not self._strays:
            return self.problem
        return (
            f"marks.csv has {counted(len(self._strays), 'mark')} on no case of these results: "
            f"{some_of(self._strays, 3)}. If a spreadsheet has changed their names, mend those."
        )

    def _ranks(self, level: str) -> np.ndarray:
        ranks, marks = np.zeros(len(self._levels[level].keys), int), self.by_level[level]
        ranks[marks.index] = [_SHOWN.index(mark or "note") for mark in marks["mark"]]
        return ranks

    def column(self, level: str) -> np.ndarray:
        """A file also shows its patient's mark, and a patient those of their files."""
        ranks, owners = self._ranks(level), self._levels[level].owners
        for other in self._levels.keys() - {level}:
            if len(self.by_level[other]):
                theirs = pd.Series(self._ranks(other)[self._levels[other].owners]).groupby(owners)
                ranks = np.maximum(ranks, theirs.min().to_numpy())
                ranks[(ranks == 0) & (theirs.max().to_numpy() > 0)] = len(_SHOWN) - 1
        return np.array(_SHOWN, object)[ranks]


class Review:
    """The file is read for every request, since another tab or viewer may have written it."""

    def __init__(self, folder: Path, levels: Mapping[str, Cases], answer: CaseTable) -> None:
        self.path, self._levels, self._answer = folder / "marks.csv", levels, answer
        self._verdict = ["mark", *(f"right_{name}" for name in answer.truth)]
        self._fields = [*self._verdict, "note"]
        self._columns = ["level", "case", *self._fields, "saved"]
        self._writing = threading.Lock()
        self._empty = pd.DataFrame(columns=self._columns, dtype=str)
        self._no_marks = Marks(self._empty, levels)

    def _checked(self, mark: Mapping[str, str]) -> Mark:
        mark = {name: mark.get(name, "") for name in self._fields}
        if mark["mark"] not in ("", WRONG, UNUSABLE):
            raise UserError(f"'{mark['mark']}' is neither {WRONG} nor {UNUSABLE}.")
        for name in self._answer.truth:
            if typed := mark[f"right_{name}"]:
                self._answer.corrected(name, typed)
        return mark

    def _parsed(self) -> pd.DataFrame:
        try:
            # Where the decimal sign is a comma, a spreadsheet saves with semicolons.
            header = self.path.read_bytes().partition(b"\n")[0].decode(errors="replace")
            table = read_table(self.path, max(",;\t", key=header.count))
        except UnicodeDecodeError as error:
            raise UserError("It is not UTF-8 text. Save it as CSV UTF-8.") from error
        except (OSError, ValueError, TypeError) as error:
            raise UserError("It is no table.") from error
        if lacking := _NEEDED - set(table):
            raise UserError(f"It lacks the columns {some_of(sorted(lacking))}.")
        table = table.reindex(columns=dict.fromkeys([*table, *self._columns]), fill_value="")
        table = table[table["case"] != ""].assign(mark=table["mark"].str.strip().str.lower())
        for mark in table[self._verdict].drop_duplicates().to_dict("records"):
            self._checked(mark)
        return table

    def _table(self) -> pd.DataFrame:
        if not self.path.exists():
            return self._empty
        try:
            return self._parsed()
        except UserError as error:
            raise UserError(
                f"{self.path} cannot be read. {error} Until you mend it or move it, no mark is "
                "shown or saved."
            ) from error

    def read(self) -> Marks:
        try:
            return Marks(table, self._levels) if len(table := self._table()) else self._no_marks
        except UserError as error:
            return Marks(self._empty, self._levels, str(error))

    def mark_of(self, marks: Marks, level: str, case: int) -> Mark:
        own = marks.by_level[level]
        return {name: own.loc[case, name] if case in own.index else "" for name in self._fields}

    @contextmanager
    def alone(self) -> Iterator[None]:
        """For writing in the review's folder."""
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
                "Close a spreadsheet that has its files open, or view a copy of the results in a "
                "folder of your own."
            ) from error

    def _merged(self, standing: Mark, seen: Mark, wanted: Mark) -> Mark:
        """Of two tabs' changes: both notes are kept, and the first verdict."""
        changed = any(standing[name] != seen[name] for name in self._verdict)
        note = standing["note"]
        if wanted["note"] not in (seen["note"], note):
            theirs = note.removesuffix(seen["note"]).removesuffix("\n")
            note = "\n".join(filter(None, [theirs, wanted["note"]]))
        return (standing if changed else wanted) | {"note": note}

    def save(self, level: str, case: int, wanted: Mark, seen: Mark) -> Mark:
        """Returns the mark that now stands. What the page has not `seen` is never replaced."""
        key, wanted, seen = self._levels[level].keys[case], *map(self._checked, (wanted, seen))
        with self.alone():
            table = self._table()
            standing = self.mark_of(Marks(table, self._levels), level, case)
            if (mark := self._merged(standing, seen, wanted)) != standing:
                own = (table["level"] == level) & (table["case"] == key)
                saved = datetime.now().astimezone().isoformat(" ", "seconds")
                # Columns that the user has added in a spreadsheet keep their cells.
                row = dict(table[own].iloc[-1]) if own.any() else {"level": level, "case": key}
                rows = pd.DataFrame([row | mark | {"saved": saved}] if any(mark.values()) else [])
                write_table(self.path, pd.concat([table[~own], rows]).fillna(""))
        return mark
