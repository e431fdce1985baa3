"""A run's warnings and other phrases, in the words of wording.toml, which name no one."""

import re
import tomllib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from importlib.resources import files

_PHRASES = tomllib.loads(files(__package__).joinpath("wording.toml").read_text("utf-8"))
_HOLES = {
    "": ".*?",
    "n": r"(\d+(?:[,.]\d+)*%?)",
    "thing": "((?:file|image|bag|tile|photograph|slide|patient|group|label|split|fold)s?)",
    "column": r"([^\\\n]{1,60}?)",
    "reason": r"(.+?)(?=\)[:.])",
}


def reworded(kind: str, text: str, classes: Sequence[str] = ()) -> str | None:
    """None for a phrase that is not known. `kind` is a table of wording.toml."""
    one = "|".join(map(re.escape, sorted(classes, key=len, reverse=True)))
    holes = _HOLES | {"classes": rf"((?:{one})(?:, (?:{one}))*(?:, and \d+ more)?)"}
    for start, shown in _PHRASES[kind].items():
        parts = re.split(r"\{(\w*)\}", start)
        pattern = "".join(holes[p] if n % 2 else re.escape(p) for n, p in enumerate(parts))
        if found := re.match(pattern, text, re.DOTALL):
            values = zip(filter(None, parts[1::2]), found.groups(), strict=True)
            return shown.format(*(_reason(v) if hole == "reason" else v for hole, v in values))
    return None


def _reason(text: str) -> str:
    return reworded("reasons", text) or "another reason"


def shared_reasons(counts: Mapping[str, int]) -> dict[str, int]:
    shared: Counter[str] = Counter()
    for reason, count in counts.items():
        shared[_reason(reason)] += count
    return dict(shared)


def shared_warnings(warnings: Iterable[str], classes: Sequence[str]) -> list[str]:
    shown = [reworded("warnings", warning, classes) for warning in warnings]
    if unknown := shown.count(None):
        shown.append(f"Warnings that may name patients or files are in run.json only: {unknown}.")
    return list(dict.fromkeys(filter(None, shown)))
