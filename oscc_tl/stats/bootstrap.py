"""95% intervals from a bootstrap over groups, since tiles of one patient are not independent.

Each draw gives every group a random weight (Rubin's Bayesian bootstrap, 1981). A few groups
cannot show the rare patient on whom a model fails, so the lower end comes from draws with one
more group that is wholly wrong, and the upper end with one that is wholly right (Gaffke 2005).
For independent images that is Clopper and Pearson's interval. With many groups it tends to the
usual one, and since the weights ignore the predictions, an error can only lower it.
experiments/interval_coverage.py measures the result.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from scipy.special import betaincinv, stdtr, stdtrit

from oscc_tl.stats.scores import CLASS_SCORES, Counts, ScoreArrays, Tally, defined_mean, ratio

RESAMPLES = 1000
# Below this many groups, results carry a warning.
FEW_GROUPS = 20
TAIL = 0.025
# Images × draws worked on at a time, which bounds the memory.
_CHUNK = 500_000
_PROPORTIONS = ("precision", "recall", "specificity", "npv")
# Their denominators depend on the predictions, so the imagined group joins their counts.
_FROM_COUNTS = ("precision", "specificity", "npv", "f1", "mcc")
# What `_paired` does. No paper can be cited for it, so every page with a difference says this.
DIFFERENCE_WORDS = (
    "A difference d between models has a paired t interval. To its bootstrap variance the software "
    "adds a term of its own, 4(d² + (1 − k/(n + 1))/(1 + k))/m², where k of the n {} tell the "
    "models apart and m is their effective number."
)


@dataclass
class Bootstrap:
    observed: ScoreArrays
    # Draws are the last axis: of the sample alone, with a wrong group, and with a right one.
    resampled: ScoreArrays
    pessimistic: ScoreArrays
    optimistic: ScoreArrays
    # How many units of equal size each score rests on.
    units: ScoreArrays
    # The images that each unit has right.
    unit_hits: np.ndarray
    # How many separate means the units estimate: one a class if each unit has one label.
    strata: float
    # Scores that count independent images, whose interval has a formula.
    binomial: tuple[str, ...] = ()

    def name_a_class(self, key: str, name: str, number: int) -> None:
        """Make one class's score a score of its own."""
        for scores in (
            self.observed,
            self.resampled,
            self.pessimistic,
            self.optimistic,
            self.units,
        ):
            scores[key] = scores[name][number, ...]
        self.binomial += (key,) if name in self.binomial else ()

    def interval(self, name: str) -> np.ndarray:
        """Low and high in the last axis; NaN where the score is undefined or rests on one unit."""
        estimate, units = self.observed[name], self.units[name]
        if name in self.binomial:
            hits, misses = np.round(estimate * units), np.round((1 - estimate) * units)
            low = np.where(hits == 0, 0, betaincinv(hits, misses + 1, TAIL))
            high = np.where(misses == 0, 1, betaincinv(hits + 1, misses, 1 - TAIL))
        else:
            low, high = lower_end(self.pessimistic[name]), -lower_end(-self.optimistic[name])
        ends = np.stack([np.minimum(low, estimate), np.maximum(high, estimate)], axis=-1)
        ends = np.clip(ends, -1 if name.endswith("mcc") else 0, 1)
        return np.where((units > 1 + 1e-9)[..., None], ends, np.nan)

    def difference(self, other: "Bootstrap", name: str) -> tuple[float, float, float]:
        """This score minus the other's, then its interval. Both must be of the same images."""
        estimate, error, degrees = self._paired(other, name)
        reach = stdtrit(degrees, 1 - TAIL) * error
        low, high = np.clip([estimate - reach, estimate + reach], -1, 1)
        return estimate, float(low), float(high)

    def difference_p(self, other: "Bootstrap", name: str) -> float:
        """Two-sided. It is below 0.05 just where the difference's interval leaves out zero."""
        estimate, error, degrees = self._paired(other, name)
        return float(2 * stdtr(degrees, -abs(estimate) / error))

    def _paired(self, other: "Bootstrap", name: str) -> tuple[float, float, float]:
        """A difference, its standard error and its degrees of freedom."""
        estimate = float(self.observed[name] - other.observed[name])
        count, units = len(self.unit_hits), float(min(self.units[name], other.units[name]))
        if np.isnan(estimate) or not units > 1 + 1e-9:
            return estimate, np.nan, np.nan
        units, strata = max(units, 2), 1 if name in ("accuracy", "ece") else self.strata
        degrees = np.clip(units * (1 - strata / count), 1, units - 1)
        # Random weights on n units find only (n − 1) / (n + 1) of the variance.
        variance = np.var(self.resampled[name] - other.resampled[name]) * (2 * units / degrees - 1)
        # A wholly wrong group would hide any small difference, so this imagined one is milder.
        # It reverses the lead, and it is the more extreme the fewer groups tell the models apart.
        telling = np.count_nonzero(np.abs(self.unit_hits - other.unit_hits) > 1e-9)
        surprise = 4 * estimate**2 + 4 * (1 - telling / (count + 1)) / (1 + telling)
        return estimate, float(np.sqrt(variance + surprise / units**2)), float(degrees)


def lower_end(draws: np.ndarray) -> np.ndarray:
    """The quantile at `TAIL` along the last axis, as np.quantile's "hazen" but far quicker."""
    place = max(TAIL * draws.shape[-1] - 0.5, 0)
    below, above = np.moveaxis(np.sort(draws)[..., int(place) : int(place) + 2], -1, 0)
    return below + (above - below) * (place % 1)


