"""The words that people, registries and programs write for "no value"."""

import re
from collections.abc import Collection

import pandas as pd

from oscc_tl.storage.names import identity

_WORDS = re.compile(
    r"|[-–—?_*/]+|n[ ./]*a|nan|nat|null|-99+"
    r"|#(n/a|nv|ref!|value!|div/0!|name\?|num!|null!)"
    r"|unk(nown)?|missing|pending|tb[cd]|blank(\(s\))?|empty|unavailable|unspecified|discrepancy"
    r"|(not|cannot be) ?(yet )?(available|applicable|reported|evaluated|evaluable|assessed|known"
    r"|assessable|determined|done|tested|performed|recorded|stated|specified|given|collected"
    r"|provided|asked|documented|allowed to collect)|no (data|value|information|result)"
    r"|(data|value) (missing|not available)"
    # REDCap's codes, and a grade or stage that could not be assessed.
    r"|nask|asku|navu?|msk|(grade |stage )x|[cp]?[gtnm]x"
    r"|k\. ?a|unbekannt|inconnue?|desconocid[oa]|desconhecid[oa]|sconosciut[oa]|onbekend"
)
_HOLDS_A_VALUE = re.compile("[1-8]")
# Each is a finding in one sheet and a gap in another.
_DOUBTFUL = frozenset(
    {"none", "nil", "nd", "n.d", "n/d", "ni", "nk", "99", "999", "-9", "undetermined"}
)
# A finding and its lack leave no room for a third answer.
_WHOLE_ANSWERS = (
    *({"yes", "no"}, {"y", "n"}, {"true", "false"}, {"present", "absent"}),
    *({"ja", "nein"}, {"oui", "non"}, {"sim", "não"}, {"sí", "no"}, {"si", "no"}),
)
_DENIAL = re.compile(r"(?:not|não|nao|nicht|sem|sin|no(?= \w+[ai]d[oa]$))[ _-](.+)")


def means_no_value(text: str) -> bool:
    """True of an empty cell too."""
    if _HOLDS_A_VALUE.search(text):
        return False
    word = identity(text).strip("'[]<> ")
    word = word[1:-1] if word.startswith("(") else word
    return any(map(_WORDS.fullmatch, (word, word.replace("_", " ").replace("-", " "))))


def without_value(cells: pd.Series) -> pd.Series:
    """Which cells are empty or say so. Beside a +, a dash is a finding."""
    values = set(cells.unique())
    findings = {"-", "–"} if values & {"+", "++", "+++"} else set()
    return cells.isin([value for value in values - findings if means_no_value(value)])


def doubtful(classes: Collection[str]) -> set[str]:
    """Those that may mean no value. "Not informed" does, and "Not detected" does not."""
    words = set(map(identity, classes))
    pair = next((pair for pair in _WHOLE_ANSWERS if pair <= words), None)

    def is_doubtful(word: str) -> bool:
        denied = _DENIAL.fullmatch(word)
        lone = denied and len(words) > 2 and not any(denied[1] in w for w in words - {word})
        return word in _DOUBTFUL or bool(lone or (pair and word not in pair))

    return {name for name in classes if is_doubtful(identity(name))}
