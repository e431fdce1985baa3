"""A sheet's further columns: which of them pass to the files, and what several rows agree on."""

from collections.abc import Callable, Sequence
from pathlib import Path

import pandas as pd

from oscc_tl.data.column_kinds import column_kind
from oscc_tl.data.listing import Listing
from oscc_tl.data.no_value import without_value
from oscc_tl.data.tables.manifest import SPLIT_NAMES, fit_columns
from oscc_tl.data.tables.spreadsheet import as_text
from oscc_tl.messages.errors import UserError
from oscc_tl.storage.names import identity

# A column's kind is judged by about this many rows.
_JUDGED_ROWS = 1000


def comparable(cells: pd.Series) -> pd.Series:
    """Equal for spellings of one value, and blank for none."""
    stated = cells.map({cell: f"{identity(cell)}\0" for cell in cells.unique()})
    return stated.mask(without_value(cells), "").astype(str)


def agreed(cells: pd.Series, rows: pd.DataFrame, path: Path | None) -> pd.Series:
    """The value of each key in `rows`. A cell without a value agrees with any.

    Where two differ, the sheet at `path` is refused. Without a path, that key has no value.
    """
    cells, keys = as_text(cells.loc[rows.index]), rows["key"]
    if keys.is_unique:
        return cells.set_axis(keys)
    table = rows.assign(cell=cells.to_numpy(), value=comparable(cells).to_numpy())
    stated = table[table["value"] != ""].drop_duplicates(["key", "value"])
    differing = stated[stated["key"].duplicated(keep=False)]
    if len(differing) and path:
        two = differing[differing["key"] == differing["key"].iloc[0]]
        raise UserError(
            f"{path}, lines {two.index[0]} and {two.index[1]} disagree: {two['id'].iloc[0]} has "
            f"the {cells.name} '{two['cell'].iloc[0]}' and '{two['cell'].iloc[1]}'. Mend one. If a "
            "patient's slides differ, give each slide a row, with a column that names its file."
        )
    values = pd.concat([stated, table[table["cell"] != ""]]).drop_duplicates("key")
    return values.set_index("key")["cell"].drop(differing["key"].unique())


def _directs_the_run(name: str, cells: pd.Series) -> bool:
    """A sheet may give the split, the folds and the scale, as a manifest does."""
    cells = cells[cells != ""].str.lower()
    if name == "split":
        return cells.isin(SPLIT_NAMES).mean() > 0.5
    return name == "microns_per_pixel" or (name == "fold" and cells.str.contains(r"\d").all())


def add_columns(
    listing: Listing,
    sheet: pd.DataFrame,
    named: Sequence[str],
    owners: pd.Series,
    for_files: Callable[[pd.Series, bool], pd.Series],
    lines: pd.Series,
    title: str,
) -> None:
    """Those that the user `named`, and those that are plainly measurements or categories.

    `lines` has each file's line, if it has one.
    """
    step = len(sheet) // _JUDGED_ROWS + 1
    table, passing, taken = listing.table, {}, list(listing.table)
    for name, cells in sheet.items():
        sample = as_text(cells.iloc[::step])
        directs = name in ("split", "fold", "microns_per_pixel") and _directs_the_run(name, sample)
        asked = directs or name in named
        if not (asked or column_kind(name, sample, owners.iloc[::step])):
            continue
        values = for_files(cells, asked)[table.index]
        if (asked or (values != "").any()) and not (name in table and values.equals(table[name])):
            passing[name] = values
            taken += [name] if name in ("split", "fold") and not directs else []
    further = pd.DataFrame(passing, table.index).loc[lines.index]
    further = fit_columns(further.set_axis(lines), title, taken).set_axis(lines.index)
    listing.table = table.join(further.reindex(table.index, fill_value=""))
