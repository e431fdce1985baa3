"""The prevalence, threshold and conformal sets, as `adapt` fits and judges each on local cases."""

from typing import TYPE_CHECKING, cast

import numpy as np

from oscc_tl.stats.conformal import limit_losses
from oscc_tl.targets.calibration import Calibration
from oscc_tl.targets.classes import fitting
from oscc_tl.targets.target import Refit

if TYPE_CHECKING:
    from oscc_tl.runs.predictions import Predictions
    from oscc_tl.targets.classes.target import Classes

# The parent's mix of the classes counts as this many local patients.
_PARENTS_PATIENTS = 5


def _target(part: "Predictions") -> "Classes":
    return cast("Classes", part.target)


def _at_local_mix(fit: Calibration, part: "Predictions") -> Calibration:
    """A --prevalence stays as it is: only the cohort at which the risks are checked moves."""
    if fit.cohort is None:
        return fit
    target, patients = _target(part), part.units.max() + 1
    local = np.bincount(part.labels, minlength=target.width) / len(part.labels)
    mix = np.average([local, fit.cohort], axis=0, weights=[patients, _PARENTS_PATIENTS])
    once = part.take(np.unique([part.units, part.labels], axis=1, return_index=True)[1])
    groups = fit.groups and _at_local_mix(fit.groups, once)
    fit = fit.model_copy(update={"cohort": mix.tolist(), "groups": groups})
    if (prevalence := target.settings.prevalence) is not None:
        return target.at_prevalence(fit, prevalence)
    return fitting.moved(fit, mix, target.positive)


def _log_losses(part: "Predictions") -> np.ndarray:
    logs = part.target.logits_of(fitting.at_cohort(part).answers)
    return -logs[np.arange(len(logs)), part.labels]


def _decided(part: "Predictions") -> Calibration:
    even = part.each(fitting.even, part.answers)
    return fitting.decided(_target(part), Calibration(), part.labels, part.answers, even, True)


def _with_threshold(fit: Calibration, part: "Predictions") -> Calibration:
    if (threshold := _decided(part).threshold) is None:
        return fit
    return fit.model_copy(update={"threshold": threshold, "count": len(part.rows)})


def _threshold_losses(part: "Predictions") -> np.ndarray:
    """A miss costs what makes the wanted sensitivity about the best trade, at any usual AUROC."""
    target = _target(part)
    wanted, sick = target.settings.sensitivity, part.labels == target.positive
    costs = np.where(sick, np.sqrt(wanted / max(1 - wanted, 1e-3)), 1)
    wrong = part.table()["call_at_threshold"].to_numpy(str) != part.column("label")
    return wrong * costs / np.bincount(part.labels)[part.labels]


def _with_sets(fit: Calibration, part: "Predictions") -> Calibration:
    quantile = _decided(part).conformal_quantile
    return fit if quantile is None else fit.model_copy(update={"conformal_quantile": quantile})


def _set_losses(part: "Predictions") -> np.ndarray:
    scores = 1 - part.each(fitting.even, part.answers)[np.arange(len(part.rows)), part.labels]
    limits = np.nan_to_num(part.fitted("conformal_quantile"), nan=1.0)
    return limit_losses(scores, limits, part.target.settings.coverage)


PREVALENCE = Refit("prevalence", _at_local_mix, _log_losses, moves_answers=True)
THRESHOLD = Refit("threshold", _with_threshold, _threshold_losses)
SETS = Refit("conformal sets", _with_sets, _set_losses)
