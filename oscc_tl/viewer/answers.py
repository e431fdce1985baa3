"""How each kind of answer reads in a table of cases: what is shown, and how wrong each is."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd

from oscc_tl.runs.record import RunRecord
from oscc_tl.tasks.classification.names import choose_positive_class
from oscc_tl.tasks.survival.times import unit_in
from oscc_tl.viewer.columns import Column

Columns = Mapping[str, Column]
# What a map shows: a title and each tile's value, with their range or the names that they count.
Layer = dict[str, Any]


class Answer(Protocol):
    @property
    def titles(self) -> dict[str, str]:
        """The columns of truth and call, which come first, and their titles."""

    def for_training(self, table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
        """A run's own table as a manifest, and the flags that ask for this answer of it."""

    def layers(self, tiles: pd.DataFrame) -> list[Layer]: ...

    def wrongness(self, columns: Columns) -> np.ndarray:
        """Higher is worse. NaN without a truth or a call."""

    def tally(self, columns: Columns) -> tuple[str, np.ndarray, str]:
        """What is averaged over a subgroup: its title, each case's value, and its format."""


def numbers_in(columns: Columns, name: str) -> np.ndarray:
    numbers = columns[name].numbers if name in columns else None
    return np.full(len(columns["name"][:]), np.nan) if numbers is None else numbers


def layer(title: str, cells: pd.Series, *ends: float) -> Layer:
    values = cells.astype(float).round(4)
    spanned = values.min(), max(values.max(), values.min() + 1e-3)
    return {"title": title, "values": values.tolist(), "range": [*map(float, ends or spanned)]}


