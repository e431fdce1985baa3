"""Finding the header of a table that a person keeps, and turning its cells into text."""

import difflib
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Set
from typing import NamedTuple

import pandas as pd

from oscc_tl.data.labels import column_identity
from oscc_tl.data.tables.rows import Rows, Source, is_csv, text_of, ways_to_read
from oscc_tl.messages.errors import UserError, some_of
from oscc_tl.messages.notices import Notice, notice
from oscc_tl.storage.names import tidy

MAX_ROWS = 1_000_000
MAX_COLUMNS = 16_384
MAX_CELLS = 50_000_000
KNOWN_COLUMNS = ("path", "label", "group", "split", "fold", "microns_per_pixel")
_KNOWN = {column_identity(name): name for name in KNOWN_COLUMNS}
# Titles and notes may stand above the header.
_HEADER_SEARCH_ROWS = 30

IsHeader = Callable[[list[str]], bool]


class Table(NamedTuple):
    """The rows that its owner sees, and those that a workbook hides or filters out."""

    shown: pd.DataFrame
    hidden: pd.DataFrame


def title_of(source: Source) -> str:
    return "The DataFrame" if isinstance(source, pd.DataFrame) else str(source)


def read_spreadsheet(source: Source, is_header: IsHeader, wanted: str) -> Table:
    """The first of `read_tables`, with every cell as trimmed text."""
    _, cells = next(read_tables(source, is_header, wanted))
    table, hidden = (part.apply(as_text) for part in cells)
    table = table[(table != "").any(axis=1)]
    if table.empty:
        raise UserError(f"{title_of(source)} has a header but no rows.")
    refuse_twins(table, KNOWN_COLUMNS, title_of(source))
    return Table(table, hidden)


def read_tables(
    source: Source, is_header: IsHeader, wanted: str, named: Iterable[str] = ()
) -> Iterator[tuple[str, Table]]:
    """Each worksheet's name and cells, by line number, with KNOWN_COLUMNS in that spelling.

    `is_header` is shown the names in each of the first rows; `wanted` says what it looks for.
    If there is no such row, the message shows the headings nearest to those `named` first.
    """
    seen: list[list[str]] = []
    found = False
    for worksheet, rows, hidden in ways_to_read(source):
        top = list(itertools.islice(rows, _HEADER_SEARCH_ROWS))
        headers = [[_column_name(cell) for cell in cells[: MAX_COLUMNS + 1]] for _, cells in top]
        names = [list(filter(None, header)) for header in headers]
        seen += names
        if fitting := [n for n in range(len(top)) if names[n] and is_header(names[n])]:
            # cBioPortal describes its columns above the header, in rows that start with #.
            n = fitting[0]
            if names[n][0].startswith("#") and names[n][0] != "#":
                n = next((m for m in fitting if not names[m][0].startswith("#")), n)
            cells = _table(source, headers[n], itertools.chain(top[n + 1 :], rows))
            yield worksheet, _without_hidden(cells, hidden)
            found = True
            if is_csv(source):
                return
    if not found:
        best = max(seen, key=lambda names: ("path" in names, len(names)), default=[])
        near = [match for name in named for match in difflib.get_close_matches(name, best)]
        best = list(dict.fromkeys(near + best))
        shown = f"Found: {some_of([name[:40] for name in best], 12)}." if best else "It is empty."
        raise UserError(f"{title_of(source)} needs a header row with {wanted}. {shown}")


def likely_headers(source: Source) -> list[list[str]]:
    """For when no heading is known: each worksheet's first row that is nearly the fullest."""
    found = []
    for _, rows, _ in ways_to_read(source):
        top = (cells[: MAX_COLUMNS + 1] for _, cells in itertools.islice(rows, _HEADER_SEARCH_ROWS))
        names = [list(filter(None, map(_column_name, cells))) for cells in top]
        # cBioPortal's rows above the header start with #.
        names = [row for row in names if row and not re.match("#.", row[0])] or names
        fullest = max(map(len, names), default=0)
        found += [row for row in names if len(row) > max(1, 0.7 * fullest)][:1]
    return sorted(found, key=len)[-1:] if is_csv(source) else found


def _without_hidden(cells: pd.DataFrame, lines: Set[int]) -> Table:
    if not lines:
        return Table(cells, cells.iloc[:0])
    hidden = cells.index.isin(lines)
    return Table(cells[~hidden], cells[hidden & (cells != "").any(axis=1)])


def hidden_rows_warning(source: Source, count: int) -> list[Notice]:
    return [notice("hidden_rows", count=count, sheet=title_of(source))] if count else []


def as_text(cells: pd.Series) -> pd.Series:
    codes, values = pd.factorize(cells.to_numpy())
    texts = pd.Series(map(text_of, values), dtype=str)
    return texts.take(codes).set_axis(cells.index).rename(cells.name)


def _twin_of(name: str, number: int = 2) -> str:
    return f"{name} (column {number} of that name)"


def refuse_twins(table: pd.DataFrame, needed: Iterable[str], title: str) -> None:
    """Two columns may have one name, unless it is needed and they differ."""
    for name in needed:
        twins = itertools.takewhile(table.__contains__, (_twin_of(name, n) for n in range(2, 99)))
        if any(not as_text(table[twin]).equals(as_text(table[name])) for twin in twins):
            raise UserError(f"{title} has two columns named '{name}'. Remove or rename one.")


def _column_name(cell: object) -> str:
    name = tidy(text_of(cell))
    return _KNOWN.get(column_identity(name), name)


def _table(source: Source, header: list[str], rows: Rows) -> pd.DataFrame:
    title, width = title_of(source), len(header)
    if width > MAX_COLUMNS:
        raise UserError(f"{title} has over {MAX_COLUMNS:,} columns. Remove those not needed.")
    named = [position for position, name in enumerate(header) if name]
    first, first_name = named[0], header[named[0]].casefold()
    most_rows = min(MAX_ROWS, MAX_CELLS // width)
    records = {}
    for line, cells in rows:
        if line > most_rows + _HEADER_SEARCH_ROWS:
            raise UserError(f"{title} has over {most_rows:,} rows, the limit. Divide it.")
        # A separator inside a cell shifts the rest. A worksheet's rows are all of one length.
        if len(cells) > width and "".join(cells[named[-1] + 1 :]).strip():
            raise UserError(
                f"{title}, line {line} has more cells than the header. Name every column, and "
                "put quotation marks around a cell that holds the separator."
            )
        if len(cells) != width:
            cells = (cells + [""] * width)[:width]
        # Joined files repeat their header.
        again = text_of(cells[first]).casefold() == first_name
        if not (again and all(_column_name(cells[n]) == header[n] for n in named)):
            records[line] = cells
    names = pd.Series(header)[named]
    repeats = names.groupby(names).cumcount()
    table = pd.DataFrame(list(records.values()), list(records), range(width), dtype=object)
    if len(named) < width:
        table = table[named]
    columns = [_twin_of(name, n + 1) if n else name for name, n in zip(names, repeats, strict=True)]
    return table.set_axis(columns, axis=1)
