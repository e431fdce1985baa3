"""Scores and curves of times to an event, some of which are censored."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import CensoredData, ecdf, logrank

from oscc_tl.stats.aggregation import patients_of
from oscc_tl.stats.outcomes.resampling import Weighted
from oscc_tl.stats.scores import ScoreArrays, ratio

SURVIVAL_LIMITS = {"c_index": (0.0, 1.0)}
_MOST_BINS, _EVENTS_IN_A_BIN = 5, 20


def concordance(
    time: np.ndarray, event: np.ndarray, risk: np.ndarray, units: np.ndarray, folds: np.ndarray
) -> Weighted:
    """Harrell's c-index, over pairs within a fold: two models' risks have no common scale."""
    parts = [np.flatnonzero(folds == fold) for fold in np.unique(folds)]
    tables = [_pairs(time[p], event[p].astype(bool), risk[p], units[p]) for p in parts]

    def scores(weights: np.ndarray) -> ScoreArrays:
        each = [
            np.einsum("kew,ew->kw", pairs @ weights[later], weights[earlier], dtype=np.float64)
            for earlier, later, pairs in tables
        ]
        return {"c_index": ratio(*np.sum(each, axis=0))}

    return scores


def _pairs(
    time: np.ndarray, event: np.ndarray, risk: np.ndarray, units: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The units with an event, all the units, and how many of their rows' pairs are rightly
    ordered and can be ordered. A patient's many tiles then cost no more in a draw than one."""
    first, spell = patients_of(units, np.column_stack([time, event]))
    time, event, units, sizes = time[first], event[first], units[first], np.bincount(spell)
    pairs = np.zeros((2, event.sum(), len(first)), np.float32)
    for number, own in enumerate(np.flatnonzero(event)):
        outlived = (time > time[own]) | ((time == time[own]) & ~event)
        risks = np.sort(risk[spell == own])
        below = np.searchsorted(risks, risk, "left") + np.searchsorted(risks, risk, "right")
        right = np.bincount(spell, len(risks) - below / 2)
        pairs[:, number] = outlived * right, outlived * sizes * len(risks)
    return units[event], units, pairs


def at_risk(time: np.ndarray, moments: np.ndarray) -> np.ndarray:
    return len(time) - np.searchsorted(np.sort(time), moments)


class Curve(NamedTuple):
    """Survival from each time on, from 0 to the end of follow-up, with its 95% interval."""

    times: np.ndarray
    survival: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def at(self, time: float) -> tuple[float, float, float]:
        """NaN after the last patient was lost."""
        if time > self.times[-1] and self.survival[-1] > 0:
            return np.nan, np.nan, np.nan
        step = np.searchsorted(self.times, time, "right") - 1
        return self.survival[step], self.low[step], self.high[step]

    @property
    def median(self) -> float:
        """NaN if it is not reached."""
        return float(np.append(self.times[self.survival <= 0.5 + 1e-12], np.nan)[0])


def kaplan_meier(time: np.ndarray, event: np.ndarray) -> Curve:
    """The interval is Greenwood's, on the log of the cumulative hazard. Each row is a patient."""
    curve = ecdf(CensoredData.right_censored(time, event == 0)).sf
    # There is none before the first event, or after the last patient's.
    with warnings.catch_warnings(action="ignore"):
        ends = curve.confidence_interval(method="log-log")
    steps = curve.quantiles, curve.probabilities, ends.low.probabilities, ends.high.probabilities
    return Curve(*map(np.append, (0, 1, np.nan, np.nan), steps))


def median_follow_up(time: np.ndarray, event: np.ndarray) -> float:
    """By the reverse Kaplan–Meier method, in which an event hides how long follow-up would last."""
    return kaplan_meier(time, 1 - event).median


def log_rank(time: np.ndarray, event: np.ndarray, member: np.ndarray) -> tuple[float, float]:
    """χ² and p for the members against the others."""
    if member.all() or not member.any():
        return np.nan, np.nan
    sides = (CensoredData.right_censored(time[own], event[own] == 0) for own in (member, ~member))
    with np.errstate(invalid="ignore"):
        found = logrank(*sides)
    return float(found.statistic**2), float(found.pvalue)


def survival_calibration(
    time: np.ndarray, event: np.ndarray, predicted: np.ndarray, moment: float
) -> list[dict[str, Any]]:
    """Predicted survival at that moment against Kaplan and Meier's, in bins of equal count."""
    bins = np.clip(event[time <= moment].sum() // _EVENTS_IN_A_BIN, 2, _MOST_BINS)
    numbers = np.searchsorted(np.sort(predicted), predicted) * bins // len(predicted)
    points = []
    for number in np.unique(numbers):
        rows = numbers == number
        observed, low, high = kaplan_meier(time[rows], event[rows]).at(moment)
        point = {"predicted": predicted[rows].mean(), "observed": observed, "count": rows.sum()}
        points.append(point | {"low": low, "high": high})
    return points
