"""Grades in a table of cases."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from oscc_tl.report.cases.base import CUT_OFF, Columns, numbers_in
from oscc_tl.report.cases.classification import ROUNDING, ClassificationCases
from oscc_tl.report.cases.columns import Column
from oscc_tl.tasks.calibration import Calibration


class OrdinalCases(ClassificationCases):
    ordered = True
    _score_titles: ClassVar[dict[str, str]] = {
        "expected_grade": "Expected grade, from 0",
        CUT_OFF: "Cut-offs",
    }

    def cut_offs(
        self, columns: Columns, fits: Sequence[Calibration], own: np.ndarray
    ) -> Column | None:
        """The expected grades above which the next grade is called."""
        each, known = np.array([fit.more["cuts"] for fit in fits]), own >= 0
        beyond = numbers_in(columns, "expected_grade")[known, None] - each[own[known]]
        calls = columns["predicted"].rank[known]
        least, most = ((beyond > margin).sum(axis=1) for margin in (ROUNDING, -ROUNDING))
        if ((calls < least) | (calls > most)).any():
            return None
        texts = [", ".join(f"{cut:.2f}" for cut in cuts) for cuts in each]
        return Column(np.array([*texts, ""], object)[own])

    @property
    def question(self) -> list[str]:
        return ["--grades", *self.names]
