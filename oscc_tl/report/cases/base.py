"""What the viewer asks of a task. It has only a table's columns, since the run may be gone."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from importlib import import_module
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from oscc_tl.messages.errors import UserError
from oscc_tl.report.cases.columns import Column
from oscc_tl.runs.record import RunRecord
from oscc_tl.tasks import TASK_NAMES

Columns = Mapping[str, Column]
# What a map shows: a title and each tile's value, with their range or the names that they count.
Layer = dict[str, Any]


class CaseTable(ABC):
    # Whether cases are best told apart by their truth, or else by their call.
    truth_is_plain: ClassVar[bool] = True

    @classmethod
    @abstractmethod
    def of(cls, record: RunRecord | None, columns: list[str]) -> Self | None:
        """None if these columns are another task's."""

    @property
    @abstractmethod
    def titles(self) -> dict[str, str]:
        """The columns of truth and call, which come first, and their titles."""

    @abstractmethod
    def for_training(self, table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
        """A run's own table as a manifest, and the flags that ask for this answer of it."""

    @abstractmethod
    def layers(self, tiles: pd.DataFrame) -> list[Layer]:
        """The maps that can be drawn of a case's tiles."""

    @abstractmethod
    def wrongness(self, columns: Columns) -> np.ndarray:
        """Higher is worse. NaN without a truth or a call."""

    @abstractmethod
    def tally(self, columns: Columns) -> tuple[str, np.ndarray, str]:
        """What is averaged over a subgroup: its title, each case's value, and its format."""


def case_table_of(record: RunRecord | None, columns: list[str]) -> CaseTable:
    for name in TASK_NAMES:
        kind = getattr(import_module(f"{__package__}.{name}"), f"{name.title()}Cases")
        if found := kind.of(record, columns):
            return found
    raise UserError("The table has no columns of answers. Give the one that predict wrote.")


def numbers_in(columns: Columns, name: str) -> np.ndarray:
    numbers = columns[name].numbers if name in columns else None
    return np.full(len(columns["name"][:]), np.nan) if numbers is None else numbers


def layer(title: str, cells: pd.Series, *ends: float) -> Layer:
    values = cells.astype(float).round(4)
    spanned = values.min(), max(values.max(), values.min() + 1e-3)
    return {"title": title, "values": values.tolist(), "range": [*map(float, ends or spanned)]}


def as_given(table: pd.DataFrame, **names: str) -> tuple[pd.DataFrame, list[str]]:
    """With the columns of truth under the user's names, which may tell their unit."""
    copies = set(names.values()) - set(names)
    table = table.drop(columns=list(copies), errors="ignore").rename(columns=names)
    return table, [f"--{ours}-column={theirs}" for ours, theirs in names.items()]
