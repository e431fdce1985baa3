"""What is fitted on a task's held-out logits, and how a patient's rows make one answer."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from oscc_tl.messages.errors import UserError
from oscc_tl.stats.aggregation import group_means
from oscc_tl.tasks.calibration import Calibration
from oscc_tl.tasks.predictions import Predictions
from oscc_tl.tasks.task import T, Task, TaskPart, part_for


class Refit(NamedTuple):
    """A part of a calibration that `adapt` can fit by itself, and judge by each row's loss."""

    name: str
    fitted: Callable[[Calibration, Predictions], Calibration]
    losses: Callable[[Predictions], np.ndarray]
    # Whether it changes answers, and not only decisions. Its losses are then log-likelihoods.
    moves_answers: bool = False


class Calibrator(TaskPart[T], ABC):
    def aggregated(self, part: Predictions, units: np.ndarray) -> np.ndarray:
        """Each group's logits, from its rows."""
        return group_means(part.logits, units)

    def summed_up(self, tiles: Predictions) -> np.ndarray:
        """The same for one case's tiles, back on the scale of the head's own logits."""
        return self.aggregated(tiles, np.zeros(len(tiles.rows), int))[0]

    def aggregated_baseline(self, baseline: np.ndarray, units: np.ndarray) -> np.ndarray:
        return group_means(baseline, units)

    def tile_chances(self, logits: np.ndarray, case: np.ndarray) -> np.ndarray:
        """Rows × findings, each from 0 to 1, of natural logits. `case` has those of the whole."""
        return expit(logits)

    def tile_calls(self, logits: np.ndarray, marked: np.ndarray) -> np.ndarray | None:
        """From the findings that are `marked` in each tile. None unless the task has classes."""
        return None

    def shares(self, part: Predictions, units: np.ndarray) -> dict[str, np.ndarray]:
        """More columns for groups.csv, on how a group's rows differ."""
        return {}

    @abstractmethod
    def calibrate(self, part: Predictions, cohort: pd.DataFrame) -> Calibration:
        """From the logits of rows that the model did not train on, of which there may be none.

        `cohort` has all rows but the test's.
        """

    def calibrate_groups(self, groups: Predictions, cohort: pd.DataFrame) -> Calibration:
        """As `calibrate`, with a row for each group in both."""
        return self.calibrate(groups, cohort)

    def lent(self, calibration: Calibration) -> Calibration:
        """For groups, from a model that was fitted on none."""
        return calibration

    def for_summary(self, calibration: Calibration) -> Calibration:
        """For a group's only row, which sums up many tiles: its answers, a group's decisions."""
        return calibration

    @abstractmethod
    def of_folds(self, out_of_fold: Predictions) -> Calibration:
        """The decisions for the mean of the folds' answers, which it must leave as they are."""

    def at_prevalence(self, calibration: Calibration, prevalence: float) -> Calibration:
        raise UserError("--prevalence is for classes, and this run has none. Leave it out.")

    def refits(self) -> list[Refit]:
        """In the order to try them."""
        return []


def calibrator_of(task: Task) -> Calibrator[Any]:
    return part_for(task, "oscc_tl.tasks.{}.calibrator", "Calibrator")
