"""A score, and the difference between two, with intervals by groups.

Several parts, such as one recipe's seeds, count by the mean of their scores. Its interval holds
the luck of the sample; the seeds' own scores show the luck of training.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from oscc_tl.runs.metrics import strict
from oscc_tl.stats.bootstrap import mean_of
from oscc_tl.tasks.metrics import Resampled, metrics_of
from oscc_tl.tasks.predictions import Predictions


class Estimate(NamedTuple):
    """With its 95% interval. None where undefined."""

    value: float | None
    low: float | None
    high: float | None

    def named(self, name: str) -> dict[str, float | None]:
        return dict(zip((name, f"{name}_low", f"{name}_high"), self, strict=True))


def resampled(parts: Sequence[Predictions]) -> Resampled:
    """The parts must be paired."""
    results: list[Any] = [metrics_of(part.task).resampled(part) for part in parts]
    return mean_of(results)


def estimate_of(result: Resampled, score: str) -> Estimate:
    return Estimate(*map(strict, (result.observed[score], *result.interval(score))))


def difference_of(first: Resampled, second: Resampled, score: str) -> tuple[Estimate, float | None]:
    """First minus second, of paired rows, and the two-sided p that goes with its interval."""
    difference = Estimate(*map(strict, first.difference(second, score)))
    return difference, strict(first.difference_p(second, score))