def draw_weights(units: int, images: int, resamples: int, seed: int) -> Iterator[np.ndarray]:
    """Units × draws, a few draws at a time. The same units get the same, so two models pair."""
    random, step = np.random.default_rng(seed), max(16, _CHUNK // images)
    for start in range(0, resamples, step):
        shape = min(step, resamples - start), units
        yield np.ascontiguousarray(random.standard_exponential(shape, np.float32).T) + 1e-9


def imagined_weights(resamples: int, seed: int) -> np.ndarray:
    """Two imagined groups' weights: evenly spaced quantiles, which leave less to chance."""
    quantiles = -np.log((np.arange(resamples) + 0.5) / resamples)
    return np.random.default_rng([seed, 1]).permuted([quantiles, quantiles], axis=1)


def typical_size(sizes: np.ndarray) -> np.ndarray:
    """The size of the unit that an image is in, on average. Units are the last axis."""
    return ratio((sizes**2).sum(axis=-1, keepdims=True), sizes.sum(axis=-1, keepdims=True))


def bootstrap(tally: Tally, resamples: int = RESAMPLES, seed: int = 0) -> Bootstrap:
    chunks, counted = [], []
    for weights in draw_weights(tally.unit_count, len(tally.labels), resamples, seed):
        chunks.append(tally.weighted(weights))
        counted.append(tally.weighted_counts(weights))
    resampled = {name: np.concatenate([c[name] for c in chunks], axis=-1) for name in chunks[0]}
    counts = Counts(*np.concatenate(counted, axis=-1))
    observed, units = tally.observed(), tally.effective_units()
    imagined = imagined_weights(resamples, seed)
    # The real groups' share of the weight, which has the distribution Beta(units, 1).
    real = {name: np.exp(-imagined[0] / units[name][..., None]) for name in resampled}
    pessimistic = {name: real[name] * draws for name, draws in resampled.items()}
    optimistic = {name: 1 - real[name] * (1 - draws) for name, draws in resampled.items()}
    pessimistic |= _from_counts(tally, observed, counts, imagined, right=False)
    optimistic |= _from_counts(tally, observed, counts, imagined, right=True)
    # Noise inflates an ECE, and a group that errs the other way can cancel some of it.
    inflation = max(resampled["ece"].mean() - observed["ece"], 0) + _ece_bias(tally)
    pessimistic["ece"] -= 1 - real["ece"] + inflation

    binomial = ["accuracy", *(f"class_{name}" for name in _PROPORTIONS)]
    if tally.positive is not None:
        binomial += _PROPORTIONS
        for draws in (pessimistic, optimistic):
            draws |= {name: draws[f"class_{name}"][tally.positive] for name in CLASS_SCORES}
    held = tally.true > 0
    return Bootstrap(
        *(observed, resampled, pessimistic, optimistic, units),
        unit_hits=tally.counts.hits.sum(axis=0),
        strata=held.any(axis=1).sum() if held.sum() == tally.unit_count else 1,
        binomial=tuple(binomial) if tally.unit_count == len(tally.labels) else (),
    )


def _from_counts(
    tally: Tally, observed: ScoreArrays, counts: Counts, imagined: np.ndarray, right: bool
) -> ScoreArrays:
    def with_added(*added: Any) -> ScoreArrays:
        return Counts(*(count + more for count, more in zip(counts, added, strict=True))).scores()

    # For one class, a group of it and a group of the rest. MCC then agrees with Fisher's test.
    own, rest = imagined[0] * typical_size(tally.true), imagined[1] * typical_size(tally.others)
    each = with_added(own, 0, 0, rest) if right else with_added(0, own, rest, 0)
    # For a mean over classes, one group that is spread evenly over them.
    classes = tally.classes
    part = imagined[0] * typical_size(tally.true.sum(axis=0)) / classes
    if right:
        spread = with_added(part, 0, 0, part * (classes - 1))
    else:
        spread = with_added(0, part, part, part * (classes - 2))
    scores = {}
    for name in _FROM_COUNTS:
        key = f"class_{name}"
        defined = np.isfinite(observed[key])[:, None]
        scores[name] = defined_mean(np.where(defined, spread[key], np.nan), axis=0)
        scores[key] = each[key]
    # One class's specificity has a fixed denominator after all.
    del scores["class_specificity"]
    return scores | {"mcc": spread["mcc"]}


def _ece_bias(tally: Tally) -> float:
    """What each bin's gap loses when its variance is taken from its square."""
    gaps, variances = tally.gaps.sum(axis=1), (tally.gaps**2).sum(axis=1)
    debiased = np.sqrt(np.maximum(gaps**2 - variances, 0))
    return float((np.abs(gaps) - debiased).sum() / len(tally.labels))


def mean_of(results: Sequence[Bootstrap]) -> Bootstrap:
    """The mean score of several models on the same images, such as one recipe's seeds."""
    if len(results) == 1:
        return results[0]

    def mean(values: list[Any]) -> Any:
        if isinstance(values[0], dict):
            return {name: mean([value[name] for value in values]) for name in values[0]}
        return np.mean(values, axis=0)

    names = [field.name for field in fields(Bootstrap) if field.name != "binomial"]
    return Bootstrap(*(mean([getattr(result, name) for result in results]) for name in names))


def bootstrap_shares(cells: np.ndarray, hit: np.ndarray, units: np.ndarray, size: int) -> Bootstrap:
    """Its "class_recall" is the share of hits in each of `size` cells, its "accuracy" in all."""
    calls = np.where(hit, cells, (cells + 1) % size)
    return bootstrap(Tally(cells, np.eye(size)[calls], units, None))
