"""Regressions without a penalty, whose coefficients and Wald intervals a paper tabulates."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit, stdtr, stdtrit

from oscc_tl.stats.bootstrap import TAIL
from oscc_tl.stats.outcomes.cox import CoxLoss

# From the parameters to the negative log-likelihood, and its gradient.
_Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]
# For an SD of its term. Beyond it the likelihood has no top, as where a category has no event.
_ENDLESS_ERROR = 20.0


class Estimates(NamedTuple):
    """An entry for each term, which is NaN where the data cannot settle it."""

    coefficient: np.ndarray
    low: np.ndarray
    high: np.ndarray
    p: np.ndarray


class _Terms:
    """Standardised, less those that are constant or follow from earlier ones."""

    def __init__(self, x: np.ndarray) -> None:
        centred, self._spread = x - x.mean(axis=0), x.std(axis=0)
        self._kept: list[int] = []
        for term in np.flatnonzero(self._spread > 1e-12):
            trial = [*self._kept, int(term)]
            if np.linalg.matrix_rank(centred[:, trial] / self._spread[trial], 1e-6) == len(trial):
                self._kept = trial
        self.x = centred[:, self._kept] / self._spread[self._kept]

    def estimates(self, fitted: np.ndarray, errors: np.ndarray, degrees: float) -> Estimates:
        coefficient, error = np.full((2, len(self._spread)), np.nan)
        coefficient[self._kept], error[self._kept] = (
            np.where(np.isnan(errors), np.nan, fitted),
            errors,
        )
        reach, p = stdtrit(degrees, 1 - TAIL) * error, 2 * stdtr(degrees, -abs(coefficient) / error)
        ends = np.array([coefficient, coefficient - reach, coefficient + reach])
        value, low, high = ends / np.maximum(self._spread, 1e-12)
        return Estimates(value, low, high, p)

    def wald(self, objective: _Objective, others: np.ndarray) -> Estimates:
        """The parameters are the terms' coefficients, and then `others`, which start there."""
        count = self.x.shape[1]
        if not count:
            return self.estimates(np.zeros(0), np.zeros(0), np.inf)
        start = np.append(np.zeros(count), others)
        best = minimize(objective, start, jac=True, method="BFGS", options={"gtol": 1e-7}).x
        steps = 1e-4 * np.eye(len(best))
        curvature = (
            np.array([objective(best + h)[1] - objective(best - h)[1] for h in steps]) / 2e-4
        )
        sizes, axes = np.linalg.eigh((curvature + curvature.T) / 2)
        errors = np.sqrt(axes**2 @ (1 / np.maximum(sizes, 1e-9)))[:count]
        return self.estimates(
            best[:count], np.where(errors < _ENDLESS_ERROR, errors, np.nan), np.inf
        )


def cox_regression(x: np.ndarray, truth: np.ndarray) -> Estimates:
    """Log hazard ratios, with Efron's correction. `truth` has each row's time and event."""
    terms, loss = _Terms(x), CoxLoss(*truth.T)

    def objective(kernel: np.ndarray) -> tuple[float, np.ndarray]:
        value, pull = loss(terms.x @ kernel[:, None])
        return value, terms.x.T @ pull[:, 0]

    return terms.wald(objective, np.zeros(0))


def logistic_regression(x: np.ndarray, grades: np.ndarray) -> Estimates:
    """Log odds ratios of a higher grade, under proportional odds. Two grades are the usual case."""
    grades = np.unique(grades, return_inverse=True)[1]
    terms, cuts = _Terms(x * (grades.max() > 0)), grades.max()

    def objective(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        # The first cut, and the logarithms of the gaps to the others, keep the cuts in order.
        kernel, first, logs = np.split(parameters, [-cuts, len(parameters) - cuts + 1])
        gaps = np.exp(np.minimum(logs, 30))
        edges = np.concatenate([[-np.inf], np.append(first, gaps).cumsum(), [np.inf]])
        below, up_to = (expit(edges[grades + side] - terms.x @ kernel) for side in (0, 1))
        chance = np.maximum(up_to - below, 1e-300)
        lower, upper = (each * (1 - each) / chance for each in (below, up_to))
        at_edges = np.bincount(grades + 1, upper, cuts + 2) - np.bincount(grades, lower, cuts + 2)
        at_cuts = at_edges[1:-1][::-1].cumsum()[::-1] * np.append(1, gaps)
        return -np.log(chance).sum(), np.append(terms.x.T @ (upper - lower), -at_cuts)

    start = logit(np.bincount(grades).cumsum()[:-1] / len(grades))
    return terms.wald(objective, np.append(start[:1], np.log(np.diff(start))))


def linear_regression(x: np.ndarray, numbers: np.ndarray) -> Estimates:
    """Least squares, with t intervals."""
    terms, centred = _Terms(x), numbers - numbers.mean()
    inverse, degrees = np.linalg.inv(terms.x.T @ terms.x), len(x) - terms.x.shape[1] - 1
    kernel = inverse @ terms.x.T @ centred
    variance = ((centred - terms.x @ kernel) ** 2).sum() / degrees if degrees else np.nan
    return terms.estimates(kernel, np.sqrt((variance or np.nan) * inverse.diagonal()), degrees)
