"""A row that names several slides, in numbered columns or in one cell, becomes a row for each."""

import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from oscc_tl.data.patients import find_patients
from oscc_tl.data.sheet.places import tail_of
from oscc_tl.data.sheet.readings import Reading, which_column
from oscc_tl.data.tables.headings import names_parts, unnumbered
from oscc_tl.data.tables.spreadsheet import as_text
from oscc_tl.storage.names import unpadded

_SEPARATOR = re.compile(r"\s*[;,|\n]\s*")


def siblings_of(column: str, sheet: pd.DataFrame) -> list[str]:
    """Such as Slide 1 and Slide 2, itself among them."""
    return [name for name in sheet if unnumbered(name) == unnumbered(column)]


def _may_list(heading: str) -> bool:
    return names_parts(unnumbered(heading))


def with_first_of_lists(sheet: pd.DataFrame) -> pd.DataFrame:
    """Where every cell of a column lists slides, its first ones must tell how it is read."""
    for name in filter(_may_list, sheet.columns):
        cells = as_text(sheet[name])
        if cells.str.contains(r"[;|\n]|, ").mean() > 0.5:
            sheet = sheet.assign(**{name: cells.str.split(_SEPARATOR, n=1).str[0]})
    return sheet


def a_row_for_each_slide(
    sheet: pd.DataFrame, reading: Reading, columns: list[str], answer: Sequence[str], path: Path
) -> pd.DataFrame | None:
    """With all of the `columns` in the one that was read. None if each row names one slide."""
    key = reading.column
    if not (columns[1:] or _may_list(key)):
        return None
    cells = pd.concat([as_text(sheet[name]) for name in columns], ignore_index=True)
    listed = cells.str.contains(_SEPARATOR)
    # A file's own name may hold a comma.
    whole = cells[listed].map(lambda cell: unpadded(tail_of(cell, reading.parts or 1)))
    listed[whole.index[whole.isin(reading.place.coded[1])]] = False
    if not (listed.any() or (columns[1:] and (reading.of_file < 0).any())):
        return None
    for name in answer if columns[1:] else ():
        if len(alike := siblings_of(name, sheet)) > 1:
            raise which_column(
                f"{path} has both {' and '.join(columns)}, and {' and '.join(alike)}, so it is not "
                "certain which answer is whose. Give each slide a row, or read only one column "
                "with --id-column.",
                columns,
            )
    slides = pd.concat([cells[~listed], cells[listed].str.split(_SEPARATOR).explode()])
    # A row without any slide stays, once.
    slides = slides[(slides != "") | (slides.index < len(sheet))]
    slides = slides.set_axis(slides.index % len(sheet)).sort_index(kind="stable")
    first = slides.mask(slides == "").groupby(level=0).transform("first").fillna("")
    kept = (slides != "") | (first == "")
    slides, first = slides[kept], first[kept]
    rows = sheet.drop(columns=columns).iloc[slides.index].assign(**{key: slides.to_numpy(object)})
    if find_patients(sheet.columns.difference(columns), lambda name: as_text(sheet[name])) is None:
        rows["patient id"] = first.to_numpy(object)
    turns = zip(rows.index, slides.groupby(level=0).cumcount(), strict=True)
    return rows.set_axis([f"{line}, slide {n + 1}" if n else str(line) for line, n in turns])
