"""Linear models under any convex loss, and the losses of classes, grades and numbers."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax

from oscc_tl.process.parallel import one_blas_thread

# From rows × outputs to the summed negative log-likelihood, and its gradient.
Loss = Callable[[np.ndarray], tuple[float, np.ndarray]]
# Whatever the data, a slope stays above this, so that calibration never reverses a ranking.
LEAST_SLOPE = 0.02


def class_loss(labels: np.ndarray, weights: np.ndarray) -> Loss:
    def loss(logits: np.ndarray) -> tuple[float, np.ndarray]:
        logs, true = log_softmax(logits, axis=1), labels[:, None] == np.arange(logits.shape[1])
        return -float(logs[true] @ weights), (np.exp(logs) - true) * weights[:, None]

    return loss


def above_cuts(grades: np.ndarray, cuts: int) -> np.ndarray:
    """Rows × cuts: whether the grade is above the lowest, above the second, and so on."""
    return grades[:, None] > np.arange(cuts)


def grade_loss(grades: np.ndarray) -> Loss:
    """A log loss at each cut, so a call two grades off is wrong twice."""

    def loss(logits: np.ndarray) -> tuple[float, np.ndarray]:
        above = above_cuts(grades, logits.shape[1])
        return float((np.logaddexp(0, logits) - above * logits).sum()), expit(logits) - above

    return loss


def squared_loss(numbers: np.ndarray) -> Loss:
    """For numbers whose spread is about 1."""

    def loss(outputs: np.ndarray) -> tuple[float, np.ndarray]:
        error = outputs - numbers[:, None]
        return float((error**2).sum() / 2), error

    return loss


def fit_linear(
    loss: Loss,
    x: np.ndarray,
    width: int,
    penalty: float | np.ndarray,
    terms: np.ndarray | None = None,
    usual: float | np.ndarray = 1.0,
    bias_penalty: float = 0.01,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The kernel, bias and slopes of the outputs `x @ kernel + bias + terms @ slopes`.

    `penalty` is the precision of a prior at 0 on each row of the kernel. `terms`, rows × outputs ×
    terms, are outputs of another model. Their slopes are positive, with a prior at `usual`. The
    bias's faint prior keeps it finite where a class is absent, or the loss ignores it.
    """
    terms = np.zeros((len(x), width, 0)) if terms is None else terms
    precision = np.append(np.broadcast_to(penalty, x.shape[1]), bias_penalty)
    x = np.column_stack([x, np.ones(len(x))])
    count, free = terms.shape[2], x.shape[1] * width
    priors = np.append(np.repeat(precision, width), np.ones(count))
    centres = np.append(np.zeros(free), np.broadcast_to(usual, count))
    # Each parameter is searched in units of its curvature, which saves most of the steps.
    sizes = np.append(np.repeat((x**2).sum(axis=0), width), (terms**2).sum(axis=(0, 1)))
    step = 1 / np.sqrt(sizes / 2 + priors)

    def objective(place: np.ndarray) -> tuple[float, np.ndarray]:
        moved = place * step
        outputs = x @ moved[:free].reshape(-1, width) + terms @ (centres + moved)[free:]
        value, pull = loss(outputs)
        gradient = np.append(x.T @ pull, np.einsum("ro,rot->t", pull, terms)) + priors * moved
        return value + priors @ moved**2 / 2, gradient * step

    lowest = np.append(np.full(free, -np.inf), ((LEAST_SLOPE - centres) / step)[free:])
    bounds = np.column_stack([lowest, np.full(len(step), np.inf)]) if count else None
    start, options = np.maximum(lowest, 0), {"gtol": 1e-5, "ftol": 1e-12}
    with one_blas_thread():
        best = minimize(objective, start, (), "L-BFGS-B", True, bounds=bounds, options=options)
    fitted = centres + best.x * step
    weights = fitted[:free].reshape(-1, width)
    return weights[:-1], weights[-1], fitted[free:]
