"""A column of patients, in a manifest or a sheet, and the groups that must share a side."""

from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd

from oscc_tl.data.labels import unify_spellings
from oscc_tl.data.no_value import without_value
from oscc_tl.data.tables.headings import patient_heading
from oscc_tl.leakage.copies import families_of

# The column in which a sheet's patients reach the listing.
PATIENT = "patient"
# Groups with one value here, which is the first one's name, are never parted.
KEPT_TOGETHER = "kept_together"
_FLAGS = {"0", "1", "y", "n", "yes", "no", "true", "false", "case", "control"}
_FEW = 5
# A name that says so itself, or the barcode of a TCGA participant.
_A_PATIENT = r"(?i)(patient|subject)[\W_]*\d+|TCGA-\w\w-\w{4}"


def find_patients(
    headings: Iterable[str], cells_of: Callable[[str], pd.Series]
) -> pd.Series | None:
    """The column that most surely names patients, with blanks for those who are unknown."""
    meanings = {name: meaning for name in headings if (meaning := patient_heading(name))}
    for name in sorted(meanings, key=lambda name: meanings[name][0]):
        cells = cells_of(name)
        cells = cells.mask(without_value(cells), "")
        values = {value.casefold() for value in cells.unique()} - {""}
        # "Case" may head a diagnosis, and "Hospital no" the sites.
        few = len(values) <= min(_FEW, (cells != "").sum() / 2)
        if not (values <= _FLAGS or (few and meanings[name][1])):
            return unify_spellings(cells, "patients")[0]
    return None


def groups_are_patients(table: pd.DataFrame) -> bool:
    if table["group"].drop_duplicates().str.fullmatch(_A_PATIENT).all():
        return True
    patients = find_patients(table, table.__getitem__)
    if patients is None or (table["group"] == "").all():
        return False
    known = patients != ""
    return bool(patients[known].groupby(table["group"][known]).nunique().max() == 1)


def with_whole_patients(table: pd.DataFrame, patients: pd.Series) -> pd.DataFrame | None:
    """The table with the patients as its groups; None if its own groups divide no patient."""
    groups, known = table["group"], patients != ""
    divided = groups[known].groupby(patients[known]).nunique() > 1
    if (groups[known] != "").all() and not divided.any():
        return None
    # An earlier group may hold several patients, as a slide of many cores does.
    return tied(table.assign(group=patients.where(known, groups)), groups)


def linked(*columns: pd.Series) -> pd.Series:
    """A name for each set of rows that a chain of equal cells connects. Blanks connect none."""
    sides = [(f"{n} " + names).where(names != "", "") for n, names in enumerate(columns)]
    first = sides[0]
    for side in sides[1:]:
        first = first.where(first != "", side)
    filled = [side.where(side != "", first) for side in sides]
    nodes, names = pd.factorize(pd.concat([first, *filled]), sort=True)
    own, *others = nodes.reshape(len(sides) + 1, -1)
    pairs = np.vstack([np.column_stack([own, other]) for other in others])
    return pd.Series(names[families_of(len(names), pairs)[own]], first.index)


def ties_of(table: pd.DataFrame) -> list[pd.Series]:
    return [table[name] for name in ("group", KEPT_TOGETHER) if name in table]


def tied(table: pd.DataFrame, names: pd.Series) -> pd.DataFrame:
    """Note that the groups which share one of these names stay on one side."""
    sets = linked(*ties_of(table), names)
    groups = table["group"].groupby(sets)
    several = groups.transform("nunique") > 1
    if not several.any():
        return table
    return table.assign(**{KEPT_TOGETHER: groups.transform("min").where(several, "")})


def with_ties_as_groups(table: pd.DataFrame) -> pd.DataFrame:
    if KEPT_TOGETHER not in table:
        return table
    ties = table[KEPT_TOGETHER]
    return table.assign(group=ties.where(ties != "", table["group"]))
