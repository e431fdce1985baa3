"""Survival in a table of cases."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from oscc_tl.messages.errors import UserError
from oscc_tl.report.cases.base import CaseTable, Columns, Layer, as_given, layer, numbers_in
from oscc_tl.runs.record import RunRecord
from oscc_tl.stats.outcomes.survival import kaplan_meier
from oscc_tl.tasks.survival.times import unit_in


@dataclass
class SurvivalCases(CaseTable):
    time: str
    event: str
    # A time may be censored.
    truth_is_plain = False
    truth, truth_is_the_patients = ("time", "event"), True

    @classmethod
    def of(cls, record: RunRecord | None, columns: list[str]) -> Self | None:
        if "risk" not in columns:
            return None
        if not (record and (times := record.settings.time_column)):
            return cls("time", "event")
        unit = record.target_state.get("unit")
        time = times[0] if len(times) == 1 and unit_in(times[0]) == unit else unit or "time"
        return cls(time, str(record.settings.event_column))

    def could_be_from(self, record: RunRecord) -> bool:
        return bool(record.settings.time_column)

    @property
    def titles(self) -> dict[str, str]:
        truth = {"time": self.time, "event": "Outcome"}
        return truth | {"predicted": "Risk group", "risk": "Risk, high above 0"}

    @property
    def choices(self) -> dict[str, dict[str, str]]:
        return {"event": {"1": "event", "0": "censored"}}

    def corrected(self, column: str, typed: str) -> str:
        cell = super().corrected(column, typed)
        if float(cell) < 0:
            raise UserError(f"A time cannot be negative, as {typed} is.")
        return cell

    def as_manifest(self, table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
        # Under the user's heading, such as "Status (0=dead)", our 1 might be read as alive.
        table = table.drop(columns=list({self.event} - {"event"}), errors="ignore")
        table, flags = as_given(table.drop(columns="time_unit", errors="ignore"), time=self.time)
        return table, [*flags, "--event-column=event"]

    def layers(self, tiles: pd.DataFrame) -> list[Layer]:
        return [layer("Risk", tiles["risk"])]

    def wrongness(self, columns: Columns) -> np.ndarray:
        """The gap between the share of patients whom a case outlived, and whom it should have."""
        time, event = numbers_in(columns, "time"), numbers_in(columns, "event")
        known = ~np.isnan(time + event)
        outlived = np.full(len(time), np.nan)
        if known.any():
            curve = kaplan_meier(time[known], event[known])
            surviving = curve.survival[np.searchsorted(curve.times, time[known], "right") - 1]
            # A censored patient is expected to outlive half of those who were still at risk.
            outlived[known] = 1 - surviving * np.where(event[known], 1, 0.5)
        # Risks of different folds are on different scales.
        folds = columns["fold"][:] if "fold" in columns else np.zeros(len(time))
        expected = pd.Series(-numbers_in(columns, "risk")).groupby(folds).rank(pct=True)
        return np.abs(outlived - expected.to_numpy())

    def tally(self, columns: Columns) -> tuple[str, np.ndarray, str]:
        return "Events", numbers_in(columns, "event"), ".0%"
