"""CSV files in which users' text stays text when a spreadsheet opens them."""

import re
from pathlib import Path

import pandas as pd

from oscc_tl.storage.files import atomic

# A spreadsheet runs a cell that starts like this, unless it is a plain number.
_FORMULA = r"'*(?![+-]\d+(?:\.\d+)?$)[=+\-@\t\r]"
_NEEDS_GUARD = re.compile(_FORMULA)
_GUARDED = re.compile(f"'{_FORMULA}")


def guard(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _NEEDS_GUARD.match(cell) else cell


def unguard(cell: str) -> str:
    """Undo `guard`."""
    return cell[1:] if _GUARDED.match(cell) else cell


def write_table(path: Path, table: pd.DataFrame) -> None:
    guarded = table.copy()
    for column in table.columns:
        if not pd.api.types.is_numeric_dtype(table[column]):
            guarded[column] = table[column].map(guard)
    text = guarded.rename(columns=guard).to_csv(index=False, lineterminator="\n")
    # Excel reads UTF-8 only after a byte-order mark. Plain ASCII needs none, and gets none.
    encoding = "ascii" if text.isascii() else "utf-8-sig"
    with atomic(path) as partial:
        partial.write_bytes(text.encode(encoding, "backslashreplace"))


def read_table(path: Path, separator: str = ",") -> pd.DataFrame:
    """Read what `write_table` wrote, every cell as text, so that `007` and `NA` survive."""
    table = pd.read_csv(path, sep=separator, dtype=str, keep_default_na=False)
    return table.map(unguard).rename(columns=unguard)
