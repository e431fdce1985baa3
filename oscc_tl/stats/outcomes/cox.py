"""Cox's proportional hazards, with Efron's correction for tied times."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtri

from oscc_tl.stats.bootstrap import TAIL
from oscc_tl.stats.outcomes.linear import fit_linear

# The penalty for each event, on vectors whose mean squared length is 1, from the strongest.
STRENGTHS = (10.0, 3.0, 1.0, 0.3, 0.1, 3e-2, 1e-2, 3e-3, 1e-3, 3e-4)
USUAL_STRENGTH = 0.3
# A log hazard ratio beyond this has no finite estimate in a cohort.
_ENDLESS = 15.0


class CoxLoss:
    """The negative log partial likelihood of log hazards, rows × 1, and its gradient."""

    def __init__(self, time: np.ndarray, event: np.ndarray) -> None:
        self._event = event.astype(bool)
        self._times, self._level = np.unique(time, return_inverse=True)
        # One entry for each event. The kth of d tied events meets k / d fewer of them at risk.
        self._at = np.sort(self._level[self._event])
        earlier = np.arange(len(self._at)) - np.searchsorted(self._at, self._at)
        self._gone = earlier / np.bincount(self._at)[self._at]

    def _by_time(self, levels: np.ndarray, values: np.ndarray) -> np.ndarray:
        return np.bincount(levels, values, len(self._times))

    def _at_risk(self, hazard: np.ndarray) -> np.ndarray:
        """For each event, the summed hazard of those still at risk."""
        waiting = self._by_time(self._level, hazard)[::-1].cumsum()[::-1]
        tied = self._by_time(self._level, hazard * self._event)
        return waiting[self._at] - self._gone * tied[self._at]

    def __call__(self, outputs: np.ndarray) -> tuple[float, np.ndarray]:
        logs = outputs[:, 0].astype(np.float64) - outputs.max(initial=-np.inf)
        hazard = np.exp(np.maximum(logs, -600))
        at_risk = self._at_risk(hazard)
        exposure = self._by_time(self._at, 1 / at_risk).cumsum()[self._level]
        spared = self._by_time(self._at, self._gone / at_risk)[self._level] * self._event
        gradient = hazard * (exposure - spared) - self._event
        return float(np.log(at_risk).sum() - logs[self._event].sum()), gradient[:, None]


def cox_coefficient(
    time: np.ndarray, event: np.ndarray, values: np.ndarray
) -> tuple[float, float, float]:
    """The log hazard ratio for one more of `values`, then its 95% interval; NaN if endless."""
    loss, spread = CoxLoss(time, event), values.std() or 1.0
    scaled = (values - values.mean()) / spread

    def pull(coefficient: float) -> float:
        return float(scaled @ loss(coefficient * scaled[:, None])[1][:, 0])

    if not (pull(-_ENDLESS) < -1e-6 and pull(_ENDLESS) > 1e-6):
        return np.nan, np.nan, np.nan
    best = brentq(pull, -_ENDLESS, _ENDLESS)
    reach = ndtri(1 - TAIL) / np.sqrt((pull(best + 1e-4) - pull(best - 1e-4)) / 2e-4)
    return best / spread, (best - reach) / spread, (best + reach) / spread


class CoxFit(NamedTuple):
    kernel: np.ndarray
    strength: float
    # For each inner fold, the kernel fitted without its scored rows.
    fold_kernels: list[np.ndarray]


def fit_cox(
    x: np.ndarray,
    time: np.ndarray,
    event: np.ndarray,
    folds: Sequence[tuple[np.ndarray, np.ndarray]],
) -> CoxFit:
    """Ridge-penalised, with the strength that does best on the `folds`' unseen rows.

    That is judged by what those rows add to the partial likelihood (Verweij and van Houwelingen
    1993), which needs no event among them. Each row is one patient.
    """
    # Along its principal axes the problem is no wider than it is long, and quick to solve.
    axes = np.linalg.svd(x - x.mean(axis=0), full_matrices=False)[2].T
    turned, everyone = (x - x.mean(axis=0)) @ axes.astype(np.float64), CoxLoss(time, event)

    def fitted(rows: np.ndarray, strength: float) -> tuple[np.ndarray, float]:
        loss = CoxLoss(time[rows], event[rows])
        kernel = fit_linear(loss, turned[rows], 1, strength * max(event[rows].sum(), 1))[0]
        return kernel, everyone(turned @ kernel)[0] - loss(turned[rows] @ kernel)[0]

    best, least, kernels = USUAL_STRENGTH, np.inf, []
    for strength in STRENGTHS if folds else ():
        fits = [fitted(known, strength) for known, _ in folds]
        unseen = sum(loss for _, loss in fits)
        if unseen < least:
            best, least, kernels = strength, unseen, [axes @ kernel for kernel, _ in fits]
        elif strength < min(best, USUAL_STRENGTH) / 5:
            break
    return CoxFit(axes @ fitted(np.arange(len(x)), best)[0], best, kernels)
