"""Temperature scaling, and how well probabilities match what happens."""

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import log_softmax, softmax

BINS = 15
# After the temperature, the mean distance from the top logit to the lowest lies within these.
LOGIT_RANGES = (0.05, 200.0)


def probabilities_of(logits: np.ndarray, temperature: float | np.ndarray = 1.0) -> np.ndarray:
    """Softmax in float32, as the saved model gives it. The temperature may be one for each row."""
    return softmax(_scaled(logits, temperature), axis=1).astype(np.float32)


def _scaled(logits: np.ndarray, temperature: float | np.ndarray) -> np.ndarray:
    return logits.astype(np.float64) / np.reshape(temperature, (-1, 1))


def _nearly_sure(labels: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """After Platt (1999), a label counts as (n + 1) / (n + 2) sure. That is next to nothing on a
    split with some mistakes, but one with none would otherwise drive every confidence to 1.
    The doubt is spread by the classes' `shares`, so that it does not move them.
    """
    doubt = len(shares) / (len(shares) - 1) / (len(labels) + 2)
    return (1 - doubt) * np.eye(len(shares))[labels] + doubt * shares


def fit_temperature(
    logits: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None
) -> float:
    """The temperature with the least log loss, whatever the size of the logits."""
    size = float(np.ptp(logits.astype(np.float64), axis=1).mean())
    if size == 0:
        return 1.0
    targets = _nearly_sure(labels, np.full(logits.shape[1], 1 / logits.shape[1]))

    def loss(log_temperature: float) -> float:
        logs = log_softmax(_scaled(logits, np.exp(log_temperature)), axis=1)
        return -np.average((targets * logs).sum(axis=1), weights=weights)

    bounds = np.log(size / np.array(LOGIT_RANGES[::-1]))
    return float(np.exp(minimize_scalar(loss, bounds=bounds, method="bounded").x))


def fit_risks(
    logits: np.ndarray,
    labels: np.ndarray,
    prevalence: np.ndarray,
    expected: np.ndarray,
    units: int,
    temperature: float | None = None,
) -> tuple[float, np.ndarray]:
    """The temperature, and then each class's shift, with the least log loss at this prevalence.

    The rows count as `units` independent cases, against a normal prior of variance 1 about the
    `expected` shift. It alone decides if a class has no row.
    """
    if not len(labels):
        return 1.0, expected
    logits, sizes = logits.astype(np.float64), np.bincount(labels, minlength=len(expected))
    size = float(np.ptp(logits, axis=1).mean()) or 1.0
    plain = (logits - logits.mean(axis=1, keepdims=True)) / size
    targets, weights = _nearly_sure(labels, prevalence), prevalence[labels] / sizes[labels]
    weights *= units / weights.sum()

    def loss(fitted: np.ndarray) -> tuple[float, np.ndarray]:
        sharpness, away = fitted[0], fitted[1:]
        logs = log_softmax(sharpness * plain + expected + away, axis=1)
        errors = weights[:, None] * (np.exp(logs) - targets)
        slopes = np.append((errors * plain).sum(), errors.sum(axis=0) + away)
        return away @ away / 2 - weights @ (targets * logs).sum(axis=1), slopes

    bounds = [(size / temperature,) * 2 if temperature else LOGIT_RANGES]
    bounds += [(-20, 20) if sizes.all() else (0, 0)] * len(expected)
    start = np.append(np.clip(size, *bounds[0]), 0 * expected)
    fitted = minimize(loss, start, jac=True, bounds=bounds, method="L-BFGS-B", tol=1e-12).x
    return temperature or float(size / fitted[0]), expected + fitted[1:]


def confidence_in(calls: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """The probability of each row's call, which under a cut-off need not be its highest."""
    return probabilities[np.arange(len(calls)), calls]


def bin_of(confidence: np.ndarray, bins: int = BINS) -> np.ndarray:
    """Bins of equal width. Confidence 1.0 is in the last."""
    return np.minimum((confidence.astype(np.float64) * bins).astype(int), bins - 1)


def _weighted_gap(bin_numbers: np.ndarray, confidence: np.ndarray, right: np.ndarray) -> float:
    gaps = np.bincount(bin_numbers, right - confidence.astype(np.float64))
    return float(np.abs(gaps).sum() / len(right))


def ece(confidence: np.ndarray, right: np.ndarray, bins: int = BINS) -> float:
    """Σ (bin size / images) × |accuracy − mean confidence|."""
    return _weighted_gap(bin_of(confidence, bins), confidence, right)


def adaptive_ece(confidence: np.ndarray, right: np.ndarray, bins: int = BINS) -> float:
    """ECE over bins of equal count. Equal confidences share a bin, so row order cannot matter."""
    lower = np.searchsorted(np.sort(confidence), confidence)
    return _weighted_gap(lower * bins // len(confidence), confidence, right)


def classwise_ece(probabilities: np.ndarray, labels: np.ndarray) -> float:
    """The mean over classes of the ECE of that class's probability."""
    return float(np.mean([ece(p, labels == c) for c, p in enumerate(probabilities.T)]))


def ece_floor(confidence: np.ndarray) -> tuple[float, float, float]:
    """The mean ECE, and its 95% range, of a perfectly calibrated model with these confidences."""
    random, in_bin = np.random.default_rng(0), np.eye(BINS)[bin_of(confidence)]
    # In several goes, which bounds the memory.
    right = [(random.random((40, len(confidence))) < confidence) @ in_bin for _ in range(10)]
    simulated = np.abs(np.vstack(right) - confidence @ in_bin).sum(axis=1) / len(confidence)
    low, high = np.quantile(simulated, [0.025, 0.975])
    return float(np.mean(simulated)), float(low), float(high)


def calibration_scores(
    logits: np.ndarray,
    labels: np.ndarray,
    temperature: float | np.ndarray = 1.0,
    calls: np.ndarray | None = None,
) -> dict[str, float]:
    """Without `calls`, the most probable class is called."""
    probabilities = probabilities_of(logits, temperature)
    calls = probabilities.argmax(axis=1) if calls is None else calls
    confidence, right = confidence_in(calls, probabilities), calls == labels
    truth = np.eye(logits.shape[1], dtype=bool)[labels]
    squared_error = ((probabilities.astype(np.float64) - truth) ** 2).sum(axis=1).mean()
    return {
        "ece": ece(confidence, right),
        "ece_floor": ece_floor(confidence)[0],
        "adaptive_ece": adaptive_ece(confidence, right),
        "classwise_ece": classwise_ece(probabilities, labels),
        # Halved for two classes, which is the usual (p − y)² and scikit-learn's convention.
        "brier": float(squared_error / 2 if logits.shape[1] == 2 else squared_error),
        # From the logits, so that a probability that rounds to 0 needs no clipping.
        "log_loss": float(-log_softmax(_scaled(logits, temperature), axis=1)[truth].mean()),
        "mean_confidence": float(confidence.mean(dtype=np.float64)),
    }


def reliability(confidence: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, ...]:
    """Mean confidence, accuracy and size of each bin that holds an image."""
    bin_numbers = bin_of(confidence)
    sizes = np.bincount(bin_numbers)
    held = sizes > 0
    means = (np.bincount(bin_numbers, values)[held] / sizes[held] for values in (confidence, right))
    return (*means, sizes[held])
