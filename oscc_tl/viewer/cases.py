"""The table of cases, by patient or by file: searching, filtering, sorting and summing up."""

import re
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel, Field

from oscc_tl.report.cases.base import CUT_OFF, CaseTable, Columns
from oscc_tl.report.cases.classification import ClassificationCases
from oscc_tl.report.cases.columns import Column
from oscc_tl.report.cases.headings import CAUTION, MARK
from oscc_tl.report.cases.results import SCORES
from oscc_tl.viewer.search import searched

PAGE = 100
MOST_SUBGROUPS = 200
# More than a slider has pixels.
MOST_STOPS = 1000
SEVERAL_LABELS, UNFAMILIAR = "several labels", "unfamiliar tissue"


class Query(BaseModel):
    search: str = ""
    # A subgroup for each of some columns.
    where: dict[str, str] = {}
    # Without a column, the most confidently wrong come first.
    sort: str = ""
    descending: bool = False
    threshold: float | None = Field(None, ge=0, le=1)
    # The column whose subgroups are counted.
    by: str = ""
    start: int = Field(0, ge=0)


class Cases:
    def __init__(
        self,
        keys: pd.Series,
        columns: Columns,
        titles: dict[str, str],
        owners: np.ndarray,
        answer: CaseTable,
    ) -> None:
        """`keys` name the cases for good, and `owners` has each file's case."""
        self.keys, self.titles, self.owners = pd.Index(keys), titles, owners
        self._columns, self._answer = columns, answer
        # The same cohort by patient, if this is by file, or the other way round.
        self.other: Cases | None = None
        # Each step through a list asks for its search again.
        self._searched = lru_cache(1)(self._search)

    def columns(self, marks: np.ndarray | None = None, threshold: float | None = None) -> Columns:
        columns = dict(self._columns) | ({} if marks is None else {MARK: Column(marks)})
        answer = self._answer
        if threshold is None or not (isinstance(answer, ClassificationCases) and answer.positive):
            return columns
        moved = answer.called_at(columns, threshold)
        return {name: moved[name] for name in self.titles if name in moved}

    def _search(self, text: str) -> np.ndarray | bool:
        """Not among the scores, whose digits would match any number."""
        names = [n for n in self._columns if n != CUT_OFF and not re.fullmatch(SCORES, n)]
        names += ["predicted"] if self._answer.choices else []
        return searched([(self.titles[n], self._columns[n]) for n in names], text)

    def _among(self, columns: Columns, name: str, subgroup: str) -> np.ndarray | bool:
        """A column that only the other table has picks the files or patients of its rows."""
        if name in columns:
            return columns[name].among(subgroup)
        if not (self.other and name in (theirs := self.other.columns())):
            return True
        files = theirs[name].among(subgroup)[self.other.owners]
        return np.bincount(self.owners, files, len(self.keys)) > 0

    def _chosen(self, columns: Columns, query: Query, *but: str) -> np.ndarray:
        """Which cases pass the search, and the filters `but` for those on some columns."""
        chosen = np.ones(len(self.keys), bool) & self._searched(query.search)
        for name, subgroup in query.where.items():
            if name not in but:
                chosen &= self._among(columns, name, subgroup)
        return chosen

    def _order(self, columns: Columns, query: Query) -> np.ndarray:
        if query.sort not in columns:
            return np.argsort(-self._answer.wrongness(columns), kind="stable")
        rank = columns[query.sort].rank
        return np.argsort(-rank if query.descending else rank, kind="stable")

    def page(self, query: Query, marks: np.ndarray) -> dict[str, Any]:
        columns = self.columns(marks, query.threshold)
        order = self._order(columns, query)
        found = order[self._chosen(columns, query)[order]]
        start = min(query.start, max(len(found) - 1, 0) // PAGE * PAGE)
        shown = found[start : start + PAGE]
        page = {
            "found": len(found),
            "start": start,
            "cases": shown.tolist(),
            "cells": [[name, column[shown].tolist()] for name, column in columns.items()],
            "subgroups": self._subgroups(columns, query) if query.by in columns else None,
        }
        if isinstance(answer := self._answer, ClassificationCases):
            chosen = self._chosen(columns, query, "label", "predicted")
            page["matrix"] = answer.matrix(columns, chosen).tolist()
            page["mixed"] = int(np.sum(chosen & self._have(SEVERAL_LABELS)))
            page |= self._threshold(answer, chosen, query.threshold) if answer.positive else {}
        return page

    def _have(self, caution: str) -> np.ndarray | bool:
        return CAUTION in self._columns and self._columns[CAUTION].where(lambda c: caution in c)

    def _threshold(
        self, answer: ClassificationCases, chosen: np.ndarray, threshold: float | None
    ) -> dict[str, Any]:
        """Where a threshold may stop, and where the run's own calls turn: folds differ in that."""
        known = self._columns[CUT_OFF].numbers if CUT_OFF in self._columns else None
        cut_offs = [] if known is None else np.unique(known[chosen & ~np.isnan(known)]).tolist()
        if threshold is None:
            threshold = cut_offs[0] if len(cut_offs) == 1 else answer.cut(self._columns) or 0
        stops, stop = answer.stops(self._columns, chosen, MOST_STOPS, threshold)
        return {"stops": stops.tolist(), "stop": stop, "cut_offs": cut_offs}

    def _subgroups(self, columns: Columns, query: Query) -> dict[str, Any]:
        names, places = columns[query.by].subgroups
        chosen = self._chosen(columns, query, query.by)
        title, values, form = self._answer.tally(columns)
        tallies = pd.Series(values[chosen]).groupby(places[chosen]).agg(["size", "mean"])
        rows = [
            [names[place], size, "" if np.isnan(mean) else format(mean, form)]
            for place, size, mean in tallies.iloc[:MOST_SUBGROUPS].itertuples()
        ]
        return {"title": title, "rows": rows, "more": len(tallies) - len(rows)}

    def one(self, case: int, query: Query, marks: np.ndarray) -> dict[str, Any]:
        """A case with its neighbours in the list, even if a mark has just taken it off that."""
        columns = self.columns(marks, query.threshold)
        order = self._order(columns, query)
        listed, at = self._chosen(columns, query)[order], int(np.argmax(order == case))
        before, after = order[:at][listed[:at]], order[at + 1 :][listed[at + 1 :]]
        return {
            "cells": cells_of(columns, case),
            "files": np.flatnonzero(self.owners == case).tolist(),
            "previous": int(before[-1]) if len(before) else None,
            "next": int(after[0]) if len(after) else None,
            "place": len(before) + 1 if listed[at] else None,
            "found": int(listed.sum()),
        }


def cells_of(columns: Columns, case: int) -> list[tuple[str, str]]:
    """Pairs, since a browser would put a column that is named by a number first."""
    return [(name, column[case : case + 1][0]) for name, column in columns.items()]
