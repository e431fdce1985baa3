"""Probabilities at one prevalence or another.

Decisions rest on the *balanced* probabilities, which are the model's own before the prevalence is
put in. So a prior shift moves the risks, and no call.
"""

from dataclasses import replace

import numpy as np

from oscc_tl.tasks.calibration import Calibration
from oscc_tl.tasks.predictions import Predictions


def balanced(probabilities: np.ndarray, calibration: Calibration) -> np.ndarray:
    if calibration.cutoffs is None:
        return probabilities
    multiples = probabilities / np.array(calibration.cutoffs)
    return (multiples / multiples.sum(axis=1, keepdims=True)).astype(np.float32)


def scaled(logits: np.ndarray, calibration: Calibration) -> np.ndarray:
    return logits.astype(np.float64) / calibration.temperature + np.array(calibration.shift or 0)


def prior_shifted(fit: Calibration, prevalence: np.ndarray, positive: int | None) -> Calibration:
    """For another mix of the classes, by Bayes's rule."""
    assert fit.prevalence and fit.cutoffs
    factors = prevalence / np.array(fit.prevalence)
    cutoffs = factors * fit.cutoffs
    fit = fit.model_copy(
        update={"prevalence": prevalence.tolist(), "cutoffs": (cutoffs / cutoffs.sum()).tolist()}
    )
    # The mean of the folds' models has no shift: each of them is moved instead.
    if fit.shift:
        fit.shift = (np.log(factors) + fit.shift).tolist()
    if fit.threshold is not None and positive is not None:
        sick, well = fit.threshold * factors[positive], (1 - fit.threshold) * factors[1 - positive]
        fit.threshold = float(sick / (sick + well))
    return fit


def at_cohort(part: Predictions) -> Predictions:
    """Risks for a clinic cannot be checked on the run's own data, so they are moved back."""
    if part.task.settings.prevalence is None or part.task.external:
        return part
    fits = [
        prior_shifted(f, np.array(f.cohort), None) if f.cohort else f for f in part.calibrations
    ]
    return replace(part, calibrations=fits)
