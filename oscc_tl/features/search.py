"""Chooses how to fit the probe, by how well each way does on groups that it has not seen."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from sklearn.kernel_ridge import KernelRidge

from oscc_tl.targets.target import Folds, Scaled, Target

# The penalty for each image, on vectors whose mean squared length is 1. Below the first, float32
# has too few digits for the system.
STRENGTHS = (1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2, 1e-1, 1.0)
# The last layer's share of that length. It suits new patients, and earlier depths fine textures.
LAST_SHARES = (0.15, 0.5, 0.85)
# Where the search starts, and what a set gets whose groups are too few to search on.
USUAL_STRENGTH = 3e-3


@dataclass(frozen=True)
class Trial:
    strength: float
    last_share: float
    scaled: Scaled
    # Of the rows that the folds score, in the folds' order.
    logits: np.ndarray


def emphasis_of(last_share: float, last_width: int, width: int) -> np.ndarray:
    """A factor for each standardised feature."""
    each = last_share / last_width, (1 - last_share) / max(width - last_width, 1)
    return np.sqrt(np.repeat(each, (last_width, width - last_width))).astype("float32")


def best_trial(
    x: np.ndarray, y: np.ndarray, folds: Folds, target: Target, last_width: int
) -> Trial:
    """Steps to a neighbouring strength or share for as long as the loss falls."""
    shares = LAST_SHARES if last_width < x.shape[1] else (1.0,)
    place = STRENGTHS.index(USUAL_STRENGTH), len(shares) // 2
    if not folds:
        nothing = np.zeros((0, target.width), "float32")
        return Trial(USUAL_STRENGTH, shares[place[1]], target.ridge_loss(nothing, y[:0]), nothing)
    # These products serve every fold and trial.
    last, earlier = (part @ part.T / max(part.shape[1], 1) for part in np.hsplit(x, [last_width]))
    labels = np.concatenate([y[scored] for _, scored in folds])

    @cache
    def trial(place: tuple[int, int]) -> Trial:
        strength, share = STRENGTHS[place[0]], shares[place[1]]
        # The 1 stands for the intercept.
        products, outputs = share * last + (1 - share) * earlier + 1, []
        for known, scored in folds:
            ridge = KernelRidge(strength * len(known), kernel="precomputed")
            among = products[known][:, known]
            ridge.fit(among, *target.ridge_targets(y[known]))
            outputs.append(ridge.predict(products[scored][:, known]))
        joined = np.concatenate(outputs).reshape(len(labels), -1)
        scaled = target.ridge_loss(joined, labels)
        return Trial(strength, share, scaled, (joined @ scaled.mix + scaled.bias).astype("float32"))

    def walk(place: tuple[int, int], step: tuple[int, int]) -> tuple[int, int]:
        ahead = place[0] + step[0], place[1] + step[1]
        inside = 0 <= ahead[0] < len(STRENGTHS) and 0 <= ahead[1] < len(shares)
        return (
            walk(ahead, step)
            if inside and trial(ahead).scaled.loss < trial(place).scaled.loss
            else place
        )

    for step in ((-1, 0), (1, 0), (0, -1), (0, 1)):
        place = walk(place, step)
    return trial(place)
