"""Which of a sheet's columns plainly describe patients, and so cannot name one.

In doubt a column is neither a measurement nor a category: the user can still name it.
"""

import re
from typing import Literal

import numpy as np
import pandas as pd

from oscc_tl.data.no_value import without_value

Kind = Literal["measurement", "category"]

_FEWEST_SHARING = 3
_MOST_GRADES = 6
_MOST_WORDS = 10
_OLDEST = 120
# Not 007, which is an identifier. The decimal sign may be a comma.
_NUMBER = re.compile(r"[+-]?(?!0\d)\d*[.,]?\d+(?:[eE][+-]?\d+)?")
_PERSONAL_HEADER = re.compile(
    r"\b(u?u?ids?|mrn|nhs|ssn|uhid|(number|num|no|nr)(?! of)|ref|dob|born|dated?|datum|fecha|nom"
    r"|nombre|initials|zip|plz|tel|notes?|text|file|folder|by|dr|gp|town|city|village|street)\b|#"
    r"|name|nummer|identif|accession|barcode|birth|phone|post ?(al )?code|address|mail|remark"
    r"|[ck]omm?ent|merkung|remarq|observa[ct]i|descri|contact"
    r"|doctor|surgeon|ologist|physician|clinician|consultant|reviewer|operator|technician"
    r"|^(pa[tcz]iente?|pt|case|subject|participant|person|slide|specimen|sample|biopsy|block"
    r"|record)s?( code| key)?$"
)
# Under a heading that ends otherwise, a word may be a person's name.
_DESCRIBING_WORD = re.compile(
    r"(sub)?site|locat?ion|locali[sz]ation|organ|tissue|side|laterality|histology|diagnosis"
    r"|(sub)?type|class|stage|grade|differentiation|status|margins?|invasion|pattern|smok(er|ing)"
    r"|tobacco|alcohol|betel|quid|areca|habits?|sex|gender|race|ethnicity|treatment|\w*therapy"
    r"|hospital|cent(er|re)|cohort|country|scanner|camera|stain|magnification|batch|lab|hpv|p16"
)
_CODES_HEADER = re.compile(r"site|hospital|clinic\b|cent(er|re)|scanner|batch|code|ward|lab\b")
_MEASURE_HEADER = re.compile(
    r"\b(age|days|weeks|months|years|mm|cm|kg|ml|size|depth|height|weight|count|survival)\b"
)
# These say nothing of who has them, even if only one does.
_STANDARD_VALUE = re.compile(
    r"(?i)[mfyn]|(fe)?male|yes|no|true|false|left|right|pos(itive)?|neg(ative)?|present|absent"
    r"|never|former|current|low|high|well|moderate|poor|none|other|[-–]|\d?\++|\d{1,3} ?[x×]"
    r"|(stage |grade )?(\d|i{1,3}|iv)[a-c]?|[ycpr]{0,2}([tnmg]([0-4x]|is)[a-d]? ?)+"
)
_SHORT_PHRASE = re.compile(r"[\w<>=≤≥+%()'’–-]{1,30}([ /][\w<>=≤≥+%()'’&–-]{1,30}){0,3}")
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_DATE = re.compile(rf"(?i)\d[-./]\d\d?[-./]\d|\d\W?{_MONTH}|\b{_MONTH}[a-z]*\W?\d")
_PERSONAL_VALUE = re.compile(r"(?i)\d{4}|\D\d{3}|\d\D+\d+\D+\d|\d/\d|\b(dr|mr|mrs|ms|prof)\b")


def number_in(text: str) -> float:
    return float(text.replace(",", ".")) if _NUMBER.fullmatch(text.strip()) else np.nan


def holds_date(text: str) -> bool:
    return bool(_DATE.search(text))


def _words(header: str) -> str:
    return " ".join(re.findall(r"[^\W_]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header))).lower()


def names_people(header: str) -> bool:
    """Whether the header alone tells of identifiers, names, dates or remarks."""
    return bool(_PERSONAL_HEADER.search(_words(header)))


def names_codes(header: str) -> bool:
    """Whether it tells of hospitals, scanners or the like, whose numbers measure nothing."""
    return bool(_CODES_HEADER.search(_words(header)))


def names_no_one(header: str, value: str) -> bool:
    """Whether it is certain that a category's value is no person's name."""
    if _STANDARD_VALUE.fullmatch(value) or not re.search(r"[^\W\d_]", value):
        return True
    last = _words(re.sub(r"\(.*\)", "", header)).rpartition(" ")[2]
    return not names_people(header) and bool(_DESCRIBING_WORD.fullmatch(last))


def column_kind(header: str, cells: pd.Series, owners: pd.Series) -> Kind | None:
    """None for an identifier, a name, a date or free text. `owners` has each cell's patient."""
    if names_people(header) or (holders := _holders(cells, owners)).empty:
        return None
    if not names_codes(header):
        if _is_measurement(_words(header), holders):
            return "measurement"
        # So many words may be the patients themselves, if the owners are their slides or tiles.
        if sum(not _STANDARD_VALUE.fullmatch(value) for value in holders.index) > _MOST_WORDS:
            return None
    plain = holders[_are_plain(holders)]
    # Remarks are written for a few patients, and in several words.
    if holders.sum() < owners.nunique() / 2:
        plain = plain[[" " not in v or bool(_STANDARD_VALUE.fullmatch(v)) for v in plain.index]]
    repeats = len(holders) <= max(2, 0.75 * holders.sum())
    return "category" if repeats and plain.sum() >= 0.75 * holders.sum() else None


def plain_values(cells: pd.Series, owners: pd.Series) -> list[str]:
    """Those of a category's values that may be shown: no remark, and nothing like a name."""
    holders = _holders(cells, owners)
    return [v for v in holders.index[_are_plain(holders)] if names_no_one(str(cells.name), v)]


def _holders(cells: pd.Series, owners: pd.Series) -> pd.Series:
    """How many owners have each value."""
    pairs = pd.DataFrame({"value": cells.str.strip().to_numpy(), "owner": owners.to_numpy()})
    counts = pairs.drop_duplicates()["value"].value_counts()
    return counts[~without_value(counts.index.to_series())]


def _are_plain(holders: pd.Series) -> list[bool]:
    return [
        bool(_STANDARD_VALUE.fullmatch(value))
        or (
            count >= _FEWEST_SHARING
            and bool(_SHORT_PHRASE.fullmatch(value))
            and not (_PERSONAL_VALUE.search(value) or holds_date(value))
        )
        for value, count in holders.items()
    ]


def _is_measurement(words: str, holders: pd.Series) -> bool:
    numbers = holders.index.map(number_in).to_numpy(float)
    counts, numbers = holders[np.isfinite(numbers)], numbers[np.isfinite(numbers)]
    if counts.sum() < 0.75 * holders.sum():
        return False
    whole, largest = (numbers % 1 == 0).all(), np.abs(numbers).max()
    if whole and len(numbers) <= _MOST_GRADES and largest < 10:
        return False
    if _MEASURE_HEADER.search(words):
        # Beyond lie a spreadsheet's dates.
        return largest < 20_000 and not ((numbers >= 1900) & (numbers <= 2100)).all()
    if largest >= 1000 or holders.index.str.fullmatch(r"0\d+").any():
        return False
    if not whole or len(numbers) < 0.9 * counts.sum():
        return True
    # Each has their own whole number. Ages may; so do serial numbers, which lie close together.
    return largest <= _OLDEST and np.ptp(numbers) >= 2 * len(numbers)
