"""A notice is a code with values: a warning, a remark or a step. wording.toml has its words."""

import tomllib
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from importlib.resources import files
from numbers import Integral, Real
from string import Formatter

Value = int | float | str
# Of a sentence in a stored run that has no code.
UNKNOWN = "unknown"

_WORDING = tomllib.loads(files(__package__).joinpath("wording.toml").read_text("utf-8"))
_KINDS = ("warnings", "remarks", "groupings", "steps")
_WORDS = {code: words for kind in _KINDS for code, words in _WORDING[kind].items()}


@dataclass(frozen=True)
class Notice:
    """`str` puts it into words."""

    code: str
    values: dict[str, Value] = field(default_factory=dict, hash=False)
    # Whether it has lost the values that may name someone, and reads as `shared`.
    is_anonymous: bool = False
    # The sentence itself, where an earlier format kept no more than that.
    as_stored: str | None = None

    def __str__(self) -> str:
        if self.as_stored:
            return self.as_stored
        return _WORDS[self.code]["shared" if self.is_anonymous else "text"].format(**self.values)

    @property
    def is_warning(self) -> bool:
        return self.code in _WORDING["warnings"]

    def anonymous(self) -> "Notice | None":
        """As a shared file may hold it, if it may."""
        if self.is_anonymous:
            return self
        if not (words := _WORDS.get(self.code, {}).get("shared")):
            return None
        values = {name: self.values[name] for _, name, _, _ in Formatter().parse(words) if name}
        if "reason" in values:
            values["reason"] = _shared_reason(str(values["reason"]))
        return Notice(self.code, values, is_anonymous=True)


def notice(code: str, /, **values: object) -> Notice:
    return Notice(code, {name: _as_json_holds(value) for name, value in values.items()})


def _as_json_holds(value: object) -> Value:
    if isinstance(value, Integral):
        return int(value)
    return float(value) if isinstance(value, Real) else str(value)


def anonymous_warnings(warnings: Iterable[Notice]) -> list[Notice]:
    shown = [warning.anonymous() for warning in warnings]
    if withheld := shown.count(None):
        shown.append(notice("withheld", count=withheld).anonymous())
    return list(dict.fromkeys(filter(None, shown)))


def _shared_reason(reason: str) -> str:
    return _WORDING["reasons"].get(reason, "another reason")


def shared_reasons(counts: Mapping[str, int]) -> dict[str, int]:
    shared: Counter[str] = Counter()
    for reason, count in counts.items():
        shared[_shared_reason(reason)] += count
    return dict(shared)
