"""The table of cases, by patient or by file: searching, filtering, sorting and summing up."""

import re
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel, Field

from oscc_tl.report.cases.base import CaseTable, Columns
from oscc_tl.report.cases.classification import ClassificationCases
from oscc_tl.report.cases.columns import Column
from oscc_tl.storage.owners import owners_of
from oscc_tl.viewer.locating import below_common_folder
from oscc_tl.viewer.results import IN_REPORT, SCORES, Results

PAGE = 100
MOST_SUBGROUPS = 200
# The viewer's own columns. One of the user's with such a name is shown as given_NAME.
NAME, MARK = "name", "mark"
_UNSHOWN = ("path", "digest", "source")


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
        self, keys: pd.Series, table: pd.DataFrame, owners: np.ndarray, answer: CaseTable
    ) -> None:
        """`keys` name the cases for good, and `owners` has each file's case, or −1."""
        self.keys, self.owners, self._answer = pd.Index(keys), owners, answer
        classes = answer.names if isinstance(answer, ClassificationCases) else []
        orders = {"label": classes, "predicted": classes}
        names = dict.fromkeys([NAME, *answer.titles, *table])
        # For other kinds of answer, a label is only what the split kept balanced.
        unshown: tuple[str, ...] = _UNSHOWN if classes else (*_UNSHOWN, "label")
        if isinstance(answer, ClassificationCases) and answer.positive:
            unshown += ("confidence", *(f"p_{n}" for n in classes if n != answer.positive))
        blank = np.full(len(table), "", object)
        self._columns = {
            name: Column(table.get(name, blank), orders.get(name, ()))
            for name in names
            if name not in unshown
            and (name in answer.titles or (name in table and (table[name] != "").any()))
        }

    def columns(self, marks: np.ndarray, threshold: float | None = None) -> Columns:
        own = list(self._columns.items())
        leading = 1 + len(self._answer.titles)
        columns = dict([*own[:leading], (MARK, Column(marks)), *own[leading:]])
        if (
            threshold is not None
            and isinstance(self._answer, ClassificationCases)
            and self._answer.positive
        ):
            return self._answer.called_at(columns, threshold)
        return columns

    @cached_property
    def _words(self) -> list[str]:
        """What a search looks in. The digits of a probability would match any number."""
        cells = [
            c[:]
            for name, c in self._columns.items()
            if name == "predicted" or not re.fullmatch(SCORES, name)
        ]
        return ["\t".join(row).casefold() for row in zip(*cells, strict=True)]

    def _chosen(self, columns: Columns, query: Query, *but: str) -> np.ndarray:
        """Which cases pass the search, and the filters `but` for those on some columns."""
        chosen = np.ones(len(self.keys), bool)
        for word in query.search.casefold().split():
            chosen &= [word in row for row in self._words]
        for name, subgroup in query.where.items():
            if name in columns and name not in but:
                chosen &= columns[name].among(subgroup)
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
        shown = found[query.start : query.start + PAGE]
        page = {
            "found": len(found),
            "cases": shown.tolist(),
            "cells": [[name, column[shown].tolist()] for name, column in columns.items()],
            "subgroups": self._subgroups(columns, query) if query.by in columns else None,
        }
        if isinstance(self._answer, ClassificationCases):
            chosen = self._chosen(columns, query, "label", "predicted")
            page["cut"] = self._answer.cut(self._columns)
            page["matrix"] = self._answer.matrix(columns, chosen).tolist()
        return page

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
            "cells": [[name, column[case : case + 1][0]] for name, column in columns.items()],
            "files": np.flatnonzero(self.owners == case).tolist(),
            "previous": int(before[-1]) if len(before) else None,
            "next": int(after[0]) if len(after) else None,
            "place": len(before) + 1 if listed[at] else None,
            "found": int(listed.sum()),
        }


def _named(table: pd.DataFrame, names: pd.Series, numbers: pd.Series) -> pd.DataFrame:
    table = table.rename(columns={name: f"given_{name}" for name in (NAME, MARK, IN_REPORT)})
    # These would only take room.
    idle = [name for name in ("group", "patient") if list(table.get(name, ())) == list(names)]
    table = table.drop(
        columns=idle + (["split"] if set(table.get("split", ())) == {"test"} else [])
    )
    table.insert(0, IN_REPORT, numbers.astype(object).fillna("").to_numpy())
    return table.assign(**{NAME: names.to_numpy()})


def cases_of(results: Results) -> dict[str, Cases]:
    """By "file" and, where groups have verdicts, by "group". The one that leads comes first."""
    files, verdicts = results.files, results.groups()
    names = below_common_folder(files["path"])[1]
    if (short := pd.Series([name.rpartition("/")[2] for name in names])).is_unique:
        names = short
    table = _named(files, names, files["path"].map(results.numbers_in_report("path")))
    by_file = Cases(files["path"], table, np.arange(len(files)), results.answer)
    if verdicts is None or (files["group"] == "").all():
        return {"file": by_file}
    owners = owners_of(files)
    grouped = files[[name for name in results.given if name not in ("group", *_UNSHOWN)]].groupby(
        owners
    )
    shared = grouped.first().where(grouped.nunique() == 1, "")
    shared = shared[(shared["label"] != "") | shared.index.isin(verdicts["group"])]
    table = verdicts.set_index("group").reindex(shared.index).combine_first(shared).fillna("")
    table = table[list(dict.fromkeys([*shared, *verdicts.columns.drop("group")]))]
    keys = table.index.to_series()
    shown = keys.map(dict(zip(files["path"], names, strict=True))).fillna(keys)
    numbers = table.index.get_indexer(owners)
    table = _named(table, shown, keys.map(results.numbers_in_report("group")))
    by_group = Cases(keys, table, numbers, results.answer)
    # Groups that hold several classes have no verdict, and would go unseen.
    if (numbers < 0).any():
        return {"file": by_file, "group": by_group}
    return {"group": by_group, "file": by_file}
