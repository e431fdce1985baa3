"""How well outlines match, and the shares that they measure, under many weightings at once.

`overlaps` are files × given classes × the model's classes, as areas. The model has one more, for
what it did not take for tissue.
"""

import numpy as np

from oscc_tl.stats.outcomes.resampling import Weighted
from oscc_tl.stats.scores import ScoreArrays, defined_mean, ratio

OVERLAP_LIMITS = {
    **dict.fromkeys(("dice", "iou", "mean_dice"), (0.0, 1.0)),
    "share_error": (0.0, np.inf),
    "share_bias": (-np.inf, np.inf),
}
# Limits of agreement lie so many standard deviations from the mean difference.
AGREEMENT_SDS = 1.96


def _both_and_each(overlaps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Files × classes: the area that both outlines hold, and the sum of their areas."""
    both = overlaps.diagonal(axis1=1, axis2=2)
    return both, overlaps.sum(axis=2) + overlaps.sum(axis=1)[:, :-1]


def dice_of_each(overlaps: np.ndarray) -> np.ndarray:
    """Files × classes. NaN where neither outline has the class."""
    both, each = _both_and_each(overlaps)
    return ratio(2 * both, each)


def shares_of_each(overlaps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Files × classes, of the tissue that was compared: as given, and as the model measures."""
    tissue = overlaps[..., :-1]
    whole = tissue.sum(axis=(1, 2))[:, None]
    return ratio(tissue.sum(axis=2), whole), ratio(tissue.sum(axis=1), whole)


def all_called(overlaps: np.ndarray, number: int) -> np.ndarray:
    """Those of a model that gives all tissue this class."""
    found = np.zeros_like(overlaps)
    found[..., number], found[..., -1] = overlaps[..., :-1].sum(axis=2), overlaps[..., -1]
    return found


def limits_of_agreement(differences: np.ndarray) -> np.ndarray:
    """Bland and Altman's."""
    if len(known := differences[np.isfinite(differences)]) < 2:
        return np.full(2, np.nan)
    return known.mean() + AGREEMENT_SDS * known.std(ddof=1) * np.array([-1, 1])


def overlap_scores(
    overlaps: np.ndarray, units: np.ndarray, number: int, measured: np.ndarray | None = None
) -> Weighted:
    """Of one class. Dice and IoU pool the files' areas, and each file's share counts once."""
    given, own = (shares[:, number] for shares in shares_of_each(overlaps))
    off = (own if measured is None else measured) - given
    by_file = [*_both_and_each(overlaps), np.column_stack([np.isfinite(off), off, np.abs(off)])]
    sums = [np.array([np.bincount(units, x) for x in np.nan_to_num(own).T]) for own in by_file]

    def scores(weights: np.ndarray) -> ScoreArrays:
        both, each, (files, bias, error) = (own @ weights for own in sums)
        dice = ratio(2 * both, each)
        return {
            "dice": dice[number],
            "iou": ratio(both, each - both)[number],
            "mean_dice": defined_mean(dice, 0),
            "share_error": ratio(error, files),
            "share_bias": ratio(bias, files),
        }

    return scores
