"""Numbers from a column of text, as people keep them. What is ambiguous is refused."""

import re

import numpy as np
import pandas as pd

from oscc_tl.data.no_value import without_value
from oscc_tl.messages.errors import UserError, some_of
from oscc_tl.storage.names import identity

_PLAIN = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d{1,2})?")
# 1,234.5 and 1.234,5 and 1 234 and 1,234,567 can each be read in one way only.
_GROUPED = re.compile(r"([+-]?[1-9]\d{0,2}([ '’.,])\d{3}(?:\2\d{3})*)((?!\2)[.,]\d+)?")
_EITHER = r"[+-]?[1-9]\d{0,2}[.,]\d{3}"
_WITH_UNIT = re.compile(r"([^a-z]*\d\+?) ?([^\W\d_]+[23]?(?:[ /.][^\W\d_]+[23]?)*)")
_BOUND = re.compile(r"(?i)^(?:[<>≤≥]=?|over|under) ?(?=\d)|(?<=\d) ?(?:\+|(?:or|and) [a-z]+)$")
# As registries write "unknown" or "does not apply": 98, 888, 990, 99.9, -1.
_CODE = r"9[7-9]|9+[89]\d|99+\.9+|8{2,}|7{2,}|-([1789]|88|77)"
# Among fewer numbers, none can be said to stand apart.
_FEWEST_USUAL = 10
# Units of one quantity differ by more than this factor, and cohorts by less.
_OTHER_UNIT = 6
_FEWEST_FOR_A_MEDIAN = 5


def _number(text: str) -> float:
    if text.isascii() and text.isdigit():
        return float(text)
    text = identity(text).replace("−", "-").removesuffix("%").strip()
    if not _PLAIN.fullmatch(text) and (grouped := _GROUPED.fullmatch(text)):
        text = grouped[1].replace(grouped[2], "") + (grouped[3] or "")
    return float(text.replace(",", ".")) if _PLAIN.fullmatch(text) else np.nan


def numbers_among(cells: pd.Series) -> pd.Series:
    """NaN for a blank, and for text."""
    return cells.map({text: _number(text) for text in cells.unique()}).astype(float)


def stated(cells: pd.Series) -> pd.Series:
    """Blank where a cell says that it has no value. 999 does so only far beyond the others."""
    numbers = numbers_among(cells)
    blank = without_value(cells) | _matching(numbers, "-99+|999+")
    least, most = numbers[~blank].min(), numbers[~blank].max()
    plausible = numbers.between(2 * least - most if least < 0 else 0, 2 * most - least)
    return cells.mask(blank & ~plausible, "")


def _matching(numbers: pd.Series, pattern: str) -> pd.Series:
    matches = re.compile(pattern).fullmatch
    return numbers.isin([number for number in numbers.unique() if matches(f"{number:.12g}")])


def without_unit(cells: pd.Series) -> tuple[pd.Series, str]:
    """The bare cells and their unit, if most end in one, as '67 years' does, and no other."""
    texts = [text for text in cells.unique() if text]
    found = {text: _WITH_UNIT.fullmatch(identity(text)) for text in texts if not text.isdigit()}
    units = {text: match[2] for text, match in found.items() if match}
    kinds = {re.sub(r"s\b", "", unit) for unit in units.values()}
    if len(kinds) != 1 or 2 * len(units) <= len(texts):
        return cells, ""
    bare = {text: match[1] for text, match in found.items() if match}
    return cells.map(lambda text: bare.get(text, text)), max(units.values(), key=len)


def at_their_bounds(cells: pd.Series) -> pd.Series:
    """'>89' and '90+' as 89 and 90."""
    return cells.map({text: _BOUND.sub("", text) for text in cells.unique()})


def examples(cells: pd.Series, owners: pd.Series) -> str:
    """Each distinct cell, with the first patient or file that has it."""
    first = cells.drop_duplicates()
    return some_of([f"'{cell}' ({owners[row]})" for row, cell in first.items()])


def read_numbers(cells: pd.Series, column: str, owners: pd.Series) -> pd.Series:
    """NaN for a blank. `owners` names each cell's patient or file."""
    cells = without_unit(cells)[0]
    numbers = numbers_among(cells)
    if (text := numbers.isna() & (cells != "")).any():
        raise UserError(
            f"The column {column} has text among its numbers: {examples(cells[text], owners)}. "
            "Write a plain number, with the same unit in every cell or in none, or leave the cell "
            "blank."
        )
    distinct = cells.drop_duplicates()
    _refuse_doubtful_signs(distinct, numbers[distinct.index], column, owners)
    _refuse_codes(cells, numbers, column, owners)
    return numbers


def _refuse_doubtful_signs(
    cells: pd.Series, numbers: pd.Series, column: str, owners: pd.Series
) -> None:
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


def _refuse_codes(cells: pd.Series, numbers: pd.Series, column: str, owners: pd.Series) -> None:
    like_codes = _matching(numbers, _CODE)
    usual = numbers[~like_codes].dropna()
    below = (numbers < 0) & (usual.min() >= 0) & (usual.nunique() > _FEWEST_USUAL)
    codes = like_codes & (below | (numbers > 2 * usual.max() - min(usual.min(), 0)))
    # One patient's 98 may well be a measurement.
    suspect = owners[codes].nunique() > 1 or (numbers[codes] > 100).any()
    if suspect and len(usual) >= _FEWEST_USUAL:
        raise UserError(
            f"The column {column} runs from {usual.min():g} to {usual.max():g}, apart from what "
            f"look like a registry's codes: {examples(cells[codes], owners)}. Blank them, or "
            f"write a true value with another decimal, such as {numbers[codes].iloc[0] + 0.01:g}."
        )


def refuse_other_unit(numbers: pd.Series, usual: float | None, column: str) -> None:
    """Of a new set's column, whose typical value in training was `usual`."""
    known = numbers.dropna()
    if len(known) < _FEWEST_FOR_A_MEDIAN or not usual or min(usual, known.median()) <= 0:
        return
    factor = max(known.median() / usual, usual / known.median())
    if factor > _OTHER_UNIT and max((known > usual).mean(), (known < usual).mean()) >= 0.8:
        raise UserError(
            f"The column {column} has a median of {known.median():g}, where the run's patients had "
            f"about {usual:.3g}. Give it in the unit that the run was trained with."
        )
