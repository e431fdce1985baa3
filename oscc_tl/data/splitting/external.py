"""The external cohort: patients who leave the listing before anything is planned or fitted."""

from collections.abc import Sequence

import pandas as pd

from oscc_tl.data.labels import column_named, natural_order
from oscc_tl.data.listing import Listing
from oscc_tl.data.patients import PATIENT, linked, ties_of
from oscc_tl.data.splitting.strata import StrataSettings, with_own_strata
from oscc_tl.messages.errors import UserError, some_of, suggestion
from oscc_tl.storage.names import identity


def external_values(rules: Sequence[str]) -> list[tuple[str, str]]:
    """Each rule's column and value."""
    pairs = [(rule.partition("=")[0].strip(), rule.partition("=")[2].strip()) for rule in rules]
    for rule, pair in zip(rules, pairs, strict=True):
        if not all(pair):
            raise UserError(
                f"--external '{rule}' needs the form COLUMN=VALUE. For two hospitals, give "
                "--external site=A site=B."
            )
    return pairs


def cells_with(table: pd.DataFrame, column: str, value: str) -> pd.Series:
    """Those of a column that have this value, however they spell it."""
    cells = table[column_named(table, column, "--external")]
    return cells[cells.isin([cell for cell in cells.unique() if identity(cell) == identity(value)])]


def is_external(table: pd.DataFrame, rules: Sequence[str]) -> pd.Series:
    chosen = pd.Series(False, table.index)
    for column, value in external_values(rules):
        if (found := cells_with(table, column, value)).empty:
            values = natural_order(set(table[column_named(table, column, "--external")]) - {""})
            hint = suggestion(value, values) if values else "The column is empty."
            raise UserError(f"--external: no usable file has the {column} '{value}'. {hint}")
        chosen[found.index] = True
    return chosen


def set_aside(listing: Listing, rules: Sequence[str], strata: StrataSettings) -> Listing:
    """Move the external rows into a listing of their own. What was left out stays counted here."""
    table, chosen = listing.table, is_external(listing.table, rules)
    if chosen.all():
        raise UserError(
            f"--external {' '.join(rules)} takes every file, and leaves none to train on. To score "
            "a finished run on them, use oscc-tl evaluate."
        )
    _refuse_patients_in_both(table, chosen)
    # Strata are cut again, or the external outcomes would have a say in the folds.
    listing.table, theirs = (
        with_own_strata(table[side].reset_index(drop=True), strata) for side in (~chosen, chosen)
    )
    return listing.of_rows(theirs)


def _refuse_patients_in_both(table: pd.DataFrame, chosen: pd.Series) -> None:
    # --ignore-groups empties the groups, and leaves the sheet's patients.
    names = [*ties_of(table), *([table[PATIENT]] if PATIENT in table else [])]
    together = linked(*names)
    both = (together != "") & (chosen.groupby(together).transform("nunique") > 1)
    if both.any():
        patients = names[0].where(names[0] != "", names[-1])[both]
        raise UserError(
            "These patients have files both in the external cohort and outside it: "
            f"{some_of(natural_order(patients), 10)}. Give all files of a patient one value in "
            "the column that --external names."
        )
