"""Reading a manifest, CSV or Excel, into a table of text."""

import csv
import io
import itertools
import unicodedata
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import pandas as pd

from oscc_tl.errors import UserError, some_of
from oscc_tl.tables import unguard

MAX_ROWS = 1_000_000
MAX_COLUMNS = 200
MAX_BYTES = 256_000_000
FRAME = "The DataFrame"
KNOWN_COLUMNS = ("path", "label", "group", "split", "fold", "microns_per_pixel")
# Titles and notes may stand above the header.
_HEADER_SEARCH_ROWS = 30

# A line number and its cells.
Row = tuple[int, list[str]]


def read_manifest(
    path: Path | pd.DataFrame, required: Sequence[str] = ("path", "label")
) -> pd.DataFrame:
    """Every cell as trimmed text, indexed by line number. Known columns are in lower case."""
    if isinstance(path, pd.DataFrame):
        header = [_column_name(str(name)) for name in path]
        if not set(required) <= set(header):
            raise UserError(f"{FRAME} needs the columns {' and '.join(required)}.")
        values = path.astype(object).where(path.notna(), "").map(str).to_numpy().tolist()
        return _table(Path(FRAME), header, enumerate(values, 1), required)
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is over {MAX_BYTES:,} bytes, the limit for a manifest. Divide it.")
    is_workbook = path.suffix.lower() in (".xlsx", ".xlsm")
    first_rows: list[list[str]] = []
    for rows in _sheets(path) if is_workbook else _dialects(path):
        for _, cells in itertools.islice(rows, _HEADER_SEARCH_ROWS):
            header = [_column_name(cell) for cell in cells]
            if set(required) <= set(header):
                return _table(path, header, rows, required)
            first_rows.append([name for name in header if name])
    seen = max(first_rows, key=lambda names: ("path" in names, len(names)), default=[])
    raise UserError(
        f"{path} needs a header row with the columns {' and '.join(required)}, and for each "
        "patient or slide a column group. "
        + (f"Found: {some_of([n[:40] for n in seen], 8)}. Rename them." if seen else "It is empty.")
    )


def _clean(cell: str) -> str:
    return unguard(cell).strip()


def _column_name(cell: str) -> str:
    name = unicodedata.normalize("NFC", _clean(cell))
    return name.lower() if name.lower() in KNOWN_COLUMNS else name


def _dialects(path: Path) -> Iterator[Iterator[Row]]:
    """The file's rows under each delimiter that spreadsheets write."""
    try:
        text = path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise UserError(f"{path} is not UTF-8 text. Save the manifest as CSV UTF-8, or as .xlsx.")
    for delimiter in ",;\t":
        yield _csv_rows(path, text, delimiter)


def _csv_rows(path: Path, text: str, delimiter: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            # An open quote swallows the following rows, which would vanish without a word.
            if reader.line_num > line and _swallowed_rows(cells, delimiter):
                raise csv.Error("a quotation mark is never closed")
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise UserError(f"{path}, line {line}: {error}. Check its quotation marks.") from error


def _swallowed_rows(cells: list[str], delimiter: str) -> bool:
    later_lines = [line for cell in cells for line in cell.splitlines()[1:]]
    first_cells = [line.partition(delimiter)[0] for line in later_lines if delimiter in line]
    return any(Path(cell.strip()).suffix[1:].isalpha() for cell in first_cells)


def _sheets(path: Path) -> Iterator[Iterator[Row]]:
    import openpyxl

    def damaged(error: Exception) -> UserError:
        return UserError(f"{path} is not a readable workbook ({error}). Save it as CSV UTF-8.")

    def rows_of(values: Iterable[Sequence[object]]) -> Iterator[Row]:
        try:
            for line, cells in enumerate(values, 1):
                yield line, ["" if cell is None else str(cell) for cell in cells]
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


def _table(
    path: Path, header: list[str], rows: Iterator[Row], required: Sequence[str]
) -> pd.DataFrame:
    names = [name for name in header if name]
    if len(names) > MAX_COLUMNS:
        raise UserError(f"{path} has over {MAX_COLUMNS} columns. Remove those not needed.")
    if repeated := [name for name in names if names.count(name) > 1]:
        raise UserError(f"{path} has two columns named '{repeated[0]}'. Remove or rename one.")
    named = [position for position, name in enumerate(header) if name]
    needed = {name: names.index(name) for name in required}
    records: dict[int, list[str]] = {}
    for line, raw in rows:
        if line > MAX_ROWS + _HEADER_SEARCH_ROWS:
            raise UserError(f"{path} has over {MAX_ROWS:,} rows, the limit. Divide it.")
        if not "".join(raw).strip():
            continue
        if "".join(raw[named[-1] + 1 :]).strip():
            raise UserError(
                f"{path}, line {line} has more cells than the header. Name every column, and "
                "put quotation marks around a cell that holds the separator."
            )
        cells = [_clean(raw[position]) if position < len(raw) else "" for position in named]
        if _column_name(cells[needed["path"]]) == "path":  # The header again, in joined files.
            if [_column_name(cell) for cell in cells] == names:
                continue
            raise UserError(f"{path}, line {line} is a second, different header. Keep one table.")
        for name, position in needed.items():
            if not cells[position]:
                raise UserError(f"{path}, line {line} has no {name}. Fill it in or delete the row.")
        records[line] = cells
    if not records:
        raise UserError(f"{path} has a header but no rows. List the images under it.")
    return pd.DataFrame(list(records.values()), index=list(records), columns=names, dtype=str)
