"""Refits the lesion head's kernels by linear discriminant analysis (LDA) of single tiles.

The bags' likelihood hears only each bag's worst tiles, so on few patients it overfits. But every
tile of a bag without the finding lacks it, and thousands of those show how healthy tissue varies.
"""

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from oscc_tl.data.dataset import evenly_spaced
from oscc_tl.stats.aggregation import highest_rows
from oscc_tl.stats.outcomes.linear import Loss
from oscc_tl.training.lesion_tiles import WorkingSet

# The witnesses of a bag with the finding are its highest tiles. Each round chooses them again.
WITNESSES, ROUNDS = 2, 3
# This share of the mean variance is added to each. It also keeps the stain penalty in force.
SHRINKAGE = 0.1
HEALTHY_TILES = 8000


def discriminants(
    kernels: np.ndarray, tiles: WorkingSet, losses: list[tuple[np.ndarray, Loss]]
) -> np.ndarray:
    """Models × directions × logits, like the `kernels`, which name the first witnesses."""
    refitted, owners = kernels.copy(), tiles.owners
    for model, (known, loss) in enumerate(losses):
        gradient = loss(np.zeros((len(known), kernels.shape[2])))[1]
        for column in np.flatnonzero(kernels[model].any(axis=0)):
            ill = np.isin(owners, known[gradient[:, column] < 0])
            well = np.isin(owners, known) & ~ill
            if ill.any() and well.any():
                start = kernels[model, :, column]
                refitted[model, :, column] = _discriminant(start, tiles, ill, well)
    return refitted


def _discriminant(
    start: np.ndarray, tiles: WorkingSet, ill: np.ndarray, well: np.ndarray
) -> np.ndarray:
    """Healthy tiles' scores keep the spread that they have under the kernel `start`."""
    sample = evenly_spaced(np.flatnonzero(well), HEALTHY_TILES)
    shares = np.exp(tiles.log_shares[sample])
    shares /= shares.sum()
    centre = shares @ tiles.vectors[sample]
    healthy = (tiles.vectors[sample] - centre) * np.sqrt(shares)[:, None]
    covariance = (healthy.T @ healthy).astype(np.float64)
    if not (variance := start @ covariance @ start) > 0:
        return start
    ridge = SHRINKAGE * covariance.diagonal().mean() * np.eye(len(start))
    factor, kernel = cho_factor(covariance + ridge), start
    candidates, owners = tiles.vectors[ill], tiles.owners[ill]
    for _ in range(ROUNDS):
        rows = highest_rows(candidates @ kernel.astype("float32"), owners, WITNESSES)
        kernel = cho_solve(factor, candidates[rows].mean(axis=0) - centre)
    return kernel * np.sqrt(variance / (kernel @ covariance @ kernel or 1))
