"""The rows of a CSV or JSON file, a workbook or a DataFrame, before the header is known."""

import csv
import io
import itertools
import json
import re
import sys
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Set
from pathlib import Path
from typing import Any, TypeAlias
from xml.etree.ElementTree import ParseError
from xml.parsers.expat import ExpatError

import pandas as pd
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    SheetVisibleEnum,
)
from xlrd import XLRDError
from xlrd.compdoc import CompDocError

from oscc_tl.data.tables.layout import Layout, Ranges, layouts
from oscc_tl.messages.errors import UserError
from oscc_tl.storage.tables import unguard

MAX_BYTES = 256_000_000
MAX_UNPACKED_BYTES = 1_000_000_000
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
SHEET_SUFFIXES = (".csv", ".tsv", ".txt", *_WORKBOOKS)
_VISIBLE = SheetVisibleEnum.Visible

Source: TypeAlias = Path | pd.DataFrame
# Each line's number and cells. An empty cell is "".
Rows = Iterator[tuple[int, list[Any]]]
# A worksheet's name, its rows, and the numbers of those that are hidden.
Way = tuple[str, Rows, Set[int]]
_DAMAGE = (CalamineError, ExpatError, ParseError, XLRDError, CompDocError, zipfile.BadZipFile)


def text_of(cell: object) -> str:
    """A number or a date as a spreadsheet shows it."""
    if isinstance(cell, str):
        return unguard(cell).strip()
    return str(cell).removesuffix(".0").removesuffix(" 00:00:00")


def is_csv(source: Source) -> bool:
    return isinstance(source, Path) and source.suffix.lower() not in _WORKBOOKS


def ways_to_read(source: Source) -> Iterator[Way]:
    """Each visible worksheet with its name, or a text under each delimiter that is in use."""
    if isinstance(source, pd.DataFrame):
        frame = source.reset_index(drop=source.index.name in (None, *source.columns))
        cells = frame.astype(object).where(frame.notna(), "").map(text_of)
        yield "", enumerate([list(frame), *cells.to_numpy().tolist()]), set()
    elif source.stat().st_size > MAX_BYTES:
        raise UserError(f"{source} is over {MAX_BYTES:,} bytes, the limit for a table. Divide it.")
    elif source.suffix.lower() == ".json":
        yield "", _records(source), set()
    elif is_csv(source):
        content = source.read_bytes()
        if b"\0" in content:
            raise _not_text(source)
        yield from (("", _csv_rows(source, content, sign), set()) for sign in ",;\t")
    else:
        yield from _worksheets(source)


def _records(path: Path) -> Rows:
    """A record's line is its place in the list. What is nested in one is passed over."""
    try:
        records = json.loads(path.read_bytes(), parse_int=str, parse_float=str)
        names = list(dict.fromkeys(name for record in records for name in record.keys()))  # noqa: SIM118
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise UserError(
            f"{path} is not a JSON list with a record for each row. Save it as CSV UTF-8."
        ) from error
    yield 0, names
    for line, record in enumerate(records, 1):
        yield line, [v if isinstance(v := record.get(n), str | bool) else "" for n in names]


def _not_text(path: Path) -> UserError:
    return UserError(f"{path} is not UTF-8 text. Save it as CSV UTF-8, or as .xlsx.")


def _csv_rows(path: Path, content: bytes, delimiter: str) -> Rows:
    # An open quote swallows the following rows, which would vanish without a word. It shows
    # by swallowing this last line too, or by holding the name of a file.
    lines = itertools.chain(io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", newline=""), ["\0"])
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            if reader.line_num > line and ("\0" in cells[-1] or _holds_files(cells, delimiter)):
                raise csv.Error("a quotation mark is never closed")
            if cells != ["\0"]:
                # A large table repeats few values, and is quicker to search with each held once.
                yield line, list(map(sys.intern, cells))
            line = reader.line_num + 1
    except UnicodeDecodeError as error:
        raise _not_text(path) from error
    except csv.Error as error:
        raise UserError(f"{path}, line {line}: {error}. Check its quotation marks.") from error


def _holds_files(cells: list[str], delimiter: str) -> bool:
    later_lines = [line for cell in cells for line in cell.splitlines()[1:]]
    first_cells = [line.partition(delimiter)[0] for line in later_lines if delimiter in line]
    return any(re.search(r"\w\.[a-zA-Z]\w{1,3}$", cell.strip()) for cell in first_cells)


def _worksheets(path: Path) -> Iterator[Way]:
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
                    raise ValueError(f"it unpacks to over {MAX_UNPACKED_BYTES:,} bytes")
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            known = layouts(path)
            for name in (s.name for s in book.sheets_metadata if s.visible == _VISIBLE):
                layout = known.get(name, Layout())
                sheet = book.get_sheet_by_name(name, load_merged_cells=layout.merged is None)
                merged = sheet.merged_cell_ranges if layout.merged is None else layout.merged
                yield name, _worksheet_rows(sheet, merged or []), layout.hidden
    except (*_DAMAGE, ValueError, KeyError) as error:
        raise UserError(
            f"{path} is not a readable workbook ({error}). Save it as CSV UTF-8."
        ) from error


def _worksheet_rows(sheet: CalamineSheet, merged_ranges: Ranges) -> Rows:
    """A cell that is merged over several rows holds for each of them."""
    if sheet.start is None:
        return
    begins = defaultdict(list)
    for (top, left), (bottom, _) in merged_ranges:
        if 0 <= (column := left - sheet.start[1]) < sheet.width:
            begins[top].append((column, bottom))
    merged: list[tuple[int, int, Any]] = []
    for number, cells in enumerate(sheet.iter_rows()):
        if merged or number in begins:
            merged = [entry for entry in merged if entry[1] >= number]
            merged += [(column, end, cells[column]) for column, end in begins.get(number, ())]
        for column, _, value in merged:
            cells[column] = value
        yield number + 1, cells
