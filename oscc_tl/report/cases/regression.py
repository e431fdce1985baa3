"""Numbers in a table of cases."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from oscc_tl.report.cases.base import CaseTable, Columns, Layer, as_given, layer, numbers_in
from oscc_tl.runs.record import RunRecord


@dataclass
class RegressionCases(CaseTable):
    name: str
    truth = ("number",)

    @classmethod
    def of(cls, record: RunRecord | None, columns: list[str]) -> Self | None:
        if "interval_low" not in columns:
            return None
        return cls((record and record.settings.number_column) or "number")

    def could_be_from(self, record: RunRecord) -> bool:
        return bool(record.settings.number_column)

    @property
    def titles(self) -> dict[str, str]:
        return {"number": self.name, "predicted": "Predicted"}

    def as_manifest(self, table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
        return as_given(table, number=self.name)

    def layers(self, tiles: pd.DataFrame) -> list[Layer]:
        return [layer("Predicted", tiles["predicted"])]

    def wrongness(self, columns: Columns) -> np.ndarray:
        return np.abs(numbers_in(columns, "predicted") - numbers_in(columns, "number"))

    def tally(self, columns: Columns) -> tuple[str, np.ndarray, str]:
        return "Mean error", self.wrongness(columns), ".3g"
