"""Groups: the images that must stay on one side of a split."""

import re
import time

import numpy as np
import pandas as pd
import regex

from oscc_tl.data.labels import natural_order, unify_spellings
from oscc_tl.data.listing import NAME, Listing
from oscc_tl.data.patients import tied
from oscc_tl.leakage.copies import families_of
from oscc_tl.messages.errors import UserError, some_of
from oscc_tl.messages.notices import notice

PATTERN_SECONDS = 2
# The column in which a manifest that we write keeps the pattern that made its groups.
GROUP_PATTERN = "group_pattern"
_NUMBERED = re.compile(r"(.*?)([0-9]+)([^0-9/]*)\.[^./]+", re.DOTALL)


def apply_grouping(listing: Listing, pattern: str | None, blocks: int | None) -> None:
    """Replace the listing's groups by those that a flag asks for."""
    if pattern is not None and blocks is not None:
        raise UserError("Give only one of --group-pattern and --group-blocks.")
    if pattern is not None:
        if missed := group_where_found(listing, pattern):
            raise UserError(
                f"--group-pattern {pattern} finds nothing in {some_of(missed, 3)}. "
                "Change it so that it finds the patient or slide in every path. "
                "To ignore upper and lower case, start it with (?i)."
            )
    elif blocks is not None:
        listing.table["group"] = _by_blocks(listing.table[NAME].tolist(), blocks)
        listing.grouping = notice("by_blocks", count=blocks)
    if pattern is not None or blocks is not None:
        listing.keep_patients_whole()


def note_pattern(listing: Listing, pattern: str | None) -> None:
    """For a command that writes a manifest, so that a run on it can group new files alike."""
    if pattern is not None:
        listing.table[GROUP_PATTERN] = pattern


def group_where_found(listing: Listing, pattern: str) -> list[str]:
    """Group the files in whose names the pattern finds something, and return the others' names."""
    names = listing.table[NAME]
    found = pd.Series(found_by_pattern(names.tolist(), pattern), names.index)
    if (found != "").any():
        listing.table["group"], notes = unify_spellings(found, "groups")
        listing.warnings += notes
        listing.grouping = notice("by_pattern", pattern=pattern)
    return names[found == ""].tolist()


def grouping_advice(table: pd.DataFrame) -> str:
    for name in table:
        if re.search("patient|slide|case|subject|specimen", name, re.IGNORECASE):
            return f"If the manifest's column {name} says what belongs together, name it group."
    return "Add a manifest column named group, or give --group-pattern or --group-blocks."


def found_by_pattern(names: list[str], pattern: str) -> list[str]:
    try:
        expression = regex.compile(pattern)
    except regex.error as error:
        raise UserError(f"--group-pattern is not a regular expression: {error}.") from error
    allowed = PATTERN_SECONDS + len(names) / 10_000
    deadline, matches = time.process_time() + allowed, []
    for name in names:
        try:
            matches.append(expression.search(name, timeout=max(deadline - time.process_time(), 0)))
        except TimeoutError:
            raise UserError(
                f"--group-pattern {pattern} passed its limit of {allowed:.0f} seconds at {name}. "
                "Simplify it: a repeat inside a repeat, such as (a+)+, can search for ever."
            ) from None
    return ["-".join(filter(None, m.groups() or [m[0]])) if m else "" for m in matches]


def _by_blocks(names: list[str], size: int) -> list[str]:
    if size < 2:
        raise UserError("--group-blocks must be at least 2.")
    groups = []
    for name in names:
        if not (match := _NUMBERED.fullmatch(name)):
            raise UserError(
                f"--group-blocks needs a number in every file name, and {name} has none. "
                "Use --group-pattern, or a manifest with a group column."
            )
        first = max(int(match[2]) - 1, 0) // size * size + 1
        groups.append(f"{match[1]}{first}-{first + size - 1}{match[3]}")
    return groups


def join_families(table: pd.DataFrame, pairs: np.ndarray) -> tuple[pd.Series, pd.Series]:
    """Each row's group, and the family that these pairs of rows put it in, if any.

    A row without a group takes that of its family or, if that is unclear, a new one.
    """
    family = families_of(len(table), pairs)
    related = pd.Series(np.isin(family, family[pairs.ravel()]), table.index)
    families = pd.Series("", table.index)
    families[related] = "family-" + table["digest"][related].groupby(family[related]).transform(
        "min"
    )
    given = table["group"][related].where(table["group"] != "").groupby(families[related])
    own = given.transform("first").where(given.transform("nunique") == 1, families)
    return table["group"].mask(related & (table["group"] == ""), own).astype(str), families


def keep_families_together(
    table: pd.DataFrame, pairs: np.ndarray
) -> tuple[pd.DataFrame, list[str]]:
    """Groups that share a picture are tied, and remain two. Also gives the names of each set."""
    groups, families = join_families(table, pairs)
    table = table.assign(group=groups)
    shared = groups[families != ""].groupby(families).unique()
    sets = {some_of(natural_order(names), 3, " and ") for names in shared if len(names) > 1}
    return tied(table, families), natural_order(sets)
