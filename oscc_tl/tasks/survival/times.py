"""Lengths of time and dates, and the unit that a heading states."""

import math
import re
from collections.abc import Mapping

import pandas as pd

from oscc_tl.data.column_kinds import holds_date
from oscc_tl.messages.errors import UserError
from oscc_tl.storage.names import heading_words, identity
from oscc_tl.tasks.cells import examples, numbers_among

A_YEAR = {"days": 365, "weeks": 52, "months": 12, "years": 1}
_SHORT = {"days": "d", "weeks": "wks?", "months": "mos?|mths?|mnths?", "years": "yrs?|y"}
_LONGEST_LIFE = 120

# A workbook counts days from here. These counts are of the years 1968 to 2064.
_DAY_ZERO, _SERIALS = pd.Timestamp("1899-12-30"), (25_000, 60_000)
_YEARS = (1900, 2100)
_DATE_WORDS, _SPAN_WORDS = {"date", "datum", "fecha"}, {"time", "from", "since", "to", "interval"}
_CLOCK = r"(?i)[ t]+\d\d?:\d\d.*$"
# Each order of day, month and year, with the ways in which it is written.
_ORDERS = {
    "year first": ("%Y-%m-%d", "%Y%m%d"),
    "day first": ("%d-%m-%Y", "%d-%m-%y", "%d%m%Y"),
    "month first": ("%m-%d-%Y", "%m-%d-%y", "%m%d%Y"),
    "named": ("%d-%b-%Y", "%d-%b-%y", "%b-%d-%Y", "%b-%d-%y", "%Y-%b-%d"),
}


def unit_in(heading: str) -> str:
    """The one unit that it states, or "". "5-year" and "day of surgery" state none."""
    if re.search(r"[/*×÷] ?\d", heading):  # As in days/30.
        return ""
    words, found = heading_words(heading), set()
    bracketed = re.findall(r"[(\[]\s*(?:in )?(\w+)\.?\s*[)\]]", identity(heading))
    for before, word in zip(["", *words], words, strict=False):
        for unit, short in _SHORT.items():
            if word in bracketed and re.fullmatch(f"{unit}?|{short}", word):
                return unit
            names_it = word.endswith(unit) or (len(word) > 1 and re.fullmatch(short, word))
            if names_it and not re.fullmatch(r"\d+|two|three|five|ten", before):
                found.add(unit)
    return found.pop() if len(found) == 1 else ""


def is_credible(unit: str, times: pd.Series) -> bool:
    return not unit or not times.max() > _LONGEST_LIFE * A_YEAR[unit]


def holds_dates(cells: pd.Series) -> bool:
    """Also as the numbers 20190314 and 43538, as bare years, or where the heading says so."""
    distinct = pd.Series(cells[cells != ""].unique(), dtype=str)
    numbers = numbers_among(distinct)
    if numbers.isna().any():
        return bool(distinct[numbers.isna()].map(holds_date).sum() > len(distinct) / 2)
    words = set(heading_words(heading := str(cells.name)))
    if words & _DATE_WORDS and not (words & _SPAN_WORDS or unit_in(heading)):
        return True
    spans = ((_SERIALS[0], math.inf), *([_YEARS] if len(distinct) > 2 else []))
    return len(distinct) > 0 and any(numbers.between(*span).mean() > 0.9 for span in spans)


def _in_each_order(cells: pd.Series) -> dict[str, pd.Series]:
    """The day's number, or NaN, for each cell that is not blank."""
    distinct = pd.Series(cells[cells != ""].unique(), dtype=str)
    texts = distinct.str.replace(_CLOCK, "", regex=True).str.strip(" .")
    texts = texts.str.replace(r"[\s/.,-]+", "-", regex=True)
    texts = texts.str.replace(r"(?i)(?<=\d)(?:st|nd|rd|th)\b", "", regex=True)
    texts = texts.str.replace(r"(?i)([a-z]{3})[a-z]*", r"\1", regex=True)
    # A spreadsheet drops the first zero of 03042019.
    packed = texts.where(texts.str.fullmatch(r"\d{7,8}")).str.zfill(8)
    serials = numbers_among(distinct) // 1
    found = {"counted": serials.where(serials.between(*_SERIALS))}
    for order, forms in _ORDERS.items():
        days = pd.Series(float("nan"), texts.index)
        for form in forms:
            fitting = texts if "-" in form else packed
            dates = pd.to_datetime(fitting, format=form, errors="coerce")
            dates = dates.where(dates.dt.year.between(*_YEARS))
            days = days.fillna((dates - _DAY_ZERO).dt.days)
        found[order] = days
    return {order: days.set_axis(distinct) for order, days in found.items()}


def read_dates(columns: Mapping[str, pd.Series], owners: pd.Series) -> list[pd.Series]:
    """Each column as days, with NaN for a blank. One that shows its order settles the others'."""
    readings = {name: _whole_readings(cells, name, owners) for name, cells in columns.items()}
    shown = {next(iter(own)) for own in readings.values() if len(own) == 1}
    days = []
    for name, own in readings.items():
        first, *others = [own[order] for order in own if order in shown] or own.values()
        if unclear := [cell for other in others for cell in other.index[other != first]]:
            raise UserError(
                f"In the column {name}, '{unclear[0]}' may have the day or the month first. Write "
                "the dates as 2019-03-14, or give the workbook in which they are dates."
            )
        days.append(columns[name].map(first).astype(float))
    return days


def _whole_readings(cells: pd.Series, column: str, owners: pd.Series) -> dict[str, pd.Series]:
    """The orders in which every cell is a date."""
    readings = _in_each_order(cells)
    if whole := {order: days for order, days in readings.items() if days.notna().all()}:
        return whole
    # A spreadsheet turns 03/04 into a date its own way round, and leaves 25/04 as text.
    best = max(readings.values(), key=pd.Series.count)
    odd = cells[cells.isin(best.index[best.isna()])]
    raise UserError(
        f"The column {column} has cells that are no whole date, or are not written as its others "
        f"are: {examples(odd, owners)}. Write every date as 2019-03-14, and check that day and "
        "month have not changed places."
    )