@dataclass
class Classes:
    """Grades too."""

    names: list[str]
    positive: str | None
    ordered: bool = False

    @property
    def titles(self) -> dict[str, str]:
        first = {"label": "Truth", "predicted": "Call"}
        if self.positive is None:
            sure = {"confidence": "Probability of the call"}
            return first | ({"expected_grade": "Expected grade"} if self.ordered else sure)
        return first | {f"p_{self.positive}": f"Probability of {self.positive}"}

    def for_training(self, table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
        positive = [f"--positive-class={self.positive}"] if self.positive else []
        return table, ["--grades", *self.names] if self.ordered else positive

    def layers(self, tiles: pd.DataFrame) -> list[Layer]:
        names = [self.positive] if self.positive else self.names
        each = [layer(f"Probability of {name}", tiles[f"p_{name}"], 0, 1) for name in names]
        calls = pd.Index(self.names).get_indexer(tiles["predicted"]).tolist()
        called = {"title": "Call", "values": calls, "names": self.names}
        return [*each, called] if self.positive else [called, *each]

    def cut(self, columns: Columns) -> float | None:
        """About where the run's own calls turn positive. It is not 0.5 if classes are uneven."""
        ill = numbers_in(columns, f"p_{self.positive}")
        known = np.sort(ill[~np.isnan(ill)])
        below = len(known) - np.sum(columns["predicted"][:] == self.positive)
        return float(np.r_[0, known, 1][below : below + 2].mean()) if len(known) else None

    def called_at(self, columns: Columns, threshold: float) -> Columns:
        """The columns with the calls of another threshold."""
        assert self.positive is not None
        negative = self.names[1 - self.names.index(self.positive)]
        beyond = numbers_in(columns, f"p_{self.positive}") - threshold
        calls = np.array([negative, self.positive, ""], object)
        chosen = np.where(np.isnan(beyond), 2, beyond >= 0)
        return {**columns, "predicted": Column(calls[chosen], self.names)}

    def _places(self, columns: Columns) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each case's true and called class by number, and whether it has both."""
        truth, call = columns["label"].rank, columns["predicted"].rank
        return truth, call, (truth < len(self.names)) & (call < len(self.names))

    def matrix(self, columns: Columns, chosen: np.ndarray) -> np.ndarray:
        truth, call, known = self._places(columns)
        count = len(self.names)
        cells = (truth * count + call)[known & chosen].astype(int)
        return np.bincount(cells, minlength=count**2).reshape(count, count)

    def _sureness(self, columns: Columns, call: np.ndarray) -> np.ndarray:
        """The probability of the call. Of two classes, as it would be if calls turned at 0.5."""
        if self.positive and (cut := self.cut(columns)) is not None:
            ill = numbers_in(columns, f"p_{self.positive}")
            sides = np.array([ill * (1 - cut), (1 - ill) * cut]) + 1e-12
            return sides.max(axis=0) / sides.sum(axis=0)
        sureness = np.full(len(call), np.nan)
        for number, name in enumerate(self.names):
            sureness[call == number] = numbers_in(columns, f"p_{name}")[call == number]
        return sureness

    def wrongness(self, columns: Columns) -> np.ndarray:
        """Wrong calls, the furthest and surest first, then right ones, the least sure first."""
        truth, call, known = self._places(columns)
        sureness = self._sureness(columns, call)
        off = np.abs(truth - call) if self.ordered else truth != call
        return np.where(known, np.where(off, off + sureness, -sureness), np.nan)

    def tally(self, columns: Columns) -> tuple[str, np.ndarray, str]:
        truth, call, known = self._places(columns)
        return "Right", np.where(known, truth == call, np.nan), ".0%"


def _as_given(table: pd.DataFrame, **names: str) -> tuple[pd.DataFrame, list[str]]:
    """With the columns of truth under the user's names, which may tell their unit."""
    copies = set(names.values()) - set(names)
    table = table.drop(columns=list(copies), errors="ignore").rename(columns=names)
    return table, [f"--{ours}-column={theirs}" for ours, theirs in names.items()]


@dataclass
class Number:
    name: str

    @property
    def titles(self) -> dict[str, str]:
        return {"number": self.name, "predicted": "Predicted"}

    def for_training(self, table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
        return _as_given(table, number=self.name)

    def layers(self, tiles: pd.DataFrame) -> list[Layer]:
        return [layer("Predicted", tiles["predicted"])]

    def wrongness(self, columns: Columns) -> np.ndarray:
        return np.abs(numbers_in(columns, "predicted") - numbers_in(columns, "number"))

    def tally(self, columns: Columns) -> tuple[str, np.ndarray, str]:
        return "Mean error", self.wrongness(columns), ".3g"


@dataclass
class Survival:
    time: str
    event: str

    @property
    def titles(self) -> dict[str, str]:
        return {"time": self.time, "event": "Event", "predicted": "Risk group", "risk": "Risk"}

    def for_training(self, table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
        # Under the user's heading, such as "Status (0=dead)", our 1 might be read as alive.
        table = table.drop(columns=list({self.event} - {"event"}), errors="ignore")
        table, flags = _as_given(table.drop(columns="time_unit", errors="ignore"), time=self.time)
        return table, [*flags, "--event-column=event"]

    def layers(self, tiles: pd.DataFrame) -> list[Layer]:
        return [layer("Risk", tiles["risk"])]

    def wrongness(self, columns: Columns) -> np.ndarray:
        """The gap between the share of patients whom a case outlived, and whom it should have."""
        time, event = numbers_in(columns, "time"), numbers_in(columns, "event")
        known = ~np.isnan(time + event)
        _, when, leaving = np.unique(time[known], return_inverse=True, return_counts=True)
        at_risk = leaving[::-1].cumsum()[::-1]
        surviving = np.cumprod(1 - np.bincount(when, event[known], len(leaving)) / at_risk)[when]
        outlived = np.full(len(time), np.nan)
        # A censored patient is expected to outlive half of those who were still at risk.
        outlived[known] = 1 - surviving * np.where(event[known], 1, 0.5)
        # Risks of different folds are on different scales.
        folds = columns["fold"][:] if "fold" in columns else np.zeros(len(time))
        expected = pd.Series(-numbers_in(columns, "risk")).groupby(folds).rank(pct=True)
        return np.abs(outlived - expected.to_numpy())

    def tally(self, columns: Columns) -> tuple[str, np.ndarray, str]:
        return "Events", numbers_in(columns, "event"), ".0%"


def answer_of(record: RunRecord | None, columns: list[str]) -> Answer:
    """Told by the columns, since the run behind a table of scores may be gone."""
    if classes := [name[2:] for name in columns if name.startswith("p_")]:
        ordered = "expected_grade" in columns
        positive = record.positive_class if record else choose_positive_class(classes, None)
        return Classes(classes, positive, ordered)
    if "interval_low" in columns:
        return Number((record and record.settings.number_column) or "number")
    if not (record and (times := record.settings.time_column)):
        return Survival("time", "event")
    unit = record.target_state.get("unit")
    time = times[0] if len(times) == 1 and unit_in(times[0]) == unit else unit or "time"
    return Survival(time, str(record.settings.event_column))
