"""Acting on probabilities: a threshold for a wanted sensitivity, and referring unsure cases."""

import math

import numpy as np


def threshold_for_sensitivity(positives: np.ndarray, sensitivity: float) -> float | None:
    """The highest threshold that at least this share of the positives' probabilities reach."""
    if not len(positives):
        return None
    needed = max(1, math.ceil(round(len(positives) * sensitivity, 9)))
    return float(np.sort(positives)[-needed])


def referral_curve(confidence: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Share of images kept, and their accuracy, as the least confidence accepted falls."""
    _, level, sizes = np.unique(-confidence, return_inverse=True, return_counts=True)
    kept = np.cumsum(sizes)
    return kept / len(right), np.cumsum(np.bincount(level, right)) / kept
