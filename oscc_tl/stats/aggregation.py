"""From a group's images to its verdict, and fitting that verdict on few groups."""

from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import expit, log_softmax, logit, logsumexp

from oscc_tl.stats.calibration import fit_temperature

# `top` listens to this share of a group's images, and to one at least.
TOP_SHARE = 0.05
# The cut-off of `worst` rises from odds of 1 for a lone row, to at most these for so many.
MOST_ODDS, MANY_ROWS = 10, 100
# With this many groups, a fitted temperature is trusted half way.
_HALF_TRUST = 10
# The standard deviation, in log-odds, that an offset is expected to have.
_OFFSET_SCALE = 3


def group_means(values: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Units × columns."""
    sums = np.column_stack([np.bincount(units, column) for column in values.T])
    return sums / np.bincount(units)[:, None]


def patients_of(units: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first row of each patient, and each row's patient. One with two truths counts as two."""
    keys = np.column_stack([units, truth])
    _, first, patient = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    return first, patient


def top_count(sizes: Any) -> Any:
    return np.ceil(np.round(np.multiply(sizes, TOP_SHARE), 9)).astype(int)


def log_mean_exp(logs: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Units × columns. It follows a unit's highest rows, and does not grow with their number."""
    highest = np.full((units.max() + 1, logs.shape[1]), -np.inf)
    np.maximum.at(highest, units, logs)
    return highest + np.log(group_means(np.exp(logs - highest[units]), units))


def _log_odds(probabilities: np.ndarray, well: np.ndarray) -> np.ndarray:
    logs = np.log(np.maximum(probabilities.astype(np.float64), 1e-30))
    return logs - logsumexp(logs[:, well], axis=1, keepdims=True)


def odds_cutoff(healthy_rows: np.ndarray, well: np.ndarray) -> float:
    """From the balanced probabilities of healthy rows that the model did not train on.

    By Markov's inequality, at most a tenth of healthy units have mean odds of ten times the healthy
    rows' mean, however large they are and however alike their rows. Calibrated odds have a mean of
    1, so more than that is put down to a few wrong labels.
    """
    mean = np.exp(_log_odds(healthy_rows, well))[:, ~well].sum(axis=1).mean()
    return float(np.clip(MOST_ODDS * mean, 1, MOST_ODDS))


def worst_odds(
    probabilities: np.ndarray, units: np.ndarray, well: np.ndarray, cutoffs: np.ndarray
) -> np.ndarray:
    """Units × classes of logits: each disease's mean odds against the classes that are `well`.

    They are divided by the unit's cut-off, all of which holds only for many rows.
    """
    part = np.minimum(np.log(np.bincount(units)) / np.log(MANY_ROWS), 1)
    logits = log_mean_exp(_log_odds(probabilities, well), units)
    return logits - (part * np.log(cutoffs))[:, None] * ~well


def highest_rows(scores: np.ndarray, units: np.ndarray, count: int | None = None) -> np.ndarray:
    """So many of each unit, or else its top share."""
    order, sizes = np.lexsort((-scores, units)), np.bincount(units)
    rank = np.arange(len(units)) - (np.cumsum(sizes) - sizes)[units[order]]
    return order[rank < (count or top_count(sizes)[units[order]])]


def top_means(probabilities: np.ndarray, units: np.ndarray, healthy: int | None) -> np.ndarray:
    """Units × classes: the mean of each unit's images that are least likely to be healthy.

    Without a healthy class, each class speaks through its own best images.
    """
    if healthy is not None:
        rows = highest_rows(np.delete(probabilities, healthy, axis=1).sum(axis=1), units)
        return group_means(probabilities[rows], units[rows])
    best = [(p, highest_rows(p, units)) for p in probabilities.T]
    means = np.hstack([group_means(p[rows, None], units[rows]) for p, rows in best])
    return means / means.sum(axis=1, keepdims=True)


def allowance(healthy: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """How much more ill the top share of so many healthy images looks than one, in log-odds.

    `healthy` has evenly spaced quantiles of their probabilities of disease.
    """
    odds = logit(np.clip(healthy, 1e-7, 1 - 1e-7))

    def expected(size: int) -> float:
        ranks = 1 - np.arange(1, top_count(size) + 1) / (size + 1)
        return logit(expit(np.interp(ranks, np.linspace(0, 1, len(odds)), odds)).mean())

    each, which = np.unique(sizes, return_inverse=True)
    return np.array([expected(size) - expected(1) for size in each])[which]


def fit_offset(logits: np.ndarray, labels: np.ndarray, healthy: int) -> float:
    """What to add to the healthy class's logit, since even a healthy group's worst images look ill.

    It has the least log loss when healthy and ill groups weigh the same.
    """
    well = labels == healthy
    if well.all() or not well.any():
        return 0.0
    weights = len(labels) / (2 * np.where(well, well.sum(), (~well).sum()))
    moved = np.arange(logits.shape[1]) == healthy

    def loss(offset: float) -> float:
        logs = log_softmax(logits + offset * moved, axis=1)[np.arange(len(labels)), labels]
        return (offset / _OFFSET_SCALE) ** 2 / 2 - weights @ logs

    return float(minimize_scalar(loss, bounds=(-20, 20), method="bounded").x)


def half_trusted(temperature: float, labels: np.ndarray) -> float:
    """A temperature that was fitted on these cases, drawn towards 1 where they are few."""
    if len(np.unique(labels)) < 2:
        return 1.0
    return float(temperature ** (len(labels) / (len(labels) + _HALF_TRUST)))


def cautious_temperature(logits: np.ndarray, labels: np.ndarray) -> float:
    return half_trusted(fit_temperature(logits, labels), labels)
