"""A row that names several slides, in numbered columns or in one cell, becomes a row for each."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from oscc_tl.data.patients import find_patients
from oscc_tl.data.sheet.readings import Reading
from oscc_tl.data.tables.headings import names_parts, unnumbered
from oscc_tl.data.tables.spreadsheet import as_text
from oscc_tl.terminal.errors import UserError

_SEPARATOR = re.compile(r"\s*[;,|\n]\s*")


def siblings_of(column: str, sheet: pd.DataFrame) -> list[str]:
    """Such as Slide 1 and Slide 2, itself among them."""
    return [name for name in sheet if unnumbered(name) == unnumbered(column)]


def a_row_for_each_slide(
    sheet: pd.DataFrame, reading: Reading, columns: list[str], answer: Sequence[str], path: Path
) -> pd.DataFrame | None:
    """With all of the `columns` in the one that was read. None if each row names one slide."""
    key = reading.column
    if (reading.of_file >= 0).all() or not (columns[1:] or names_parts(unnumbered(key))):
        return None
    cells = pd.concat([as_text(sheet[name]) for name in columns], ignore_index=True)
    whole = np.pad(reading.of_row >= 0, (columns.index(key) * len(sheet), len(cells)))
    listed = ~whole[: len(cells)] & cells.str.contains(_SEPARATOR)
    if not (columns[1:] or listed.any()):
        return None
    for name in answer if columns[1:] else ():
        if len(alike := siblings_of(name, sheet)) > 1:
            raise UserError(
                f"{path} has both {' and '.join(columns)}, and {' and '.join(alike)}, so it is not "
                "certain which answer is whose. Give each slide a row, or read only one column "
                "with --id-column."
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
