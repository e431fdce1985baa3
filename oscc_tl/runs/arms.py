"""Scores of a study's arms: one recipe each, trained with several seeds on the same images.

An arm's score is the mean of its seeds' scores. Its interval is by groups, and so holds the luck
of the sample. The seeds' own scores show the luck of training.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from oscc_tl.runs.metrics import strict
from oscc_tl.runs.predictions import Predictions
from oscc_tl.stats.bootstrap import Bootstrap, bootstrap, mean_of
from oscc_tl.stats.scores import Tally
from oscc_tl.terminal.errors import UserError


class Estimate(NamedTuple):
    """With its 95% interval. None where undefined."""

    value: float | None
    low: float | None
    high: float | None


@dataclass
class ArmComparison:
    first: Estimate
    second: Estimate
    # First minus second, and the two-sided p that goes with its interval.
    difference: Estimate
    p: float | None
    first_seeds: list[float | None]
    second_seeds: list[float | None]


def _paired_bootstraps(parts: Sequence[Predictions], positive: int | None) -> list[Bootstrap]:
    """One for each part, all with the same weights on the first part's groups."""
    parts = [part.take(np.argsort(part.column("path"), kind="stable")) for part in parts]
    first = parts[0]
    for part, name in ((part, name) for part in parts for name in ("path", "label")):
        if not np.array_equal(part.column(name), first.column(name)):
            raise UserError(
                "These runs were not tested on the same images with the same labels, so they "
                "cannot be paired. Train them with --folds, or with one split.csv as --data."
            )
    return [bootstrap(Tally(p.labels, p.answers, first.units, positive, p.calls)) for p in parts]


def _estimate(result: Bootstrap, score: str) -> Estimate:
    return Estimate(*map(strict, (result.observed[score], *result.interval(score))))


def arm_score(
    parts: Sequence[Predictions], positive: int | None, score: str = "balanced_accuracy"
) -> Estimate:
    return _estimate(mean_of(_paired_bootstraps(parts, positive)), score)


def compare_arms(
    first: Sequence[Predictions],
    second: Sequence[Predictions],
    positive: int | None,
    score: str = "balanced_accuracy",
) -> ArmComparison:
    results = _paired_bootstraps([*first, *second], positive)
    a, b = mean_of(results[: len(first)]), mean_of(results[len(first) :])
    seeds = [strict(result.observed[score]) for result in results]
    return ArmComparison(
        first=_estimate(a, score),
        second=_estimate(b, score),
        difference=Estimate(*map(strict, a.difference(b, score))),
        p=strict(a.difference_p(b, score)),
        first_seeds=seeds[: len(first)],
        second_seeds=seeds[len(first) :],
    )
