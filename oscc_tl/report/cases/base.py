"""What the viewer asks of a task. It has only a table's columns, since the run may be gone."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from oscc_tl.messages.errors import UserError, some_of
from oscc_tl.report.cases.columns import Column
from oscc_tl.runs.record import RunRecord
from oscc_tl.tasks import TASK_NAMES
from oscc_tl.tasks.calibration import Calibration

Columns = Mapping[str, Column]
# What a map shows: a title and each tile's value, with their range or the names that they count.
Layer = dict[str, Any]
# The column that stands beside a score, with the value at which its call turns.
CUT_OFF = "cut_off"


class CaseTable(ABC):
    # Whether cases are best told apart by their truth, or else by their call.
    truth_is_plain: ClassVar[bool] = True
    # The columns that a reviewer may correct, and whether a file has them only from its patient.
    truth: ClassVar[tuple[str, ...]]
    truth_is_the_patients: ClassVar[bool] = False

    @classmethod
    @abstractmethod
    def of(cls, record: RunRecord | None, columns: list[str]) -> Self | None:
        """None if these columns are another task's."""

    @abstractmethod
    def could_be_from(self, record: RunRecord) -> bool:
        """Whether that run gives answers of this kind."""

    @property
    @abstractmethod
    def titles(self) -> dict[str, str]:
        """The columns of truth and call, which come first, and their titles."""

    @property
    def choices(self) -> dict[str, dict[str, str]]:
        """For each column of truth that is no number: its values, and their words."""
        return {}

    def is_labelled(self, columns: Columns) -> bool:
        """Whether any case has a truth."""
        return bool((columns[self.truth[0]][:] != "").any())

    def corrected(self, column: str, typed: str) -> str:
        """What a reviewer gave as the truth, as a manifest holds it."""
        if column not in self.choices:
            return _plain_number(typed)
        if typed not in self.choices[column]:
            raise UserError(f"'{typed}' is not one of {some_of([*self.choices[column]], 10)}.")
        return typed

    def cut_offs(
        self, columns: Columns, fits: Sequence[Calibration], own: np.ndarray
    ) -> Column | None:
        """Each case's, from its `own` number among the `fits`. None unless they give the calls."""
        return None

    @property
    def question(self) -> list[str]:
        """The flags that ask `train` for this answer, apart from those that name columns."""
        return []

    def as_manifest(self, table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
        """A run's own table as a command reads it, and the flags that name its columns."""
        return table, []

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


def _plain_number(typed: str) -> str:
    # 1,234 may have decimals or thousands.
    either = re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", typed)
    if either or not re.fullmatch(r"[+-]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)", typed):
        raise UserError(f"'{typed}' is not a plain number. Write it as in 1234.5, without a unit.")
    return f"{float(typed.replace(',', '.')):.12g}"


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
