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
    # Which cases `TaskMetrics.mistakes` gives, in a sentence. Without one, a report lists none.
    mistake_words: ClassVar[str] = ""
    # What the values of `label` are, where they are no outcome and only keep the splits balanced.
    strata_words: ClassVar[str] = ""

    @property
    @abstractmethod
    def end_point(self) -> str:
        """What is predicted, to begin a title."""

    @abstractmethod
    def outcome_sentence(self) -> str:
        """The same for the Methods."""

    def outcomes(self, rows: pd.DataFrame) -> pd.Series | None:
        """Each row's outcome, as categories in their order. None if it is not one of a few."""
        return rows["label"].astype(pd.CategoricalDtype(self.task.classes))

    def measures(self, rows: pd.DataFrame) -> dict[str, str]:
        """What else describes the outcome in a cohort, by title. Each row counts once."""
        return {}

    @property
    def unused_settings(self) -> set[str]:
        """Those that mean nothing for this task."""
        return set()

    @property
    def weighs_classes(self) -> bool:
        return self.task.settings.class_weights == "balanced"

    @abstractmethod
    def plan_lines(self, rows: pd.DataFrame) -> dict[str, str]:
        """What the plan prints of the outcome, by heading."""

    @abstractmethod
    def summary(self, scores: Metrics, leading: bool) -> list[str]:
        """Up to five lines for a terminal, with the one call. A second level needs fewer."""

    def further(self, scores: Metrics) -> list[str]:
        """The lines that a model card adds to those."""
        return []

    def adapted_scores(self, scores: Metrics) -> dict[str, str]:
        """By title and as text: those of `scores`, beyond the key ones, that `adapt` may move."""
        return {}

    def rules(self, calibration: Calibration, noun: str) -> list[str]:
        """Sentences on how the column `predicted` follows from the saved model's answers."""
        return []

    def decision_rules(self, calibration: Calibration, noun: str) -> list[str]:
        """The same for the further columns, which only a model card explains."""
        return []

    def rules_behind(self, part: Predictions, noun: str) -> list[str]:
        """The `rules` that these rows were given, unless they differ from row to row."""
        each = {tuple(self.rules(part.calibrations[n], noun)) for n in set(part.calibrated_by)}
        return [*each.pop()] if len(each) == 1 else []

    def calls(self, part: Predictions) -> list[str]:
        """Each row's answer in a few words."""
        return [f"{c:.4g}" if isinstance(c, float) else c for c in part.table()["predicted"]]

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
        pairs = zip(truths, self.calls(part), strict=True)
        return [f"{truth}, called {call}" for truth, call in pairs]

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


def cure_for_weakness(split: str) -> str:
    """An external cohort that has guided another try is external no more."""
    return "" if split == "external" else " Add patients, or try another --model."


def wording_of(task: Task) -> Wording[Any]:
    return part_for(task, "oscc_tl.report.wording.{}", "Wording")
