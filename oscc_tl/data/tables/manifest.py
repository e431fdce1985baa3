"""A manifest's columns, which a patient sheet may add to."""

import re
from collections.abc import Sequence

import pandas as pd

from oscc_tl.data.labels import column_identity
from oscc_tl.data.tables.rows import Source
from oscc_tl.data.tables.spreadsheet import Table, read_spreadsheet, title_of
from oscc_tl.messages.errors import UserError, suggestion

SPLIT_NAMES = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
    "calibration": "calibration",
}
# Columns that listings and runs write themselves.
_RESERVED = re.compile("predicted|confidence|conformal_set|p_.*|_name", re.DOTALL)


def read_manifest(source: Source, required: Sequence[str] = ("path", "label")) -> Table:
    """Every cell as text, indexed by line number. STAMP's table of slides is a manifest too."""
    wanted = (
        f"the columns {' and '.join(required)}, and for each patient or slide a column group"
        + (". If the labels are in another sheet, give --labels" if "label" in required else "")
    )
    table, hidden = read_spreadsheet(source, lambda names: {*required} <= {*_ours(names)}, wanted)
    table.columns = hidden.columns = pd.Index(_ours(list(table)))
    if (again := table["path"].str.lower() == "path").any():
        raise UserError(
            f"{title_of(source)}, line {again.idxmax()} is a second, different header. "
            "Keep one table."
        )
    if "label" in table and (files := table["path"].str.contains(r"[./\\]")).mean() >= 0.5:
        table = table[files | (table["label"] != "")]  # Without totals, units and notes.
    if (blank := table["path"] == "").any():
        raise UserError(
            f"{title_of(source)}, line {blank.idxmax()} has no path. Fill it in or delete the row."
        )
    return Table(table, hidden)


def _ours(names: list[str]) -> list[str]:
    """STAMP heads the paths FILENAME."""
    others = (name for name in names if column_identity(name) == "filename")
    paths = "path" if "path" in names else next(others, "path")
    return ["path" if name == paths else name for name in names]


def fit_columns(table: pd.DataFrame, title: str, taken: Sequence[str] = ()) -> pd.DataFrame:
    """Check the split, and put `given_` before the names that are reserved or `taken`."""
    table = table.drop(columns="digest", errors="ignore")
    for name in ("split", "fold"):
        if name in table and (table[name] == "").all():
            del table[name]
    for name in [name for name in table if name in taken or _RESERVED.fullmatch(name)]:
        renamed = f"given_{name}"
        while renamed in table or renamed in taken:
            renamed = f"given_{renamed}"
        table = table.rename(columns={name: renamed})
    if "split" in table:
        splits = table["split"].str.lower().map(SPLIT_NAMES)
        if splits.isna().any():
            line = splits.isna().idxmax()
            given = table["split"][splits.isna()].iloc[0]
            hint = suggestion(given, dict.fromkeys(SPLIT_NAMES.values()))
            raise UserError(f"{title}, line {line}: '{given}' is not a split. {hint}")
        table["split"] = splits
    return table
