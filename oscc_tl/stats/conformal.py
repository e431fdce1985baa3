"""Split-conformal prediction sets, with 1 − p of the true class as the score."""

import math

import numpy as np


def conformal_limit(scores: np.ndarray, coverage: float) -> float | None:
    """The ⌈(n + 1) × coverage⌉-th smallest score, or None if there are fewer images than that."""
    rank = max(1, math.ceil(round((len(scores) + 1) * coverage, 9)))
    return float(np.sort(scores)[rank - 1]) if rank <= len(scores) else None


def conformal_quantile(
    probabilities: np.ndarray, labels: np.ndarray, coverage: float
) -> float | None:
    scores = 1 - probabilities[np.arange(len(labels)), labels].astype(np.float64)
    return conformal_limit(scores, coverage)


def conformal_sets(probabilities: np.ndarray, quantile: float | np.ndarray | None) -> np.ndarray:
    """Images × classes, true for the classes in each set. A set may be empty.

    The quantile may be one for each row. Without one (None or NaN), no class can be ruled out.
    """
    limit = np.nan_to_num(np.array(quantile, dtype=np.float64), nan=1.0)
    return 1 - probabilities.astype(np.float64) <= limit.reshape(-1, 1)


def limit_losses(scores: np.ndarray, limits: np.ndarray, coverage: float) -> np.ndarray:
    """The pinball loss, which is least for the limit that has just this coverage."""
    return np.maximum(coverage * (scores - limits), (1 - coverage) * (limits - scores))


def set_scores(sets: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    sizes = sets.sum(axis=1)
    return {
        "coverage": float(sets[np.arange(len(labels)), labels].mean()),
        "mean_size": float(sizes.mean()),
        "empty": float(np.mean(sizes == 0)),
        "single": float(np.mean(sizes == 1)),
    }
