"""Outlined pictures in a table of cases."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from oscc_tl.report.cases.base import CaseTable, Columns, Layer, numbers_in
from oscc_tl.runs.outline_files import GEOJSON
from oscc_tl.runs.record import RunRecord
from oscc_tl.runs.tile_maps import SHARE
from oscc_tl.tasks.segmentation.task import DICE, OUTLINED
from oscc_tl.tasks.segmentation.truth import DIGEST, FILE, NAMES


@dataclass
class SegmentationCases(CaseTable):
    names: list[str]
    # Whether outlines were given too.
    compared: bool
    record: RunRecord | None

    # Outlines are corrected where they were drawn.
    truth = ()

    @classmethod
    def of(cls, record: RunRecord | None, columns: list[str]) -> Self | None:
        if GEOJSON not in columns:
            return None
        names = [name.removeprefix(SHARE) for name in columns if name.startswith(SHARE)]
        return cls(record.classes if record else names, DICE in columns, record)

    def could_be_from(self, record: RunRecord) -> bool:
        return record.task.by_patch and record.classes == self.names

    @property
    def titles(self) -> dict[str, str]:
        measured = {"predicted": f"Share of {self.names[0]}"}
        return {OUTLINED: "Outlined share", **measured, DICE: "Dice"} if self.compared else measured

    def is_labelled(self, columns: Columns) -> bool:
        return self.compared

    @property
    def question(self) -> list[str]:
        if not self.record:
            return []
        outside = self.record.target_state["outside"] or "unused"
        return [f"--outside={outside}", f"--positive-class={self.names[0]}"]

    def as_manifest(self, table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
        """The outlines are read again, with any corrections."""
        settings = self.record.settings.model_dump() if self.record else {}
        flags = [f"--{n}={settings[n]}" for n in ("masks", "annotations") if settings.get(n)]
        flags += ["--relabel", *rules] if (rules := settings.get("relabel")) else []
        return table.drop(columns=[FILE, DIGEST, NAMES], errors="ignore"), flags

    def layers(self, tiles: pd.DataFrame) -> list[Layer]:
        return []

    def wrongness(self, columns: Columns) -> np.ndarray:
        return 1 - numbers_in(columns, DICE)

    def tally(self, columns: Columns) -> tuple[str, np.ndarray, str]:
        if self.compared:
            return "Mean Dice", numbers_in(columns, DICE), ".2f"
        return "Mean share", numbers_in(columns, "predicted"), ".0%"
