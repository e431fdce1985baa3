"""The one rule that joins files to a sheet: try each column in each place, and take the best.

A *reading* is one column in one place. Where another fits too and disagrees, the user decides.
"""

import functools
import re
import string
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePath

import numpy as np
import pandas as pd

from oscc_tl.data.labels import column_identity
from oscc_tl.data.listing import NAME, Listing
from oscc_tl.data.sheet.places import (
    MOST_PARTS,
    Place,
    places_in,
    places_inside_names,
    stem_of,
    tail_of,
)
from oscc_tl.data.tables.headings import (
    names_anything,
    names_cases,
    names_parts,
    names_rows,
    unnumbered,
)
from oscc_tl.data.tables.rows import text_of
from oscc_tl.data.tables.spreadsheet import KNOWN_COLUMNS, as_text
from oscc_tl.messages.errors import Question, UserError, some_of
from oscc_tl.messages.notices import notice
from oscc_tl.storage.names import identity, unpadded

_NOT_IN_OUTLINES = str.maketrans("", "", string.punctuation + string.whitespace + "0")


@dataclass(eq=False)
class Reading:
    column: str
    place: Place
    # For a column of files, how many parts of their paths count; otherwise 0.
    parts: int
    # Each row's key, and each file's, as positions in the place's keys; -1 where none matches.
    of_row: np.ndarray
    of_file: np.ndarray
    # Which of its names in the place each file goes by.
    choice: np.ndarray
    # The keys that were found, and their files. One whose rows differ in the answer is no key.
    found: int
    files: int
    fits: bool
    # Whether its heading, or having no cell twice, makes it a column of names.
    identifies: bool
    # Plain numbers match by chance; names with letters, or with a file's suffix, do not.
    lettered: bool

    @property
    def names(self) -> np.ndarray:
        return self.place.names[np.arange(len(self.choice)), self.choice]

    @functools.cached_property
    def first_row(self) -> np.ndarray:
        """Of each file that has one."""
        keys, first = np.unique(self.of_row, return_index=True)
        return first[np.searchsorted(keys, self.of_file)]

    def disputes(self, other: "Reading") -> np.ndarray:
        """The files that the two give different rows. A slide's row is among its patient's."""
        apart = (self.of_row[other.first_row] != self.of_file) & (
            other.of_row[self.first_row] != other.of_file
        )
        return np.flatnonzero(apart & (self.of_file >= 0) & (other.of_file >= 0))


def choose_reading(
    listing: Listing,
    sheet: pd.DataFrame,
    answers: np.ndarray,
    id_column: str | None,
    path: Path,
    visits: bool = False,
) -> Reading:
    """`answers` has a number for each row, equal where the answers are, and -1 for none.

    With `visits`, the rows of one patient may differ in them.
    """
    columns = [id_column] if id_column else list(sheet)

    def fitting(places: Iterable[Place]) -> list[Reading]:
        found = _readings(listing, [*places], sheet[columns], answers, visits)
        return [reading for reading in found if reading.fits]

    readings = _without_chance(fitting(places_in(listing)))
    readings = readings or [
        r for r in fitting(places_inside_names(listing)) if _is_certain(r, sheet)
    ]
    if not readings:
        shown = [name for name in columns if names_anything(name)] or columns
        ours = listing.table["group" if listing.grouping else NAME].unique().tolist()
        theirs = [f"{name} has {some_of(as_text(sheet[name]).tolist(), 3)}" for name in shown[:3]]
        raise UserError(
            f"The patients in {path} match none of the {'groups' if listing.grouping else 'files'}"
            f" ({some_of(ours, 3)}), or too few; {'; '.join(theirs)}. Name the sheet's column "
            "with --id-column, and give a --group-pattern whose brackets hold just that part of "
            "each path, such as 'patient(\\d+)'."
        )
    best = max(readings, key=_merit)
    for other in sorted(readings, key=_merit, reverse=True):
        if _is_rival(other, best) and len(disputed := best.disputes(other)):
            raise _two_readings(listing, sheet, [best, other], disputed[0], path)
    if not id_column:
        _refuse_row_numbers(best, sheet, path)
        _refuse_further_slides(listing, best, readings, path)
    if best.place.kind == "start":
        _refuse_two_starts(listing, best, as_text(sheet[best.column]), path)
    return best


def _is_certain(inside: Reading, sheet: pd.DataFrame) -> bool:
    """A number inside a name is as often a counter, so nearly every file and most rows must fit."""
    if not names_anything(inside.column) or inside.place.kind != "inside":
        return False
    if inside.lettered:
        return True
    found = inside.of_file >= 0
    if found.mean() < 0.9 or (inside.of_row >= 0).mean() < 0.5:
        return False
    numbers = pd.to_numeric(pd.Series(inside.names[found]), errors="coerce").drop_duplicates()
    # Any list of patients fits 1, 2, 3, so there the zeros must agree too.
    written = as_text(sheet[inside.column]).to_numpy()[inside.first_row[found]]
    return numbers.max() > 1.2 * len(numbers) or (written == inside.names[found]).all()


