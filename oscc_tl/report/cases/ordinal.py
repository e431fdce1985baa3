"""Grades in a table of cases."""

from typing import ClassVar

import pandas as pd

from oscc_tl.report.cases.classification import ClassificationCases


class OrdinalCases(ClassificationCases):
    ordered = True
    _score_title: ClassVar[dict[str, str]] = {"expected_grade": "Expected grade"}

    def for_training(self, table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
        return table, ["--grades", *self.names]
