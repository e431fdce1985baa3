"""Whether the probability of a disease can be read as a risk. For two classes."""

from typing import Any

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, stdtrit
from sklearn.linear_model import LogisticRegression

from oscc_tl.stats.bootstrap import TAIL, bootstrap_shares

_MOST_BINS = 10
_FEWEST_IN_A_BIN = 5
_FEWEST_UNITS_OF_A_CLASS = 3
# Log-odds beyond this are certainty in float32, and a few of them would decide a slope.
_CERTAIN = 16


def recalibration(sick: np.ndarray, log_odds: np.ndarray, units: np.ndarray) -> dict[str, Any]:
    """Calibration slope and intercept (Cox 1958), ideally 1 and 0, with 95% intervals by units.

    The intercept is fitted with the slope held at 1. NaN where no finite value fits best.
    """
    log_odds = np.clip(log_odds.astype(np.float64), -_CERTAIN, _CERTAIN)
    ones = np.ones((len(sick), 1))
    fits = dict.fromkeys(("slope", "intercept"), (np.nan, np.nan))
    if sick.any() and not sick.all():
        shift = brentq(lambda a: expit(log_odds + a).mean() - sick.mean(), -50, 50)
        fits["intercept"] = shift, _reach(ones, sick, expit(log_odds + shift), units)
        ill, well = log_odds[sick], log_odds[~sick]
        # If the classes do not overlap, the best slope is infinite.
        if ill.min() < well.max() and well.min() < ill.max():
            terms = np.column_stack([ones, log_odds - log_odds.mean()])
            model = LogisticRegression(C=np.inf, fit_intercept=False, solver="newton-cg", tol=1e-9)
            fitted = model.fit(terms, sick).coef_[0]
            fits["slope"] = fitted[1], _reach(terms, sick, expit(terms @ fitted), units)
    intervals = {name: [value - reach, value + reach] for name, (value, reach) in fits.items()}
    return {name: value for name, (value, _) in fits.items()} | {"intervals": intervals}


def _reach(terms: np.ndarray, sick: np.ndarray, risk: np.ndarray, units: np.ndarray) -> float:
    """Half the last term's interval, from how far each unit moves it (Mancl and DeRouen 2001)."""
    fewest = min(len(np.unique(units[kind])) for kind in (sick, ~sick))
    if fewest < _FEWEST_UNITS_OF_A_CLASS:
        return np.nan
    count, width = units.max() + 1, terms.shape[1]
    pulls, curvatures = np.zeros((count, width, 1)), np.zeros((count, width, width))
    np.add.at(pulls, units, (terms.T * (sick - risk)).T[..., None])
    np.add.at(curvatures, units, np.einsum("i,ia,ib->iab", risk * (1 - risk), terms, terms))
    without_each = curvatures.sum(axis=0) - curvatures
    if (np.linalg.det(without_each) < 1e-12).any():
        return np.nan
    moves = np.linalg.solve(without_each, pulls)[:, -1]
    return float(stdtrit(count - width, 1 - TAIL) * np.sqrt((moves**2).sum()))


def risk_curve(sick: np.ndarray, risk: np.ndarray, units: np.ndarray) -> list[dict[str, Any]]:
    """Predicted against observed risk in bins of equal count. Equal risks share a bin."""
    bins = np.clip(len(risk) // _FEWEST_IN_A_BIN, 2, _MOST_BINS)
    numbers = np.searchsorted(np.sort(risk), risk) * bins // len(risk)
    result = bootstrap_shares(numbers, sick, units, bins)
    intervals = result.interval("class_recall")
    return [
        {
            "predicted": risk[numbers == number].mean(dtype=np.float64),
            "observed": result.observed["class_recall"][number],
            "low": intervals[number, 0],
            "high": intervals[number, 1],
            "count": count,
        }
        for number, count in zip(*np.unique(numbers, return_counts=True), strict=True)
    ]


def decision_curve(sick: np.ndarray, risk: np.ndarray) -> dict[str, np.ndarray]:
    """Net benefit (Vickers and Elkin 2006) of acting at each risk, and of acting on everyone."""
    thresholds = np.arange(1, 50) / 50
    harm = thresholds / (1 - thresholds)
    found, false_alarms = (
        (risk[kind, None] >= thresholds).sum(axis=0) / len(sick) for kind in (sick, ~sick)
    )
    return {
        "thresholds": thresholds,
        "model": found - harm * false_alarms,
        "treat_all": sick.mean() - harm * (1 - sick.mean()),
    }
