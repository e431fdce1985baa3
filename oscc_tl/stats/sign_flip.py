"""A test between two models that takes the groups, not the images, as independent."""

import numpy as np


def sign_flip_p(right_a: np.ndarray, right_b: np.ndarray, units: np.ndarray) -> float:
    """Two-sided p for the difference in accuracy, if each unit could as well favour the other.

    A unit's lead is a whole number of images, so the distribution over all 2ⁿ flips can be
    built up one unit at a time, and the test is exact for any number of units.
    """
    leads = np.bincount(units, right_a.astype(int) - right_b.astype(int)).astype(int)
    # chance[k]: the units that favour the first model do so by k images in all.
    chance = np.ones(1)
    for lead in np.abs(leads[leads != 0]):
        chance = (np.pad(chance, (0, lead)) + np.pad(chance, (lead, 0))) / 2
    totals = 2 * np.arange(len(chance)) - np.abs(leads).sum()
    return min(1.0, float(chance[np.abs(totals) >= abs(leads.sum())].sum()))
