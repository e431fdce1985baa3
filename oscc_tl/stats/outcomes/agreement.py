"""How close predicted grades and numbers are to the true ones, under many weightings at once."""

import numpy as np
from scipy import sparse

from oscc_tl.stats.outcomes.resampling import Weighted
from oscc_tl.stats.scores import ScoreArrays, ratio

GRADE_LIMITS = {"quadratic_kappa": (-1.0, 1.0), "within_one": (0.0, 1.0), "accuracy": (0.0, 1.0)}
NUMBER_LIMITS = {
    "spearman": (-1.0, 1.0),
    "mae": (0.0, np.inf),
    "r2": (-np.inf, 1.0),
    "coverage": (0.0, 1.0),
}


def _means(units: np.ndarray, **values: np.ndarray) -> Weighted:
    """The weighted mean of each array."""
    sizes = np.bincount(units).astype(np.float64)
    sums = {name: np.bincount(units, each) for name, each in values.items()}
    return lambda weights: {name: each @ weights / (sizes @ weights) for name, each in sums.items()}


def grade_scores(true: np.ndarray, called: np.ndarray, units: np.ndarray) -> Weighted:
    """Grades are numbered in their order."""
    off = np.abs(true - called)
    means = _means(
        units,
        true=true,
        called=called,
        squares=true**2 + called**2,
        error=off**2,
        within_one=off <= 1,
        accuracy=off == 0,
    )

    def scores(weights: np.ndarray) -> ScoreArrays:
        mean = means(weights)
        by_chance = mean["squares"] - 2 * mean["true"] * mean["called"]
        # With one true grade, kappa is 0 or undefined whatever the model.
        kappa = 1 - ratio(mean["error"], by_chance * (np.ptp(true) > 0))
        return {"quadratic_kappa": kappa} | {key: mean[key] for key in ("within_one", "accuracy")}

    return scores


def _ranks(values: np.ndarray, units: np.ndarray) -> Weighted:
    """Each row's weighted rank, less their mean. Equal values share their middle rank."""
    level = np.unique(values, return_inverse=True)[1]
    counts = sparse.csr_array((np.ones(len(units)), (level, units)))

    def ranks(weights: np.ndarray) -> ScoreArrays:
        at = counts @ weights
        up_to = at.cumsum(axis=0)
        centred = up_to - (at + up_to[-1]) / 2
        return {"rank": centred[level], "squares": np.einsum("lw,lw,lw->w", at, centred, centred)}

    return ranks


def number_scores(
    true: np.ndarray, predicted: np.ndarray, covered: np.ndarray, units: np.ndarray
) -> Weighted:
    """R² is against the mean of these rows. `covered` says whose interval holds the truth."""
    error, centred = predicted - true, (true - true.mean()) * (np.ptp(true) > 0)
    means = _means(
        units, mae=np.abs(error), error=error**2, true=centred, squares=centred**2, coverage=covered
    )
    rankings = _ranks(true, units), _ranks(predicted, units)

    def scores(weights: np.ndarray) -> ScoreArrays:
        mean, (a, b) = means(weights), (ranks(weights) for ranks in rankings)
        together = np.einsum("rw,rw,rw->w", weights[units], a["rank"], b["rank"])
        return {
            "spearman": ratio(together, np.sqrt(a["squares"] * b["squares"])),
            "mae": mean["mae"],
            "r2": 1 - ratio(mean["error"], mean["squares"] - mean["true"] ** 2),
            "coverage": mean["coverage"],
        }

    return scores
