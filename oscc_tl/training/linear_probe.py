"""The linear probe: ridge regression from embeddings to targets, such as one-hot classes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from sklearn.linear_model import Ridge

from oscc_tl.tasks.task import Folds, Linear, Task
from oscc_tl.training.probe_search import LAST_SHARES, best_trial, emphasis_of
from oscc_tl.training.stain_penalty import Differences, shrinking

# The search solves a system of this many rows at most, so its cost does not grow with the set.
SEARCH_ROWS = 3000
# A feature that barely varies holds rounding error, which must not be magnified.
LEAST_SPREAD = 0.02


@dataclass(frozen=True)
class Probe:
    """Its logits are ((vector − centre) / spread) @ kernel + bias."""

    centre: np.ndarray
    spread: np.ndarray
    kernel: np.ndarray
    bias: np.ndarray
    strength: float
    last_share: float
    # The inner folds, as rows of the whole set, and the logits of the rows that they score.
    folds: Folds
    out_of_fold_logits: np.ndarray

    @property
    def out_of_fold_rows(self) -> np.ndarray:
        return np.array([row for _, scored in self.folds for row in scored], int)

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: getattr(self, name) for name in ("centre", "spread", "kernel", "bias")}

    def logits(self, vectors: np.ndarray) -> np.ndarray:
        return logits_of(self.arrays(), vectors)


def logits_of(probe: Mapping[str, np.ndarray], vectors: np.ndarray) -> np.ndarray:
    return ((vectors - probe["centre"]) / probe["spread"]) @ probe["kernel"] + probe["bias"]


def fit_probe(
    vectors: np.ndarray,
    truth: np.ndarray,
    train: np.ndarray,
    folds_of: Callable[[np.ndarray], Folds],
    task: Task,
    last_width: int | None = None,
    units: np.ndarray | None = None,
    differences: Differences | None = None,
) -> Probe:
    """Fit on the rows `train`, in the way that does best over `folds_of` those rows.

    The first `last_width` features are the last layer's, and the others those of earlier depths.
    `units` number every row's group. The head learns to ignore the training rows' `differences`.
    """
    x, y = vectors[train].astype("float32", copy=False), truth[train]
    centre, spread = standardise(x)
    differences = (differences or Differences(train[:0], x[:0])).among(train)
    differences = Differences(differences.rows, differences.vectors / spread)
    order = np.random.default_rng(0).permutation(len(y))
    # The search needs the rows that were restained.
    order = order[np.argsort(~np.isin(order, differences.rows), kind="stable")]
    sample, last_width = np.sort(order[:SEARCH_ROWS]), last_width or x.shape[1]
    folds, share = folds_of(train[sample]), LAST_SHARES[1] if last_width < x.shape[1] else 1.0
    if task.by_ridge:
        best = best_trial(x[sample], y[sample], differences.among(sample), folds, task, last_width)
        share = best.last_share
    x *= (emphasis := emphasis_of(share, last_width, x.shape[1]))
    shrunk = shrinking(differences.vectors * emphasis)
    x = shrunk(x)
    if task.by_ridge:
        mix, bias, _ = best.scaled
        # Ten times the patches need no more of a prior than those that the search saw.
        strength = best.strength * (len(sample) / len(y) if task.by_patch else 1)
        ridge = Ridge(strength * len(y), copy_X=False, solver="cholesky")
        ridge.fit(x, *task.ridge_targets(y))
        kernel = ridge.coef_.reshape(len(mix), -1).T @ mix
        fitted = Linear(kernel, ridge.intercept_ @ mix + bias, strength, best.logits)
    else:
        within = [(sample[known], sample[scored]) for known, scored in folds]
        fitted = task.own_probe(x, y, train if units is None else units[train], within)
    return Probe(
        centre=centre,
        spread=spread / emphasis,
        kernel=shrunk(fitted.kernel.T.astype("float32")).T,
        bias=fitted.bias.astype("float32"),
        strength=fitted.strength,
        last_share=share,
        folds=[(train[sample[known]], train[sample[scored]]) for known, scored in folds],
        out_of_fold_logits=fitted.out_of_fold_logits,
    )


def standardise(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """In place, since the vectors are the largest thing in memory."""
    centre = x.mean(axis=0, dtype="float64").astype("float32")
    x -= centre
    variance = np.einsum("ij,ij->j", x, x) / len(x)
    varying = variance[variance > 0]
    floor = LEAST_SPREAD**2 * np.median(varying) if len(varying) else 1.0
    spread = np.sqrt(variance + floor).astype("float32")
    x /= spread
    return centre, spread
