"""Classes in a table of cases."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from oscc_tl.report.cases.base import CUT_OFF, CaseTable, Columns, Layer, layer, numbers_in
from oscc_tl.report.cases.columns import Column
from oscc_tl.runs.record import RunRecord
from oscc_tl.tasks.calibration import Calibration
from oscc_tl.tasks.classification.names import choose_positive_class

# Tables hold probabilities in single precision.
ROUNDING = 1e-5


@dataclass
class ClassificationCases(CaseTable):
    names: list[str]
    positive: str | None
    # The column that marks an ordinal task's table.
    _of_grades: ClassVar[str] = "expected_grade"
    ordered: ClassVar[bool] = False
    _score_titles: ClassVar[dict[str, str]] = {
        "confidence": "Probability of the call",
        CUT_OFF: "Its cut-off",
    }
    truth = ("label",)

    @classmethod
    def of(cls, record: RunRecord | None, columns: list[str]) -> Self | None:
        classes = [name[2:] for name in columns if name.startswith("p_")]
        if not classes or (cls._of_grades in columns) != cls.ordered:
            return None
        return cls(
            classes, record.positive_class if record else choose_positive_class(classes, None)
        )

    def could_be_from(self, record: RunRecord) -> bool:
        return (record.classes, bool(record.settings.grades)) == (self.names, self.ordered)

    @property
    def titles(self) -> dict[str, str]:
        first = {"label": "Truth", "predicted": "Call"}
        if self.positive is None:
            return first | self._score_titles
        return first | {f"p_{self.positive}": f"Probability of {self.positive}", CUT_OFF: "Cut-off"}

    @property
    def choices(self) -> dict[str, dict[str, str]]:
        return {"label": {name: name for name in self.names}}

    def cut_offs(
        self, columns: Columns, fits: Sequence[Calibration], own: np.ndarray
    ) -> Column | None:
        """Of the positive class, or else of the class that was called."""
        each = np.array([fit.cutoffs or np.ones(len(self.names)) for fit in fits])
        each /= each.sum(axis=1, keepdims=True)
        called = columns["predicted"].rank
        if self.positive:
            # A whole slide is called "No tumour" where its tiles are called "stroma".
            called = np.where(called >= 2, 1 - self.names.index(self.positive), called)
        if not (known := (own >= 0) & (called < len(self.names))).any():
            return None
        calls, limits = called[known].astype(int), each[own[known]]
        chances = np.column_stack([numbers_in(columns, f"p_{name}")[known] for name in self.names])
        multiples, rows = chances / limits, np.arange(len(calls))
        if (multiples[rows, calls] < multiples.max(axis=1) * (1 - ROUNDING)).any():
            return None
        cells = np.full(len(own), "", object)
        shown = self.names.index(self.positive) if self.positive else calls
        cells[known] = each.round(8).astype(str).astype(object)[own[known], shown]
        return Column(cells)

    @property
    def question(self) -> list[str]:
        return [f"--positive-class={self.positive}"] if self.positive else []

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
        limits = np.array([str(threshold), str(threshold), ""], object)
        return {
            **columns,
            "predicted": Column(calls[chosen], self.names),
            CUT_OFF: Column(limits[chosen]),
        }

    def stops(
        self, columns: Columns, chosen: np.ndarray, most: int, threshold: float
    ) -> tuple[np.ndarray, int]:
        """Short numbers between neighbouring cases, and which of them calls as `threshold` does."""
        ill = numbers_in(columns, f"p_{self.positive}")[chosen]
        highest = np.unique(np.r_[ill[~np.isnan(ill)], 1])
        kept = np.unique(np.linspace(0, len(highest) - 1, most).round().astype(int))
        highest, passed = highest[kept], np.r_[-1, highest][kept]
        stops = highest
        for digits in range(12, 1, -1):
            shorter = np.floor(highest * 10**digits) / 10**digits
            stops = np.where((passed < shorter) & (shorter <= highest), shorter, stops)
        return stops, int(np.searchsorted(highest, threshold))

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
