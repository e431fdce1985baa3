"""A column of text, ready to be sorted and divided into subgroups."""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd

from oscc_tl.data.labels import natural_order

# A column with more distinct numbers than this is divided into quarters.
_FEW_NUMBERS = 12


class Column:
    def __init__(self, cells: pd.Series | np.ndarray, order: Sequence[str] = ()) -> None:
        """`order` is that of its values, where they have one of their own."""
        self._codes, distinct = pd.factorize(cells)
        self._distinct, self._order = np.asarray(distinct, object), order

    def __getitem__(self, rows: np.ndarray | slice) -> np.ndarray:
        return self._distinct[self._codes[rows]]

    @cached_property
    def numbers(self) -> np.ndarray | None:
        """NaN for a blank. None if any cell is other text."""
        try:
            return np.array([float(t.replace(",", ".") or "nan") for t in self._distinct])[
                self._codes
            ]
        except ValueError:
            return None

    @cached_property
    def _in_order(self) -> list[str]:
        placed = {"", *self._order}
        return [*self._order, *natural_order(t for t in self._distinct if t not in placed)]

    @cached_property
    def rank(self) -> np.ndarray:
        """What it sorts by. A blank is NaN, which comes last either way."""
        if self.numbers is not None and not self._order:
            return self.numbers
        places = pd.Index(self._in_order).get_indexer(self._distinct)
        return np.where(places < 0, np.nan, places)[self._codes]

    @cached_property
    def subgroups(self) -> tuple[list[str], np.ndarray]:
        """Their names, of which the last is the blank, and each row's place among them."""
        ranked = self.rank[np.isfinite(self.rank)]
        values, first = np.unique(ranked, return_index=True)
        if self.numbers is None or self._order or len(values) <= _FEW_NUMBERS:
            names = self[np.flatnonzero(np.isfinite(self.rank))[first]].tolist()
            places = np.searchsorted(values, self.rank)
        else:
            tops = np.unique(np.quantile(ranked, [0.25, 0.5, 0.75, 1], method="lower"))
            ends = [0, *np.searchsorted(values, tops, "right")]
            names = [f"{values[a]:g} to {values[b - 1]:g}" for a, b in pairwise(ends)]
            places = np.searchsorted(tops, self.rank)
        return [*names, ""], np.where(np.isfinite(self.rank), places, len(names))

    def among(self, subgroup: str) -> np.ndarray:
        """A number or a range may also be one that another table of the same cases named."""
        names, places = self.subgroups
        if subgroup in names:
            return places == names.index(subgroup)
        ends = Column(np.array(subgroup.split(" to "), object)).numbers
        if ends is None or self.numbers is None:
            return np.zeros(len(places), bool)
        # The ends of a range were rounded to six digits.
        slack = np.abs(ends) * 5e-6
        return (self.numbers >= ends[0] - slack[0]) & (self.numbers <= ends[-1] + slack[-1])

    def where(self, test: Callable[[str], bool]) -> np.ndarray:
        """The rows whose cell passes. Each distinct cell is tested once."""
        return np.array([*map(test, self._distinct)], bool)[self._codes]
