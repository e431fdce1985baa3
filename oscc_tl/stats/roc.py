"""ROC curves: their uncertainty, and DeLong's test between two of them."""

import numpy as np
from scipy.special import ndtr
from sklearn.metrics import roc_curve

from oscc_tl.stats.bootstrap import (
    RESAMPLES,
    draw_weights,
    imagined_weights,
    lower_end,
    typical_size,
)

_RATES = np.linspace(0, 1, 101)


def mean_roc_curve(
    labels: np.ndarray, probabilities: np.ndarray, positive: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """False and true positive rates: the positive class's, or else the mean over classes."""
    if positive is not None:
        return roc_curve(labels == positive, probabilities[:, positive])[:2]
    curves = [roc_curve(labels == number, p)[:2] for number, p in enumerate(probabilities.T)]
    found = np.mean([np.interp(_RATES, *curve) for curve in curves], axis=0)
    return np.append(0, _RATES), np.append(0, found)


def roc_band(
    member: np.ndarray, scores: np.ndarray, units: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """False positive rates, and the 95% interval of the sensitivity at each, by groups.

    The lower edge imagines a group of members that scores lowest and a group of others that
    scores highest. The upper edge imagines the reverse.
    """
    order = np.argsort(-scores, kind="stable")
    member, units = member[order], units[order]
    # The curve has a corner only where a run of equal scores ends.
    corners = np.flatnonzero(np.append(np.diff(scores[order]) != 0, True))
    sizes = [typical_size(np.bincount(units, kind)) for kind in (member, ~member)]
    imagined = iter((imagined_weights(RESAMPLES, 0) * sizes).T)
    low, high = [], []
    for chunk in draw_weights(units.max() + 1, len(units), RESAMPLES, 0):
        weights = chunk.T[:, units]
        curves = (
            np.pad((weights * kind).cumsum(axis=1)[:, corners], ((0, 0), (1, 0)))
            for kind in (member, ~member)
        )
        for found, alarms, (own, rest) in zip(*curves, imagined, strict=False):
            allowed, members = _RATES * (alarms[-1] + rest), found[-1] + own
            low.append(np.interp(allowed - rest, alarms, found, left=0) / members)
            high.append((np.interp(allowed, alarms, found) + own) / members)
    edges = lower_end(np.transpose(low)), -lower_end(-np.transpose(high))
    # Calling everything positive finds every member.
    edges[0][-1] = 1
    return _RATES, np.clip(edges[0], 0, 1), np.clip(edges[1], 0, 1)


def _share_below(scores: np.ndarray, among: np.ndarray) -> np.ndarray:
    among = np.sort(among)
    below = np.searchsorted(among, scores, "left") + np.searchsorted(among, scores, "right")
    return below / (2 * len(among))


def delong_p(member: np.ndarray, scores_a: np.ndarray, scores_b: np.ndarray) -> float:
    """Two-sided p for the difference in AUROC on the same independent cases (DeLong 1988).

    NaN where the cases give no variance to judge a difference by.
    """
    if min(member.sum(), (~member).sum()) < 2:
        return np.nan
    of_members, of_others = (
        _share_below(scores_a[kind], scores_a[~kind])
        - _share_below(scores_b[kind], scores_b[~kind])
        for kind in (member, ~member)
    )
    difference = abs(of_members.mean())
    variance = sum(leads.var(ddof=1) / len(leads) for leads in (of_members, of_others))
    if variance < 1e-20:
        return 1.0 if difference < 1e-12 else np.nan
    return float(2 * ndtr(-difference / np.sqrt(variance)))
