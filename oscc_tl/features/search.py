"""Chooses how to fit the probe, by how well each way does on groups that it has not seen."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import log_softmax
from sklearn.kernel_ridge import KernelRidge
from sklearn.utils.class_weight import compute_sample_weight

from oscc_tl.stats.calibration import fit_temperature

# The penalty for each image, on vectors whose mean squared length is 1. Below the first, float32
# has too few digits for the system.
STRENGTHS = (1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2, 1e-1, 1.0)
# The last layer's share of that length. It suits new patients, and earlier depths fine textures.
LAST_SHARES = (0.15, 0.5, 0.85)
# Where the search starts, and what a set gets whose groups are too few to search on.
USUAL_STRENGTH, USUAL_TEMPERATURE = 3e-3, 0.2

# Pairs of positions, to fit on and to score, that keep groups whole.
Folds = list[tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Trial:
    strength: float
    last_share: float
    # The log loss, after the temperature. Accuracy is too coarse: on a small set most trials tie.
    loss: float
    temperature: float
    # Of the rows that the folds score, in the folds' order.
    logits: np.ndarray


def targets_of(labels: np.ndarray, classes: int) -> np.ndarray:
    return np.eye(classes, dtype="float32")[labels] - np.float32(1 / classes)


def weights_of(labels: np.ndarray, balanced: bool) -> np.ndarray:
    return compute_sample_weight("balanced" if balanced else None, labels).astype("float32")


def emphasis_of(last_share: float, last_width: int, width: int) -> np.ndarray:
    """A factor for each standardised feature."""
    each = last_share / last_width, (1 - last_share) / max(width - last_width, 1)
    return np.sqrt(np.repeat(each, (last_width, width - last_width))).astype("float32")


def best_trial(
    x: np.ndarray, y: np.ndarray, folds: Folds, classes: int, balanced: bool, last_width: int
) -> Trial:
    """Steps to a neighbouring strength or share for as long as the loss falls."""
    shares = LAST_SHARES if last_width < x.shape[1] else (1.0,)
    place = STRENGTHS.index(USUAL_STRENGTH), len(shares) // 2
    if not folds:
        nothing = np.zeros((0, classes), "float32")
        return Trial(USUAL_STRENGTH, shares[place[1]], 0.0, USUAL_TEMPERATURE, nothing)
    # These products serve every fold and trial.
    last, earlier = (part @ part.T / max(part.shape[1], 1) for part in np.hsplit(x, [last_width]))
    labels = np.concatenate([y[scored] for _, scored in folds])
    weights = weights_of(labels, balanced)

    @cache
    def trial(place: tuple[int, int]) -> Trial:
        strength, share = STRENGTHS[place[0]], shares[place[1]]
        # The 1 stands for the intercept.
        products, outputs = share * last + (1 - share) * earlier + 1, []
        for known, scored in folds:
            ridge = KernelRidge(strength * len(known), kernel="precomputed")
            among = products[known][:, known]
            ridge.fit(among, targets_of(y[known], classes), weights_of(y[known], balanced))
            outputs.append(ridge.predict(products[scored][:, known]))
        temperature = fit_temperature(np.concatenate(outputs), labels, weights)
        logits = np.concatenate(outputs).astype("float32") / temperature
        loss = -log_softmax(logits, axis=1)[np.arange(len(labels)), labels] @ weights
        return Trial(strength, share, float(loss), temperature, logits)

    def walk(place: tuple[int, int], step: tuple[int, int]) -> tuple[int, int]:
        ahead = place[0] + step[0], place[1] + step[1]
        inside = 0 <= ahead[0] < len(STRENGTHS) and 0 <= ahead[1] < len(shares)
        return walk(ahead, step) if inside and trial(ahead).loss < trial(place).loss else place

    for step in ((-1, 0), (1, 0), (0, -1), (0, 1)):
        place = walk(place, step)
    return trial(place)