def _merit(reading: Reading) -> tuple[int, ...]:
    name = reading.column
    return reading.found, names_parts(name), reading.files, names_cases(name), names_anything(name)


def _outline(text: str) -> str:
    """What all spellings of a key share. It takes one pass for a whole column."""
    return text.lower().translate(_NOT_IN_OUTLINES)


def _readings(
    listing: Listing, places: list[Place], sheet: pd.DataFrame, answers: np.ndarray, visits: bool
) -> Iterator[Reading]:
    plain = [place for place in places if place.kind != "file"]
    outlines = {_outline(key) for place in plain for key in place.coded[1]}
    ours = {column_identity(name): name for name in listing.table if name not in KNOWN_COLUMNS}
    suffixes = {PurePath(name).suffix.lower() for name in listing.table[NAME]}
    key_of = functools.cache(lambda cell: unpadded(text_of(cell)))
    for column, cells in sheet.items():
        codes, values = pd.factorize(cells.to_numpy())
        first = [text_of(value) for value in values[:20]]
        tried, depths = plain, [0]
        if files := [cell for cell in first if stem_of(cell) != cell]:
            # A row for a.jpg is none for a_2.jpg, but one for a.svs holds for its tile a_2.jpg.
            whole = PurePath(files[0]).suffix.lower() in suffixes
            tried = [place for place in places if place.kind == "file" or not whole]
            deepest = max(len(re.findall(r"[/\\]", cell)) for cell in files) + 1
            depths = list(range(min(deepest, MOST_PARTS), 0, -1))
        elif name := ours.get(column_identity(column)):
            own = ([cell] for cell in listing.table[name])
            tried = [*plain, Place(notice("by_manifest_column", column=name), "column", own)]
        elif (joined := "\0".join(map(str, values))).isascii() and outlines.isdisjoint(
            _outline(joined).split("\0")
        ):
            continue
        keys = {
            n: pd.Index([key_of(tail_of(text_of(v), n) if n else v) for v in values], dtype=object)
            for n in depths
        }
        own_answers = np.full_like(answers, -1) if visits and names_cases(column) else answers
        for place in tried:
            made = (_reading(column, keys[n], codes, n, place, own_answers) for n in depths)
            # Of paths, the most parts that find as many rows.
            if reading := max(filter(None, made), key=lambda r: r.found, default=None):
                yield reading


def _reading(
    column: str, cells: pd.Index, codes: np.ndarray, parts: int, place: Place, answers: np.ndarray
) -> Reading | None:
    """`cells` are the keys of the column's distinct cells, and `codes` each row's among them."""
    choices, keys = place.coded
    of_cell = keys.get_indexer(cells)
    if (of_cell < 0).all():
        return None
    lettered = np.zeros(len(cells), bool)
    lettered[of_cell >= 0] = [not key.replace("-", "").isdigit() for key in cells[of_cell >= 0]]
    if place.kind == "anywhere":
        of_cell[~lettered] = -1
    of_row = of_cell[codes]
    known = np.isin(choices, of_cell[of_cell >= 0])
    if not (placed := known.any(1)).any():
        return None
    choice = known.shape[1] - 1 - known[:, ::-1].argmax(1)
    # A file without a row goes by its name in the others' usual place.
    usual = np.bincount(choice[placed]).argmax()
    choice[~placed] = np.minimum(usual, (place.names[~placed] != "").sum(1) - 1)
    named = choices[np.arange(len(choices)), choice]
    of_file = np.where(placed, named, -1)

    stated = (of_row >= 0) & (answers >= 0)
    an_answer = np.full(len(keys), -1)
    an_answer[of_row[stated]] = answers[stated]
    sound = placed & ~np.isin(of_file, of_row[stated][an_answer[of_row[stated]] != answers[stated]])
    found, matched = len(np.unique(of_file[sound])), len(np.unique(of_file[placed]))
    filled, distinct = (cells != "")[codes].sum(), (cells != "").sum()
    identifies = names_anything(column) or filled == distinct or bool(parts)
    is_lettered = bool(parts) or lettered[of_cell >= 0].mean() > 0.5
    # It has to find half of the files' names, or half of its own.
    ours = len(np.unique(named))
    if not identifies:
        fits = 2 * found >= min(ours, filled)
    else:
        sure = names_cases(column) and (is_lettered or place.kind == "group")
        fits = sure or 2 * matched >= min(ours, distinct)
    facts = found, int(sound.sum()), fits, identifies, is_lettered
    return Reading(column, place, parts, of_row, of_file, choice, *facts)


