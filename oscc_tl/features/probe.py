"""The probe: ridge regression from frozen vectors to one-hot classes."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.utils.class_weight import compute_sample_weight

from oscc_tl.stats.calibration import fit_temperature

# The penalty for each image, on vectors whose mean squared length is 1.
STRENGTHS = (1e-5, 1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2, 1e-1, 1.0)
# For a set whose groups are too few to compare strengths on.
USUAL_STRENGTH, USUAL_TEMPERATURE = 1e-2, 0.2
# The search solves a system of this many rows at most, so its cost does not grow with the set.
SEARCH_ROWS = 3000
# A feature that barely varies holds rounding error, which must not be magnified.
LEAST_SPREAD = 0.02

# Pairs of positions, to fit on and to score, that keep groups whole.
Folds = list[tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Probe:
    """Its logits are ((vector − centre) / spread) @ kernel + bias."""

    centre: np.ndarray
    spread: np.ndarray
    kernel: np.ndarray
    bias: np.ndarray
    strength: float
    # Training rows, and their logits from the inner fold that left out their group.
    rehearsed_rows: np.ndarray
    rehearsed_logits: np.ndarray

    def logits(self, vectors: np.ndarray) -> np.ndarray:
        return ((vectors - self.centre) / self.spread) @ self.kernel + self.bias


def fit_probe(
    vectors: np.ndarray,
    labels: np.ndarray,
    train: np.ndarray,
    folds_of: Callable[[np.ndarray], Folds],
    classes: int,
    balanced: bool,
) -> Probe:
    """Fit on the rows `train`, with the strength that does best over `folds_of` those rows."""
    x, y = vectors[train].astype("float32", copy=False), labels[train]
    centre, spread = _standardise(x)
    sample = np.sort(np.random.default_rng(0).permutation(len(y))[:SEARCH_ROWS])
    folds = folds_of(train[sample])
    outputs = _rehearse(x[sample], y[sample], folds, classes, balanced)
    rehearsed = sample[[position for _, scored in folds for position in scored]]
    strength, temperature, logits = _best(outputs, y[rehearsed], balanced)
    ridge = Ridge(strength * len(y), copy_X=False, solver="cholesky")
    ridge.fit(x, _targets(y, classes), _weights(y, balanced))
    kernel, bias = (
        np.asarray(p / temperature, "float32") for p in (ridge.coef_.T, ridge.intercept_)
    )
    return Probe(centre, spread, kernel, bias, strength, train[rehearsed], logits)


def _standardise(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """In place, since the vectors are the largest thing in memory."""
    centre = x.mean(axis=0, dtype="float64").astype("float32")
    x -= centre
    variance = np.einsum("ij,ij->j", x, x) / len(x)
    varying = variance[variance > 0]
    floor = LEAST_SPREAD**2 * np.median(varying) if len(varying) else 1.0
    spread = np.sqrt((variance + floor) * x.shape[1]).astype("float32")
    x /= spread
    return centre, spread


def _targets(labels: np.ndarray, classes: int) -> np.ndarray:
    return np.eye(classes, dtype="float32")[labels] - np.float32(1 / classes)


def _weights(labels: np.ndarray, balanced: bool) -> np.ndarray:
    return compute_sample_weight("balanced" if balanced else None, labels).astype("float32")


def _rehearse(
    x: np.ndarray, y: np.ndarray, folds: Folds, classes: int, balanced: bool
) -> np.ndarray:
    """Each strength's outputs for the rows that the folds score, in the folds' order."""
    # One matrix of products serves every fold and strength. The 1 stands for the intercept.
    products = x @ x.T + 1
    outputs = [np.zeros((len(STRENGTHS), 0, classes), "float32")]
    for known, scored in folds:
        among, across = products[np.ix_(known, known)], products[np.ix_(scored, known)]
        targets, weights = _targets(y[known], classes), _weights(y[known], balanced)
        ridges = (
            KernelRidge(strength * len(known), kernel="precomputed") for strength in STRENGTHS
        )
        outputs.append(np.stack([r.fit(among, targets, weights).predict(across) for r in ridges]))
    return np.concatenate(outputs, axis=1)


def _best(
    outputs: np.ndarray, labels: np.ndarray, balanced: bool
) -> tuple[float, float, np.ndarray]:
    """The strength with the least log loss, the temperature that it has there, and its logits.

    Accuracy is too coarse to choose by: on a small set most strengths tie.
    """
    if not len(labels):
        return USUAL_STRENGTH, USUAL_TEMPERATURE, outputs[0]
    weights = _weights(labels, balanced)
    temperatures = [fit_temperature(output, labels, weights) for output in outputs]
    logits = outputs / np.float32(temperatures)[:, None, None]
    best = int(np.argmax(log_softmax(logits, axis=2)[:, np.arange(len(labels)), labels] @ weights))
    return STRENGTHS[best], temperatures[best], logits[best]
