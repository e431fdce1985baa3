"""A task in words, for the terminal, the model card and the report alike."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import pandas as pd

from oscc_tl.tasks.calibration import Calibration
from oscc_tl.tasks.metrics import Metrics
from oscc_tl.tasks.predictions import Predictions
from oscc_tl.tasks.task import T, Task, TaskPart, part_for


class Wording(TaskPart[T], ABC):
    # What the column `label` holds, and what the saved model gives.
    label_title: ClassVar[str] = "Outcome"
    output_words: ClassVar[str] = "the answers"
    # How a user of the exported model gets a photograph's answer from those of its tiles.
    tiles_recipe: ClassVar[str] = "average their answers, which comes close to oscc-tl predict"

    @abstractmethod
    def plan_lines(self, rows: pd.DataFrame) -> dict[str, str]:
        """What the plan prints of the outcome, by heading."""

    @abstractmethod
    def summary(self, scores: Metrics, leading: bool) -> list[str]:
        """Lines for a terminal and a model card. A second level needs only a few."""

    def adapted_scores(self, scores: Metrics) -> dict[str, str]:
        """By title and as text: those of `scores`, beyond the key ones, that `adapt` may move."""
        return {}

    def rules(self, calibration: Calibration, noun: str) -> list[str]:
        """Sentences on how the columns follow from the saved model's answers."""
        return []

    def meaning(self) -> str:
        """How to read the answers."""
        return ""

    def pooling_recipe(self, calibration: Calibration) -> str:
        """How a user of the exported model gets a group's answer from those of its rows."""
        return "average the answers"

    def warnings(self, scores: Metrics, noun: str, split: str, leading: bool) -> list[str]:
        """What one level's scores give reason to doubt."""
        return []

    def captions(self, part: Predictions) -> list[str]:
        """What went wrong with each of these mistakes."""
        truths = part.rows[self.task.truth_columns(self.task.settings)].agg(", ".join, axis=1)
        pairs = zip(truths, part.table()["predicted"], strict=True)
        return [f"{truth}, predicted {call}" for truth, call in pairs]

    def head_words(self) -> tuple[str, str]:
        """For the Methods: the probe's kind of regression, and what training minimised."""
        return "ridge regression", "the loss"

    @property
    def tile_score(self) -> str:
        """What a high score on a map means."""
        return "how much a tile speaks for a high value"

    @property
    def maps_classes(self) -> bool:
        """Whether a model of single tiles colours its map by class, and not by score."""
        return False


def wording_of(task: Task) -> Wording[Any]:
    return part_for(task, "oscc_tl.report.wording.{}", "Wording")
