"""A sheet's columns and their values, from which the page lets the user put a question."""

from collections import Counter
from pathlib import Path

import pandas as pd

from oscc_tl.data.labels import natural_order, unify_spellings
from oscc_tl.data.no_value import without_value
from oscc_tl.data.tables.spreadsheet import as_text, likely_headers, read_tables
from oscc_tl.messages.errors import UserError
from oscc_tl.viewer.worker import Reply

# A column with more is one of measurements or names, and only its first few are shown.
MOST_VALUES = 60
_EXAMPLES = 3


def sheet_columns(path: Path) -> Reply:
    if not path.is_file():
        raise UserError(f"{path} is a folder. Choose a sheet: .xlsx, .xls, .ods or CSV.")
    headers = likely_headers(path)
    found = read_tables(path, headers.__contains__, "a column of patients, and one of answers")
    tables = sorted((table.shown for _, table in found), key=len, reverse=True)
    if tables[0].empty:
        raise UserError(f"{path} has a header, and no rows that are not hidden.")
    # Worksheets with the same columns are parts of one table.
    cells = pd.concat(tables, ignore_index=True)
    columns = [_column(name, as_text(cells[name].dropna())) for name in cells]
    return {"rows": int((tables[0] != "").any(axis=1).sum()), "columns": columns}


def _column(name: str, cells: pd.Series) -> Reply:
    cells = cells[cells != ""]
    column = {"name": name, "examples": [cell[:30] for cell in cells.unique()[:_EXAMPLES]]}
    if cells.nunique() > 2 * MOST_VALUES:
        return column | {"values": None}
    counts = Counter(unify_spellings(cells[~without_value(cells)], "labels")[0])
    values = [[value, counts[value]] for value in natural_order(counts)]
    return column | {"values": values if len(values) <= MOST_VALUES else None}
