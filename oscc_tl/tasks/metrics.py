"""How a task's answers are scored, and how two runs' are compared."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Protocol

import numpy as np

from oscc_tl.tasks.predictions import Predictions
from oscc_tl.tasks.task import T, Task, TaskPart, part_for

Metrics = dict[str, Any]


class Resampled(Protocol):
    """Scores with their draws over groups. Those of the same rows are paired."""

    observed: dict[str, Any]

    def interval(self, name: str) -> np.ndarray: ...
    def difference(self, other: Any, name: str) -> tuple[float, float, float]: ...
    def difference_p(self, other: Any, name: str) -> float: ...


class TaskMetrics(TaskPart[T], ABC):
    # How `resampled` gives a difference its interval, with {} for the plural of its units.
    difference_words: ClassVar[str]

    @property
    @abstractmethod
    def titles(self) -> Mapping[str, str]:
        """Each score's title, by its key in metrics.json. The first one leads every summary."""

    @property
    def key_scores(self) -> list[str]:
        """The few that subgroups and comparisons show, with the leading one first."""
        return list(self.titles)[:6]

    @property
    def guarded_scores(self) -> list[str]:
        """Those of the ranking and of the calls, which `adapt` may not lower."""
        return self.key_scores[:1]

    @abstractmethod
    def resampled(self, part: Predictions) -> Resampled: ...

    @abstractmethod
    def overall(self, part: Predictions, intervals: bool = True) -> Metrics:
        """Each of `titles`, its entry in "intervals" and, if it is NaN, in "undefined"."""

    def scores(self, part: Predictions) -> Metrics:
        """`overall`, and what only a whole split gets, with "baselines"."""
        return self.overall(part) | {"baselines": {}}

    def mistakes(self, part: Predictions) -> np.ndarray:
        """The positions of the rows that are worth a second look, the worst first."""
        return np.zeros(0, int)

    def compared(self) -> dict[str, str]:
        """The key of each score that is compared, by its column in runs.csv."""
        return {key: key for key in self.key_scores}

    @property
    def tested(self) -> str:
        """The column whose difference leads, with its p."""
        return self.key_scores[0]

    def paired_tests(self, a: Predictions, b: Predictions) -> Metrics:
        """More columns for pairs.csv, from two runs' answers for the same rows."""
        return {}

    def joint_test(self, parts: Sequence[Predictions]) -> Metrics | None:
        return None

    def curve(self, part: Predictions) -> Metrics | None:
        """A ROC curve."""
        return None


def metrics_of(task: Task) -> TaskMetrics[Any]:
    return part_for(task, "oscc_tl.tasks.{}.metrics", "Metrics")
