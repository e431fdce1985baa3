"""95% intervals from a bootstrap over groups, since tiles of one patient are not independent.

Percentile intervals are too narrow with few groups, and have no width at a score of 100%. So the
bootstrap gives only the variance, and the interval follows Korn and Graubard (1998): Clopper and
Pearson's, at the sample size which that variance implies, shrunk by Student's t for few groups.
experiments/interval_coverage.py measures the result.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv, ndtri, stdtrit

from oscc_tl.stats.scores import Scorer, Scores, defined_mean

RESAMPLES = 1000
# Below this many groups, results carry a warning.
FEW_GROUPS = 20
# Images × resamples worked on at a time, which bounds the memory.
_CHUNK = 2_000_000


@dataclass
class Bootstrap:
    observed: Scores
    resampled: Scores
    units: Scores
    # The share of the units that is left after one for each stratum.
    free_share: float

    def interval(self, name: str) -> np.ndarray:
        """Low and high in the last axis; NaN where the score is undefined or rests on one unit."""
        estimate, units = self.observed[name], self.units[name]
        variance, t = self._variance_and_t(self.resampled[name], name)
        if name == "ece":
            # Noise inflates an ECE, and resampling shows only part of that bias.
            bias = np.maximum(self.resampled[name].mean() - estimate, 0)
            low, high = _binomial(estimate, variance, t, units)
            if self.observed["accuracy"] == 1:
                # No resample holds a mistake, yet the accuracy's interval allows for some.
                high = np.maximum(high, 1 - self.interval("accuracy")[0])
            return np.array([np.maximum(low - 2 * bias, 0), high])
        if name.endswith("mcc"):
            return 2 * _binomial((estimate + 1) / 2, variance / 4, t, units) - 1
        return _binomial(estimate, variance, t, units)

    def difference(self, other: "Bootstrap", name: str) -> tuple[float, float, float]:
        """This score minus the other's, then its interval. Both must be of the same images."""
        estimate = self.observed[name] - other.observed[name]
        paired = self.resampled[name] - other.resampled[name]
        variance, t = self._variance_and_t(paired, name)
        low, high = np.clip(estimate + np.array([-1, 1]) * t * np.sqrt(variance), -1, 1)
        return float(estimate), float(low), float(high)

    def _variance_and_t(self, resampled: np.ndarray, name: str) -> tuple[np.ndarray, np.ndarray]:
        units = np.where(self.units[name] > 1 + 1e-9, np.maximum(self.units[name], 2), np.nan)
        degrees = np.clip(units * self.free_share, 1, units - 1)
        centred = resampled - defined_mean(resampled, axis=-1)[..., None]
        # A bootstrap of n units finds only (n − 1) / n of the variance.
        return defined_mean(centred**2, axis=-1) * units / degrees, stdtrit(degrees, 0.975)


def bootstrap(scorer: Scorer, resamples: int = RESAMPLES, seed: int = 0) -> Bootstrap:
    """Draw units with replacement, within each class if, as with patients, each has one label.

    The same images and seed get the same draws, so that two models' resamples pair.
    """
    random, units, strata = np.random.default_rng(seed), scorer.unit_count, scorer.strata()
    by_stratum, sizes = np.argsort(strata, kind="stable"), np.bincount(strata)
    first, size = (np.cumsum(sizes) - sizes)[strata, None], sizes[strata, None]
    step = max(1, _CHUNK // len(scorer.labels))
    chunks = []
    for start in range(0, resamples, step):
        width = min(step, resamples - start)
        drawn = by_stratum[first + (random.random((units, width)) * size).astype(int)]
        cells = drawn * width + np.arange(width)
        weights = np.bincount(cells.ravel(), minlength=units * width).reshape(units, width)
        chunks.append(scorer.weighted(weights.astype(np.float64)))
    resampled = {name: np.concatenate([c[name] for c in chunks], axis=-1) for name in chunks[0]}
    free_share = 1 - np.count_nonzero(sizes) / units
    return Bootstrap(scorer.observed(), resampled, scorer.effective_units(), free_share)


def _binomial(p: np.ndarray, variance: np.ndarray, t: np.ndarray, units: np.ndarray) -> np.ndarray:
    p = np.clip(p, 0, 1)
    # Where no resample differs, as at 100%, each unit counts as one observation.
    varies = (variance > 1e-20) & (p * (1 - p) > 0)
    implied = p * (1 - p) / np.where(varies, variance, 1) * (ndtri(0.975) / t) ** 2
    size = np.where(varies | np.isnan(t), implied, units)
    hits, misses = p * size, (1 - p) * size
    low = np.where(hits == 0, 0, betaincinv(hits, misses + 1, 0.025))
    high = np.where(misses == 0, 1, betaincinv(hits + 1, misses, 0.975))
    return np.stack([low, high], axis=-1)
