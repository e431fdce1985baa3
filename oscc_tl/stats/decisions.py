"""Acting on probabilities: a threshold for a wanted sensitivity, and referring unsure cases."""

import math

import numpy as np


def threshold_for_sensitivity(positives: np.ndarray, sensitivity: float) -> float | None:
    """The highest threshold that at least this share of the positives' probabilities reach."""
    if not len(positives):
        return None
    needed = max(1, math.ceil(round(len(positives) * sensitivity, 9)))
    return float(np.sort(positives)[-needed])


def cautious_threshold(risk: np.ndarray, sick: np.ndarray, sensitivity: float) -> float | None:
    """A threshold that new positives reach at this rate, although it is fitted on a few.

    A new positive falls below the k-th lowest of n with chance k / (n + 1). If even the lowest
    is too high by that rule, the threshold is half way from it to the next negative below.
    """
    if not sick.any():
        return None
    positives = np.sort(risk[sick])
    rank = min(math.floor(round((len(positives) + 1) * (1 - sensitivity), 9)), len(positives))
    if rank:
        return float(positives[rank - 1])
    return float(positives[0] + risk[risk < positives[0]].max(initial=0)) / 2


def referral_curve(confidence: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Share of images kept, and their accuracy, as the least confidence accepted falls."""
    _, level, sizes = np.unique(-confidence, return_inverse=True, return_counts=True)
    kept = np.cumsum(sizes)
    return kept / len(right), np.cumsum(np.bincount(level, right)) / kept
