"""Turns the sentences that earlier formats stored back into notices."""

import re
import tomllib
from collections.abc import Sequence
from importlib.resources import files

from oscc_tl.messages.notices import UNKNOWN, Notice, Value

_STARTS = tomllib.loads(files(__package__).joinpath("sentences.toml").read_text("utf-8"))
_NUMBER = r"\d+(?:,\d+)*%?"
# What a value may be, by its name. All others are numbers.
_WORDS = {
    "noun": "(?:file|image|bag|tile|photograph|slide|patient|group|label|split|fold)s?",
    "part": r"\d+|train|val|calibration|test",
    "column": r"[^\\\n]{1,60}?",
    "reason": r".+?(?=\)[:.])",
}


def notice_in(kind: str, sentence: str, classes: Sequence[str] = ()) -> Notice:
    """`kind` is a table of sentences.toml."""
    one = "|".join(map(re.escape, sorted(classes, key=len, reverse=True)))
    words = _WORDS | {"label": one, "classes": rf"(?:{one})(?:, (?:{one}))*(?:, and \d+ more)?"}

    def pattern_of(position: int, part: str) -> str:
        if position % 2 == 0:
            return re.escape(part)
        return f"(?P<{part}>{words.get(part, _NUMBER)})" if part else ".*?"

    for start, code in _STARTS[kind].items():
        parts = re.split(r"\{(\w*)\}", start)
        pattern = "".join(pattern_of(*each) for each in enumerate(parts))
        if found := re.match(pattern, sentence, re.DOTALL):
            values = {
                name: text if name in words else _number(text)
                for name, text in found.groupdict().items()
            }
            return Notice(code, values, as_stored=sentence)
    return Notice(UNKNOWN, as_stored=sentence)


def _number(text: str) -> Value:
    digits = int(text.replace(",", "").removesuffix("%"))
    return digits / 100 if text.endswith("%") else digits
