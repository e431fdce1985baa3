"""Whether one model beats another on the same patients."""

import numpy as np
from scipy.stats import sem, t

CONFIDENCE = 0.95


def least_gain(gains: np.ndarray) -> float:
    """The lower end of a one-sided t interval for the mean of the patients' gains."""
    return float(gains.mean() - t.ppf(CONFIDENCE, len(gains) - 1) * sem(gains))
