"""95% intervals over patients for any score that can weigh them, from the draws of bootstrap.py."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, stdtr, stdtrit

from oscc_tl.stats.bootstrap import RESAMPLES, TAIL, draw_weights, imagined_weights, lower_end
from oscc_tl.stats.scores import ScoreArrays, effective_count

# From units × weightings to each score's value under each weighting.
Weighted = Callable[[np.ndarray], ScoreArrays]
Limits = tuple[float, float]
# What `_paired` does. No paper can be cited for its floor, so every page with a difference says so.
DIFFERENCE_WORDS = (
    "A difference between models has a paired t interval from the bootstrap's standard error. The "
    "software gives that a floor of its own, R/m, where R is the score's range (or, if it has "
    "none, the first model's score) and m is the effective number of {}."
)


@dataclass
class Resampled:
    observed: dict[str, float]
    draws: ScoreArrays
    # The least and the most that each score can be.
    limits: Mapping[str, Limits]
    # How many units of equal size the scores rest on.
    units: float

    def interval(self, name: str) -> np.ndarray:
        """Low and high; NaN where the score is undefined or rests on one unit."""
        estimate, draws, (least, most) = self.observed[name], self.draws[name], self.limits[name]
        if np.isnan(estimate) or not self.units > 1 + 1e-9:
            return np.full(2, np.nan)
        if np.isfinite(most - least):
            # As for classes, each end imagines one more patient, who scores the limit.
            real = np.exp(-imagined_weights(len(draws), 0)[0] / self.units)
            low, high = least + real * (draws - least), most - real * (most - draws)
        else:
            stretch = stdtrit(self._degrees, TAIL) / ndtri(TAIL) * self._unseen
            low = high = estimate + stretch * (draws - estimate)
        ends = np.minimum(lower_end(low), estimate), np.maximum(-lower_end(-high), estimate)
        return np.clip(ends, least, most)

    def difference(self, other: "Resampled", name: str) -> tuple[float, float, float]:
        """This score minus the other's, then its interval. Both must be of the same rows."""
        estimate, error = self._paired(other, name)
        reach = float(stdtrit(self._degrees, 1 - TAIL) * error)
        span = np.ptp(self.limits[name])
        low, high = np.clip([estimate - reach, estimate + reach], -span, span)
        return estimate, float(low), float(high)

    def difference_p(self, other: "Resampled", name: str) -> float:
        """Two-sided. It is below 0.05 just where the difference's interval leaves out zero."""
        estimate, error = self._paired(other, name)
        return float(2 * stdtr(self._degrees, -abs(estimate) / max(error, 1e-12)))

    def _paired(self, other: "Resampled", name: str) -> tuple[float, float]:
        estimate = self.observed[name] - other.observed[name]
        if not self.units > 1 + 1e-9:
            return estimate, np.nan
        # Models that agree on every patient may still differ on the next.
        span = np.ptp(self.limits[name])
        least = (span if np.isfinite(span) else abs(self.observed[name])) / self.units
        spread = np.std(self.draws[name] - other.draws[name]) * self._unseen
        return estimate, float(np.maximum(spread, least))

    @property
    def _degrees(self) -> float:
        return max(self.units - 1, 1)

    @property
    def _unseen(self) -> float:
        """Random weights on n units find only (n − 1) / (n + 1) of the variance."""
        return float(np.sqrt((self.units + 1) / self._degrees))


def resample(
    scores: Weighted,
    units: np.ndarray,
    limits: Mapping[str, Limits],
    telling: np.ndarray | None = None,
    resamples: int = RESAMPLES,
) -> Resampled:
    """`units` numbers each row's patient. If only some rows are `telling`, they set the width."""
    count = int(units.max()) + 1
    chunks = [scores(weights) for weights in draw_weights(count, len(units), resamples, 0)]
    return Resampled(
        observed={name: float(value[0]) for name, value in scores(np.ones((count, 1))).items()},
        draws={name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]},
        limits=limits,
        units=float(effective_count(np.bincount(units, telling))),
    )
