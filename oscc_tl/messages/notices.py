"""A notice is a code with values: a warning, a remark or a step. wording.toml has its words."""

import tomllib
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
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
    values: dict[str, Value] = field(default_factory=dict)
    # Whether it has lost the values that may name someone, and reads as `shared`.
    is_anonymous: bool = False
    # Of a stored run: the sentence that it was given then, which outlives its code.
    as_stored: str | None = None

    def __hash__(self) -> int:
        return hash((self.code, *sorted(self.values.items())))

    def __str__(self) -> str:
        if self.as_stored:
            return self.as_stored
        return _WORDS[self.code]["shared" if self.is_anonymous else "text"].format(**self.values)

    @property
    def is_warning(self) -> bool:
        return self.code in _WORDING["warnings"]

    def anonymous(self, classes: Collection[str] = ()) -> "Notice | None":
        """As a shared file may hold it, if it may. A label that is none of `classes` may not."""
        if self.is_anonymous:
            return self
        if not (words := _WORDS.get(self.code, {}).get("shared")):
            return None
        names = [name for _, name, _, _ in Formatter().parse(words) if name]
        values = {name: self.values[name] for name in names if name in self.values}
        if values.keys() != set(names) or ("label" in values and values["label"] not in classes):
            return None
        if "reason" in values:
            values["reason"] = _shared_reason(str(values["reason"]))
        return Notice(self.code, values, is_anonymous=True)


def notice(code: str, /, **values: object) -> Notice:
    return Notice(code, {name: _as_json_holds(value) for name, value in values.items()})


def _as_json_holds(value: object) -> Value:
    if isinstance(value, Integral):
        return int(value)
    return float(value) if isinstance(value, Real) else str(value)


def anonymous_warnings(warnings: Iterable[Notice], classes: Collection[str]) -> list[Notice]:
    shown = [warning.anonymous(classes) for warning in warnings]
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
