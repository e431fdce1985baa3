"""Who had the event. Which way round a column is kept is never guessed."""

import re
from collections.abc import Sequence

import pandas as pd

from oscc_tl.data.labels import natural_order
from oscc_tl.data.no_value import means_no_value
from oscc_tl.messages.errors import Question, UserError, some_of
from oscc_tl.storage.names import heading_words, identity

_EVENT = (
    r"dead|deceased|died|death|expired|event|relapsed?|recurred|recurrence|progressed"
    r"|progression|transformed|transformation"
)
_HAPPENED = re.compile(
    rf"{_EVENT}|(dead|died) (of|with|from) (disease|tumou?r|cancer)|dod|recurred/progressed"
)
_CENSORED = re.compile(
    r"alive|living|censored|lost( to follow.?up)?|ltfu|ned|alive,? (without|no) disease"
    r"|no (event|relapse|recurrence|progression)|(disease|event|relapse|progression|tumou?r).?free"
    r"|alive or dead tumou?r free"
)
_FLAGS = dict.fromkeys(("1", "yes", "y", "true", "ja", "oui", "sí", "si", "sim", "wahr"), True)
_FLAGS |= dict.fromkeys(("0", "no", "n", "false", "nein", "non", "não", "falsch"), False)
# Beside the event's name, these leave a heading's direction as it is.
_NEUTRAL = re.compile(
    r"os|[dprme]fs|[dp]fi|[dc]ss|overall|local|regional|distant|any|all|cause|malignant|disease"
    r"|cancer|tumou?r|specific|patient|is|has|had|of|from|status|flag|indicator|observed|occurred"
)
_CODED = re.compile(r"(\d+)\s*[:=,-]\s*(\D.*)")
# In a heading: "0=dead" or "dead=0".
_CODE_FIRST = re.compile(r"\b(\d)\s*[:=-]\s*([^\W\d][^\d,;/)\]]*)")
_CODE_LAST = re.compile(r"([^\W\d][^\d,;/(\[=]*)=\s*(\d)\b")


def _legend(heading: str) -> tuple[str, dict[str, str]]:
    """The heading without its key to the codes, and the word that the key gives each code."""
    first, last = _CODE_FIRST.search(heading), _CODE_LAST.search(heading)
    if last and not (first and first.start() < last.start()):
        words = {code: identity(word) for word, code in _CODE_LAST.findall(heading)}
        return _CODE_LAST.sub("", heading), words
    words = {code: identity(word) for code, word in _CODE_FIRST.findall(heading)}
    return _CODE_FIRST.sub("", heading), words


def _names_the_event(heading: str) -> bool:
    """And nothing that could turn it round, as "free" or "no" would."""
    asks = re.sub(r"(?i)\b(y(es)?[ /]+no?|no?[ /]+y(es)?|0/1|1/0)\b", "", heading, count=1)
    others = [word for word in heading_words(asks) if not _NEUTRAL.fullmatch(word)]
    return bool(others) and all(re.fullmatch(_EVENT, word) for word in others)


def _meanings(values: list[str], heading: str) -> dict[str, bool]:
    """Of those values that leave no doubt, whether each is the event."""
    heading, legend = _legend(heading)
    flags, meanings = _FLAGS if _names_the_event(heading) else {}, {}
    for value in values:
        word = legend.get(identity(value), identity(value))
        word = coded[2] if (coded := _CODED.fullmatch(word)) else word
        if _HAPPENED.fullmatch(word) or _CENSORED.fullmatch(word):
            meanings[value] = bool(_HAPPENED.fullmatch(word))
        elif word in flags:
            meanings[value] = flags[word]
    if len(legend) == 1 and set(map(identity, values)) == {"0", "1"}:
        # "0=dead" says what 1 is, too.
        told = [meanings[value] for value in meanings if identity(value) in legend]
        return {v: told[0] == (identity(v) in legend) for v in values} if told else {}
    return meanings


def read_events(
    cells: pd.Series, column: str, owners: pd.Series, named: Sequence[str] = ()
) -> pd.Series:
    """1 for an event, 0 for a censored time, NaN for a blank. `named` values are the events."""
    unknown = [code for code, word in _legend(column)[1].items() if means_no_value(word)]
    values = natural_order(
        value for value in cells.unique() if identity(value) not in ("", *unknown)
    )
    if not named:
        if len(meanings := _meanings(values, column)) < len(values):
            raise _question(cells, column, owners, values)
        return cells.map(meanings).astype(float)
    events = set(map(identity, named))
    absent = [value for value in named if identity(value) not in map(identity, values)]
    others = [value for value in values if identity(value) not in events]
    # A value that is named and absent may be a slip for one that would then count as censored.
    if absent and (others == values or not all(_CENSORED.fullmatch(identity(v)) for v in others)):
        raise UserError(
            f"The column {column} holds {some_of(values, 8)}, and none of --event-values "
            f"{' '.join(absent)}. Name only values that it holds."
        )
    return cells.map({value: identity(value) in events for value in values}).astype(float)


def _question(cells: pd.Series, column: str, owners: pd.Series, values: list[str]) -> UserError:
    counts = owners.groupby(cells).nunique()
    start = f"The column {column} does not say for certain who had the event."
    if len(values) == 2:
        readings = {
            event: f"gives {counts[event]:,} with the event, and {counts[other]:,} censored"
            for event, other in (values, values[::-1])
        }
        lines = "".join(f'\n  --event-values "{e}"  {told}' for e, told in readings.items())
        offers = {event: f"“{event}” is the event: {told}" for event, told in readings.items()}
        return Question(f"{start} Add one of these:{lines}", "event_values", offers)
    held = some_of([f"'{value}' ({counts[value]:,})" for value in values], 12)
    return Question(
        f"{start} It holds {held}. Name those that mean the event with --event-values. All others "
        "then count as censored.",
        "event_values",
        {value: f"“{value}” is the event ({counts[value]:,})" for value in values},
        several=True,
    )
