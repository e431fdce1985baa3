"""Outlined pictures in a table of cases."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from oscc_tl.report.cases.base import CaseTable, Columns, Layer, numbers_in
from oscc_tl.runs.outline_files import GEOJSON
from oscc_tl.runs.record import RunRecord
from oscc_tl.tasks.segmentation.task import DICE, OUTLINED


@dataclass
class SegmentationCases(CaseTable):
    names: list[str]
    # Whether outlines were given too, and the flags that named them.
    compared: bool
    flags: list[str]

    # Outlines are corrected where they were drawn.
    truth = ()

    @classmethod
    def of(cls, record: RunRecord | None, columns: list[str]) -> Self | None:
        if GEOJSON not in columns:
            return None
        names = [name.removeprefix("share_") for name in columns if name.startswith("share_")]
        settings = record.settings.model_dump() if record else {}
        flags = [f"--{n}={settings[n]}" for n in ("masks", "annotations") if settings.get(n)]
        flags += [f"--relabel={rule}" for rule in settings.get("relabel", ())]
        if record and record.kind != "evaluation":
            flags.append(f"--outside={record.target_state['outside'] or 'unused'}")
        return cls(record.classes if record else names, DICE in columns, flags)

    def could_be_from(self, record: RunRecord) -> bool:
        return record.task.by_patch and record.classes == self.names

    @property
    def titles(self) -> dict[str, str]:
        measured = {"predicted": f"Share of {self.names[0]}"}
        return {OUTLINED: "Outlined share", **measured, DICE: "Dice"} if self.compared else measured

    @property
    def question(self) -> list[str]:
        return self.flags

    def layers(self, tiles: pd.DataFrame) -> list[Layer]:
        return []

    def wrongness(self, columns: Columns) -> np.ndarray:
        return 1 - numbers_in(columns, DICE)

    def tally(self, columns: Columns) -> tuple[str, np.ndarray, str]:
        if self.compared:
            return "Mean Dice", numbers_in(columns, DICE), ".2f"
        return "Mean share", numbers_in(columns, "predicted"), ".0%"
