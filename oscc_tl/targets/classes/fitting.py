"""From logits to risks, and from risks to decisions.

Decisions rest on the *even* probabilities, which are the model's own before the prevalence is
put in. So a change of prevalence moves the risks, and no call.
"""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import softmax

from oscc_tl.stats.aggregation import cautious_temperature, fit_offset, half_trusted
from oscc_tl.stats.calibration import fit_risks, fit_temperature
from oscc_tl.stats.conformal import conformal_quantile
from oscc_tl.stats.decisions import cautious_threshold, threshold_for_sensitivity
from oscc_tl.targets.calibration import Calibration

if TYPE_CHECKING:
    from oscc_tl.runs.predictions import Predictions
    from oscc_tl.targets.classes.target import Classes

HEALTHY_QUANTILES = 41


def even(probabilities: np.ndarray, calibration: Calibration) -> np.ndarray:
    if calibration.cutoffs is None:
        return probabilities
    multiples = probabilities / np.array(calibration.cutoffs)
    return (multiples / multiples.sum(axis=1, keepdims=True)).astype(np.float32)


def scaled(logits: np.ndarray, calibration: Calibration) -> np.ndarray:
    return logits.astype(np.float64) / calibration.temperature + np.array(calibration.shift or 0)


def calibrated(
    target: "Classes", part: "Predictions", cohort: pd.DataFrame, of_groups: bool
) -> Calibration:
    settings, logits, labels = target.settings, part.logits, part.labels
    # Groups of one row each have their temperature already.
    pools = of_groups and part.rows["images"].max() > 1
    temperature = 1.0 if not len(labels) or (of_groups and not pools) else None
    offset, balanced = np.zeros(target.width), settings.class_weights == "balanced"
    if pools and settings.aggregate == "top" and target.healthy is not None:
        offset[target.healthy], balanced = fit_offset(logits, labels, target.healthy), True
    logits = logits + offset

    if settings.risks:
        sizes = np.maximum(np.bincount(target.truth(cohort), minlength=target.width), 0.5)
        shares = sizes / sizes.sum()
        # Bayes's rule gives this shift for a model that took the classes as equally common.
        given = logits, labels, shares, np.log(shares) * balanced, len(set(part.units))
        if pools:
            temperature = half_trusted(fit_risks(*given)[0], labels)
        temperature, shift = fit_risks(*given, temperature)
        fit = Calibration(temperature=temperature, cutoffs=softmax(shift).tolist())
        fit.prevalence = fit.cohort = shares.tolist()
    else:
        temperature = temperature or (cautious_temperature if pools else fit_temperature)(
            logits, labels
        )
        fit, shift = Calibration(temperature=temperature), np.zeros(target.width)
    if settings.risks or offset.any():
        fit.shift = (shift + offset / temperature).tolist()
    probabilities = target.answers(part.logits, fit)
    return decided(target, fit, labels, probabilities, even(probabilities, fit), of_groups)


def decided(
    target: "Classes",
    fit: Calibration,
    labels: np.ndarray,
    probabilities: np.ndarray,
    evened: np.ndarray,
    of_groups: bool = False,
) -> Calibration:
    """With the threshold and the conformal quantile."""
    settings = target.settings
    if (positive := target.positive) is not None:
        risk, sick = probabilities[:, positive].astype(np.float64), labels == positive
        if of_groups or settings.risks:
            fit.threshold = cautious_threshold(risk, sick, settings.sensitivity)
        else:
            fit.threshold = threshold_for_sensitivity(risk[sick], settings.sensitivity)
    if settings.risks and not of_groups and np.any(well := labels == target.healthy):
        ill = 1 - evened[well, target.healthy].astype(np.float64)
        fit.healthy = np.quantile(ill, np.linspace(0, 1, HEALTHY_QUANTILES)).round(7).tolist()
    fit.conformal_quantile = conformal_quantile(evened, labels, settings.coverage)
    return fit


def moved(fit: Calibration, prevalence: np.ndarray, positive: int | None) -> Calibration:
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


def at_cohort(part: "Predictions") -> "Predictions":
    """Risks for a clinic cannot be checked on the run's own data, so they are moved back."""
    if part.target.settings.prevalence is None or part.target.external:
        return part
    fits = [moved(f, np.array(f.cohort), None) if f.cohort else f for f in part.calibrations]
    return replace(part, calibrations=fits)
