"""Classes in a table of cases."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from oscc_tl.report.cases.base import CaseTable, Columns, Layer, layer, numbers_in
from oscc_tl.report.cases.columns import Column
from oscc_tl.runs.record import RunRecord
from oscc_tl.tasks.classification.names import choose_positive_class


@dataclass
class ClassificationCases(CaseTable):
    names: list[str]
    positive: str | None
    # The column that marks an ordinal task's table.
    _of_grades: ClassVar[str] = "expected_grade"
    ordered: ClassVar[bool] = False
    _score_title: ClassVar[dict[str, str]] = {"confidence": "Probability of the call"}

    @classmethod
    def of(cls, record: RunRecord | None, columns: list[str]) -> Self | None:
        classes = [name[2:] for name in columns if name.startswith("p_")]
        if not classes or (cls._of_grades in columns) != cls.ordered:
            return None
        return cls(
            classes, record.positive_class if record else choose_positive_class(classes, None)
        )

    @property
    def titles(self) -> dict[str, str]:
        first = {"label": "Truth", "predicted": "Call"}
        if self.positive is None:
            return first | self._score_title
        return first | {f"p_{self.positive}": f"Probability of {self.positive}"}

    def for_training(self, table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
        return table, [f"--positive-class={self.positive}"] if self.positive else []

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
