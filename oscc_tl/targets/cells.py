"""Numbers and events from a column of text, as people keep them. What is ambiguous is refused."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from oscc_tl.data.labels import natural_order
from oscc_tl.data.no_value import without_value
from oscc_tl.storage.names import identity
from oscc_tl.terminal.errors import UserError, some_of

_PLAIN = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d{1,2})?")
# 1,234.5 and 1.234,5 and 1 234 and 1,234,567 can each be read in one way only.
_GROUPED = re.compile(r"([+-]?[1-9]\d{0,2}([ '’.,])\d{3}(?:\2\d{3})*)((?!\2)[.,]\d+)?")
_EITHER = r"[+-]?[1-9]\d{0,2}[.,]\d{3}"

_HAPPENED = re.compile(
    r"dead|deceased|died|death|expired|(dead|died) (of|with|from) (disease|tumou?r|cancer)|dod"
    r"|event|relapsed?|recurred|recurrence|progressed|progression|recurred/progressed|transformed"
)
_CENSORED = re.compile(
    r"alive|living|censored|lost( to follow.?up)?|ltfu|ned|alive,? (without|no) disease"
    r"|no (event|relapse|recurrence|progression)|(disease|event|relapse|progression|tumou?r).?free"
)
_FLAGS = dict.fromkeys(("1", "yes", "y", "true", "ja", "oui", "sí", "si", "sim", "wahr"), 1.0)
_FLAGS |= dict.fromkeys(("0", "no", "n", "false", "nein", "non", "não", "falsch"), 0.0)
# Under such a header, 1 or yes may well mean that there was no event.
_REVERSING_HEADER = re.compile(r"(?i)cens|alive|living|survived|survivor|(survival|free)\W*$")


def _number(text: str) -> float:
    text = identity(text).replace("−", "-").removesuffix("%").strip()
    if not _PLAIN.fullmatch(text) and (grouped := _GROUPED.fullmatch(text)):
        text = grouped[1].replace(grouped[2], "") + (grouped[3] or "")
    return float(text.replace(",", ".")) if _PLAIN.fullmatch(text) else np.nan


def numbers_among(cells: pd.Series) -> pd.Series:
    """NaN for a blank, and for text."""
    return cells.map({text: _number(text) for text in cells.unique()}).astype(float)


def stated(cells: pd.Series) -> pd.Series:
    """Blank where a cell says that it has no value. 999 does so only far beyond the others."""
    numbers, blank = numbers_among(cells), without_value(cells) | cells.str.fullmatch("-99+|999+")
    least, most = numbers[~blank].min(), numbers[~blank].max()
    plausible = numbers.between(2 * least - most if least < 0 else 0, 2 * most - least)
    return cells.mask(blank & ~plausible, "")


def examples(cells: pd.Series, owners: pd.Series) -> str:
    """Each distinct cell, with the first patient or file that has it."""
    first = cells.drop_duplicates()
    return some_of([f"'{cell}' ({owners[row]})" for row, cell in first.items()])


def read_numbers(cells: pd.Series, column: str, owners: pd.Series) -> pd.Series:
    """NaN for a blank. `owners` names each cell's patient or file."""
    numbers = numbers_among(cells)
    if (text := numbers.isna() & (cells != "")).any():
        raise UserError(
            f"The column {column} has text among its numbers: {examples(cells[text], owners)}. "
            "Write a plain number, without a unit or a date, or leave the cell blank."
        )
    percent = cells.str.endswith("%")
    if percent.any() and numbers[~percent].between(0, 1, "right").any():
        mixed = pd.concat([cells[percent][:1], cells[~percent & numbers.between(0, 1, "right")]])
        raise UserError(
            f"The column {column} may mix percentages and shares: {examples(mixed, owners)}. "
            "Write them all alike."
        )
    for sign in ",.":
        marked = cells.str.contains(sign, regex=False)
        either = marked & cells.str.fullmatch(_EITHER)
        if not either.any():
            continue
        decimal = cells[marked & ~either].map(lambda text: bool(_PLAIN.fullmatch(text)))
        # Three decimals are common after a point, but not beside larger whole numbers.
        if not decimal.any() and (sign == "," or numbers[~marked].max() > numbers[either].max()):
            raise UserError(
                f"In the column {column}, '{sign}' may mark decimals or thousands: "
                f"{examples(cells[either], owners)}. Write thousands without a separator, and "
                "decimals with a point or with other than three digits."
            )
    return numbers


def _event(text: str, flags_count: bool) -> float:
    """A word decides, even after a code, as in 2:Dead. Else a code of 1 or 0 does."""
    code, _, words = re.sub(r"^(\d+)\s*[:=,-]\s*", r"\1\n", identity(text)).rpartition("\n")
    if _HAPPENED.fullmatch(words) or _CENSORED.fullmatch(words):
        return float(bool(_HAPPENED.fullmatch(words)))
    return _FLAGS.get(words, _FLAGS.get(code, np.nan)) if flags_count else np.nan


def read_events(cells: pd.Series, column: str, named: Sequence[str] = ()) -> pd.Series:
    """1 for an event, 0 for a censored time, NaN for a blank. `named` values are the events."""
    values = natural_order(set(cells.unique()) - {""})
    if named:
        events = set(map(identity, named))
        if events.isdisjoint(map(identity, values)):
            raise UserError(
                f"The column {column} holds {some_of(values, 8)}, and none of --event-values. "
                "Name one of those."
            )
        return cells.map({value: float(identity(value) in events) for value in values})
    meanings = {value: _event(value, not _REVERSING_HEADER.search(column)) for value in values}
    if np.isnan(list(meanings.values())).any():
        raise UserError(
            f"The column {column} holds {some_of(values, 8)}, which does not say for certain who "
            "had the event. Name the values that mean it, such as "
            f"--event-values {values[-1]!r}. All others then count as censored."
        )
    return cells.map(meanings).astype(float)