def _without_chance(readings: list[Reading]) -> list[Reading]:
    """The given groups, and patients' names with letters, outweigh numbers found in paths."""
    sure = [
        reading
        for reading in readings
        if (reading.place.kind == "group" or (reading.lettered and names_cases(reading.column)))
        and (reading.of_file >= 0).mean() >= 0.5
    ]
    if not sure:
        return readings
    best = max(sure, key=lambda reading: (reading.place.kind == "group", _merit(reading)))

    def yields(other: Reading) -> bool:
        given = best.place.kind == "group"
        weaker = not other.lettered or (given and other.column == best.column)
        return weaker and other.place.kind != "group" and len(best.disputes(other)) > 0

    return [reading for reading in readings if not yields(reading)]


def _is_rival(other: Reading, best: Reading) -> bool:
    if not other.identifies:
        return other.found >= best.found
    if other.place.depth < best.place.depth and 2 * other.files >= best.files:
        # Where 1.jpg lies in many folders, those may be the patients, however few they are.
        folders = pd.Series(other.of_file).groupby(best.of_file).nunique().drop(-1, errors="ignore")
        if (folders > 1).mean() >= 0.5:
            return True
    return 2 * other.found >= best.found


def _two_readings(
    listing: Listing, sheet: pd.DataFrame, readings: list[Reading], file: int, path: Path
) -> UserError:
    ways = [
        f"line {sheet.index[r.first_row[file]]} by {r.column} and {r.place.phrase}"
        for r in readings
    ]
    doubt = (
        f"{path} fits the files in several ways. {listing.table[NAME].iloc[file]} is "
        f"{', but '.join(ways)}."
    )
    if readings[0].column != readings[1].column:
        columns = [reading.column for reading in readings]
        return which_column(f"{doubt} Say which column is meant, with --id-column.", columns)
    parts = {"^([^/]+)/": "the top folder", r"(\d+)[^/]*$": "the first number in the file's name"}
    examples = ", or ".join(f"'{pattern}' for {part}" for pattern, part in parts.items())
    return Question(
        f"{doubt} Say which part of the path is meant, with a --group-pattern such as {examples}.",
        "group_pattern",
        {pattern: f"The patient is {part}" for pattern, part in parts.items()},
    )


def which_column(message: str, columns: Iterable[str]) -> Question:
    return Question(message, "id_column", {n: f"The column {n} names the files" for n in columns})


def _refuse_row_numbers(best: Reading, sheet: pd.DataFrame, path: Path) -> None:
    """They fit any numbered files, also where the true numbers are written as B-004."""
    own = as_text(sheet[best.column])
    numbers = pd.to_numeric(own, errors="coerce").dropna()
    if names_cases(best.column) or len(numbers) < 3 or (numbers.diff().iloc[1:] != 1).any():
        return
    found = set(best.place.coded[1][best.of_file[best.of_file >= 0]])
    for column in (name for name in sheet if name != best.column and names_anything(name)):
        theirs = [set(unpadded(cell).split("-")) for cell in as_text(sheet[column])]
        pairs = list(zip(own.map(unpadded), theirs, strict=True))
        agreeing = {number for number, held in pairs if number in held}
        elsewhere = found & (set().union(*theirs) - agreeing)
        doubted = names_rows(best.column) and names_cases(column) and not agreeing >= found
        if doubted or len(elsewhere) >= max(3, len(found) / 3):
            raise which_column(
                f"In {path}, the files' numbers match {best.column}, which only counts the rows. "
                f"If they are those of {column}, write them alike in both. Say which column is "
                "meant, with --id-column.",
                [best.column, column],
            )


def _refuse_further_slides(
    listing: Listing, best: Reading, readings: list[Reading], path: Path
) -> None:
    """A column such as "Earlier biopsy" may not share its row's answer."""
    for other in readings:
        further = np.flatnonzero((other.of_file >= 0) & (best.of_file < 0))
        apart = len(further) == (other.of_file >= 0).sum() and other.identifies and other.lettered
        if apart and unnumbered(other.column) != unnumbered(best.column):
            raise which_column(
                f"In {path}, {best.column} names some files, and {other.column} others, such as "
                f"{listing.table[NAME].iloc[further[0]]}. If a row's answer holds for both, head "
                "them Slide 1 and Slide 2. Otherwise say which is meant, with --id-column.",
                [best.column, other.column],
            )


def _refuse_two_starts(listing: Listing, best: Reading, cells: pd.Series, path: Path) -> None:
    """S1_2.jpg may be a picture of S1, or of S1/2."""
    known = np.isin(best.place.coded[0], best.of_row[best.of_row >= 0])
    names = best.names
    for file in np.flatnonzero(known.sum(1) > 1):
        longer, shorter = cells.iloc[best.first_row[file]], best.place.names[file][known[file]][0]
        if re.findall(r"[\W_]", identity(longer)) != re.findall(r"[\W_]", identity(names[file])):
            raise UserError(
                f"{listing.table[NAME].iloc[file]} fits both {shorter} and {longer} in {path}. "
                "Give a --group-pattern whose brackets hold just the patient, such as '([^/_]+)_'."
            )
