"""Reading a table that a person keeps, as CSV, Excel or a DataFrame, into text."""

import csv
import io
import itertools
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from oscc_tl.data.labels import column_identity, tidy
from oscc_tl.storage.tables import unguard
from oscc_tl.terminal.errors import UserError, some_of

MAX_ROWS = 1_000_000
MAX_COLUMNS = 200
MAX_BYTES = 256_000_000
KNOWN_COLUMNS = ("path", "label", "group", "split", "fold", "microns_per_pixel")
_KNOWN = {column_identity(name): name for name in KNOWN_COLUMNS}
# Titles and notes may stand above the header.
_HEADER_SEARCH_ROWS = 30

Source: TypeAlias = Path | pd.DataFrame
# A line number and its cells.
Row = tuple[int, list[str]]


def title_of(source: Source) -> str:
    return str(source) if isinstance(source, Path) else "The DataFrame"


def read_spreadsheet(
    source: Source, is_header: Callable[[list[str]], bool], wanted: str
) -> pd.DataFrame:
    """Every cell as trimmed text, indexed by line number, with KNOWN_COLUMNS in that spelling.

    `is_header` is shown the names in each of the first rows; `wanted` says what it looks for.
    """
    first_rows: list[list[str]] = []
    for rows in _readings(source):
        for _, cells in itertools.islice(rows, _HEADER_SEARCH_ROWS):
            header = [_column_name(cell) for cell in cells]
            first_rows.append([name for name in header if name])
            if is_header(first_rows[-1]):
                return _table(source, header, rows)
    seen = max(first_rows, key=lambda names: ("path" in names, len(names)), default=[])
    found = f"Found: {some_of([name[:40] for name in seen], 12)}." if seen else "It is empty."
    raise UserError(f"{title_of(source)} needs a header row with {wanted}. {found}")


def _clean(cell: str) -> str:
    return unguard(cell).strip()


def _column_name(cell: str) -> str:
    return _KNOWN.get(column_identity(cell), tidy(_clean(cell)))


def _text(cell: object) -> str:
    """A number or a date as a spreadsheet shows it."""
    if isinstance(cell, str):
        return cell
    return re.sub(r"\.0$| 00:00:00$", "", "" if cell is None else str(cell))


def _is_csv(source: Source) -> bool:
    return isinstance(source, Path) and source.suffix.lower() not in (".xlsx", ".xlsm")


def _readings(source: Source) -> Iterable[Iterator[Row]]:
    """The rows of each sheet, or under each delimiter that spreadsheets write."""
    if isinstance(source, pd.DataFrame):
        frame = source.reset_index(drop=source.index.name in (None, *source.columns))
        values = [list(frame), *frame.astype(object).where(frame.notna(), "").to_numpy()]
        return [enumerate([_text(cell) for cell in row] for row in values)]
    if source.stat().st_size > MAX_BYTES:
        raise UserError(f"{source} is over {MAX_BYTES:,} bytes, the limit for a table. Divide it.")
    if not _is_csv(source):
        return _sheets(source)
    try:
        text = source.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise UserError(f"{source} is not UTF-8 text. Save it as CSV UTF-8, or as .xlsx.")
    return [_csv_rows(source, text, delimiter) for delimiter in ",;\t"]


def _csv_rows(path: Path, text: str, delimiter: str) -> Iterator[Row]:
    # An open quote swallows the following rows, which would vanish without a word. It shows
    # by swallowing this last line too, or by holding the name of a file.
    lines = itertools.chain(io.StringIO(text, newline=""), ["\0"])
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            if reader.line_num > line and ("\0" in cells[-1] or _holds_files(cells, delimiter)):
                raise csv.Error("a quotation mark is never closed")
            if cells != ["\0"]:
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise UserError(f"{path}, line {line}: {error}. Check its quotation marks.") from error


def _holds_files(cells: list[str], delimiter: str) -> bool:
    later_lines = [line for cell in cells for line in cell.splitlines()[1:]]
    first_cells = [line.partition(delimiter)[0] for line in later_lines if delimiter in line]
    return any(re.search(r"\w\.[a-zA-Z]\w{1,3}$", cell.strip()) for cell in first_cells)


def _sheets(path: Path) -> Iterator[Iterator[Row]]:
    import openpyxl

    def damaged(error: Exception) -> UserError:
        return UserError(f"{path} is not a readable workbook ({error}). Save it as CSV UTF-8.")

    def rows_of(values: Iterable[Sequence[object]]) -> Iterator[Row]:
        try:
            for line, cells in enumerate(values, 1):
                yield line, [_text(cell) for cell in cells]
        except Exception as error:
            raise damaged(error) from error

    try:
        content = io.BytesIO(path.read_bytes())
        if sum(part.file_size for part in zipfile.ZipFile(content).infolist()) > MAX_BYTES:
            raise ValueError(f"it unpacks to over {MAX_BYTES:,} bytes")
        sheets = openpyxl.load_workbook(content, read_only=True, data_only=True).worksheets
    except Exception as error:  # openpyxl lets through whatever its parsers raise.
        raise damaged(error) from error
    for sheet in sheets:
        sheet.reset_dimensions()  # Some programs state the wrong extent.
        yield rows_of(sheet.iter_rows(values_only=True))


def _table(source: Source, header: list[str], rows: Iterator[Row]) -> pd.DataFrame:
    title, names = title_of(source), [name for name in header if name]
    if len(names) > MAX_COLUMNS:
        raise UserError(f"{title} has over {MAX_COLUMNS} columns. Remove those not needed.")
    if repeated := [name for name in names if names.count(name) > 1]:
        raise UserError(f"{title} has two columns named '{repeated[0]}'. Remove or rename one.")
    named = [position for position, name in enumerate(header) if name]
    # A separator inside a cell shifts the rest. In a workbook, such cells are notes in the margin.
    may_shift, first_name = _is_csv(source), header[named[0]].casefold()
    records: dict[int, list[str]] = {}
    for line, raw in rows:
        if line > MAX_ROWS + _HEADER_SEARCH_ROWS:
            raise UserError(f"{title} has over {MAX_ROWS:,} rows, the limit. Divide it.")
        if may_shift and len(raw) > len(header) and "".join(raw[named[-1] + 1 :]).strip():
            raise UserError(
                f"{title}, line {line} has more cells than the header. Name every column, and "
                "put quotation marks around a cell that holds the separator."
            )
        cells = [_clean(raw[position]) if position < len(raw) else "" for position in named]
        # Joined files repeat their header.
        again = cells[0].casefold() == first_name and list(map(_column_name, cells)) == names
        if any(cells) and not again:
            records[line] = cells
    if not records:
        raise UserError(f"{title} has a header but no rows.")
    return pd.DataFrame(list(records.values()), index=list(records), columns=names, dtype=str)
