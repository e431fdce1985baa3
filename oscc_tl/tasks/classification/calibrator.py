"""From logits to risks, and from risks to thresholds and conformal sets."""

import numpy as np
import pandas as pd
from scipy.special import softmax

from oscc_tl.messages.errors import UserError
from oscc_tl.stats.aggregation import (
    MOST_ODDS,
    allowance,
    cautious_temperature,
    fit_offset,
    group_means,
    half_trusted,
    odds_cutoff,
    top_means,
    worst_odds,
)
from oscc_tl.stats.calibration import fit_risks, fit_temperature
from oscc_tl.stats.conformal import conformal_quantile, limit_losses
from oscc_tl.stats.decisions import cautious_threshold, threshold_for_sensitivity
from oscc_tl.tasks.calibration import Calibration
from oscc_tl.tasks.calibrator import Calibrator, Refit
from oscc_tl.tasks.classification.probabilities import at_cohort, balanced, prior_shifted
from oscc_tl.tasks.classification.task import Classification
from oscc_tl.tasks.predictions import Predictions

HEALTHY_QUANTILES = 41
# The parent's mix of the classes counts as this many local patients.
_PARENTS_PATIENTS = 5


class ClassificationCalibrator(Calibrator[Classification]):
    def aggregated(self, part: Predictions, units: np.ndarray) -> np.ndarray:
        in_balance = part.each(balanced, part.answers)
        first = np.unique(units, return_index=True)[1]
        if _joins_by_worst(self.task):
            cutoffs = np.nan_to_num(part.fitted("odds_cutoff")[first], nan=MOST_ODDS)
            return worst_odds(in_balance, units, self.task.healthy_logits, cutoffs)
        if self.task.settings.aggregate != "top":
            return self.task.logits_of(group_means(in_balance, units))
        logits = self.task.logits_of(top_means(in_balance, units, self.task.healthy))
        fitted_by = part.calibrated_by[first]
        for number, fit in enumerate(part.calibrations):
            if fit.healthy and (own := fitted_by == number).any():
                logits[own, self.task.healthy] += allowance(
                    np.array(fit.healthy), np.bincount(units)[own]
                )
        return logits

    def summed_up(self, tiles: Predictions) -> np.ndarray:
        fit = tiles.calibrations[0]
        logs = super().summed_up(tiles) + np.log(fit.cutoffs or 1)
        return (logs - np.array(fit.shift or 0)) * fit.temperature

    def aggregated_baseline(self, baseline: np.ndarray, units: np.ndarray) -> np.ndarray:
        """A rule without probabilities gives a group the class that it gives most of its rows."""
        if baseline.ndim == 2:
            return group_means(baseline, units)
        return group_means(np.eye(self.task.width)[baseline], units).argmax(axis=1)

    def tile_chances(self, logits: np.ndarray, case: np.ndarray) -> np.ndarray:
        """Of any disease or, where no class is healthy, of the class that the case was called."""
        well = self.task.healthy_logits
        shown = ~well if well.any() else np.arange(self.task.width) == case.argmax()
        return softmax(logits, axis=1)[:, shown].sum(axis=1, keepdims=True)

    def tile_calls(self, logits: np.ndarray, marked: np.ndarray) -> np.ndarray:
        well = self.task.healthy_logits
        return np.where(well.any() & (marked == well), -np.inf, logits).argmax(axis=1)

    def shares(self, part: Predictions, units: np.ndarray) -> dict[str, np.ndarray]:
        shares = group_means(np.eye(self.task.width)[part.calls], units)
        return {f"share_{name}": shares[:, number] for number, name in enumerate(self.task.classes)}

    def calibrate(self, part: Predictions, cohort: pd.DataFrame) -> Calibration:
        return calibrated(self.task, part, cohort, of_groups=False)

    def calibrate_groups(self, groups: Predictions, cohort: pd.DataFrame) -> Calibration:
        return calibrated(self.task, groups, cohort, of_groups=True)

    def lent(self, calibration: Calibration) -> Calibration:
        """The rows' prevalence and threshold, and nothing else."""
        shift = calibration.cutoffs and np.log(calibration.cutoffs).tolist()
        plain = {"temperature": 1.0, "shift": shift, "conformal_quantile": None}
        return calibration.model_copy(update=plain)

    def for_summary(self, calibration: Calibration) -> Calibration:
        threshold, groups = calibration.threshold, calibration.groups
        if groups and groups.threshold is not None and self.task.positive is not None:
            at = np.where(
                np.arange(2) == self.task.positive, groups.threshold, 1 - groups.threshold
            )
            logits = (
                self.task.logits_of(at[None]) - np.array(groups.shift or 0)
            ) * groups.temperature
            threshold = float(
                self.task.answers(logits, self.lent(calibration))[0, self.task.positive]
            )
        return calibration.model_copy(update={"threshold": threshold, "conformal_quantile": None})

    def of_folds(self, out_of_fold: Predictions) -> Calibration:
        fit = Calibration()
        for name in ("prevalence", "cohort", "cutoffs"):
            if all(each := [getattr(fold, name) for fold in out_of_fold.calibrations]):
                setattr(fit, name, np.mean(each, axis=0).tolist())
        in_balance = out_of_fold.each(balanced, out_of_fold.answers)
        return with_thresholds(self.task, fit, out_of_fold.labels, out_of_fold.answers, in_balance)

    def at_prevalence(self, calibration: Calibration, prevalence: float) -> Calibration:
        if calibration.cohort is None:
            raise UserError(
                "--prevalence needs a run whose probabilities are risks. This one was made by "
                "0.2 or earlier, or with --no-risks. Train it again."
            )
        return prior_shifted(
            calibration, self.task.mix_at(prevalence, calibration.cohort), self.task.positive
        )

    def refits(self) -> list[Refit]:
        prevalence = Refit("prevalence", self._at_local_mix, self._log_losses, moves_answers=True)
        threshold = Refit("threshold", self._with_threshold, self._threshold_losses)
        sets = Refit("conformal sets", self._with_sets, self._set_losses)
        return [prevalence, sets] if self.task.positive is None else [prevalence, threshold, sets]

    def _at_local_mix(self, fit: Calibration, part: Predictions) -> Calibration:
        """A --prevalence stays as it is: only the cohort at which the risks are checked moves."""
        if fit.cohort is None:
            return fit
        task, patients = self.task, part.units.max() + 1
        local = np.bincount(part.labels, minlength=task.width) / len(part.labels)
        mix = np.average([local, fit.cohort], axis=0, weights=[patients, _PARENTS_PATIENTS])
        once = part.take(np.unique([part.units, part.labels], axis=1, return_index=True)[1])
        groups = fit.groups and self._at_local_mix(fit.groups, once)
        fit = fit.model_copy(update={"cohort": mix.tolist(), "groups": groups})
        if (prevalence := task.settings.prevalence) is not None:
            return self.at_prevalence(fit, prevalence)
        return prior_shifted(fit, mix, task.positive)

    def _log_losses(self, part: Predictions) -> np.ndarray:
        logs = self.task.logits_of(at_cohort(part).answers)
        return -logs[np.arange(len(logs)), part.labels]

    def _local_thresholds(self, part: Predictions) -> Calibration:
        in_balance = part.each(balanced, part.answers)
        return with_thresholds(
            self.task, Calibration(), part.labels, part.answers, in_balance, True
        )

    def _with_threshold(self, fit: Calibration, part: Predictions) -> Calibration:
        if (threshold := self._local_thresholds(part).threshold) is None:
            return fit
        return fit.model_copy(update={"threshold": threshold, "count": len(part.rows)})

    def _threshold_losses(self, part: Predictions) -> np.ndarray:
        """A miss costs what makes the wanted sensitivity about the best trade at a usual AUROC."""
        task = self.task
        wanted, sick = task.settings.sensitivity, part.labels == task.positive
        costs = np.where(sick, np.sqrt(wanted / max(1 - wanted, 1e-3)), 1)
        wrong = part.table()["call_at_threshold"].to_numpy(str) != part.column("label")
        return wrong * costs / np.bincount(part.labels)[part.labels]

    def _with_sets(self, fit: Calibration, part: Predictions) -> Calibration:
        quantile = self._local_thresholds(part).conformal_quantile
        return fit if quantile is None else fit.model_copy(update={"conformal_quantile": quantile})

    def _set_losses(self, part: Predictions) -> np.ndarray:
        scores = 1 - part.each(balanced, part.answers)[np.arange(len(part.rows)), part.labels]
        limits = np.nan_to_num(part.fitted("conformal_quantile"), nan=1.0)
        return limit_losses(scores, limits, self.task.settings.coverage)


def _joins_by_worst(task: Classification) -> bool:
    """Among subtypes none is the worse, and the rows are averaged."""
    return task.settings.aggregate == "worst" and bool(task.healthy_logits.any())


def calibrated(
    task: Classification, part: Predictions, cohort: pd.DataFrame, of_groups: bool
) -> Calibration:
    settings, logits, labels = task.settings, part.logits, part.labels
    # Groups of one row each have their temperature already.
    pools = of_groups and part.rows["images"].max() > 1
    temperature = 1.0 if not len(labels) or (of_groups and not pools) else None
    offset, weighs_equally = np.zeros(task.width), settings.class_weights == "balanced"
    if pools and settings.aggregate in ("worst", "top") and task.healthy is not None:
        offset[task.healthy], weighs_equally = fit_offset(logits, labels, task.healthy), True
    logits = logits + offset

    if settings.risks:
        sizes = np.maximum(np.bincount(task.truth(cohort), minlength=task.width), 0.5)
        shares = sizes / sizes.sum()
        # Bayes's rule gives this shift for a model that took the classes as equally common.
        given = logits, labels, shares, np.log(shares) * weighs_equally, len(set(part.units))
        if pools:
            temperature = half_trusted(fit_risks(*given)[0], labels)
        temperature, shift = fit_risks(*given, temperature)
        fit = Calibration(temperature=temperature, cutoffs=softmax(shift).tolist())
        fit.prevalence = fit.cohort = shares.tolist()
    else:
        temperature = temperature or (cautious_temperature if pools else fit_temperature)(
            logits, labels
        )
        fit, shift = Calibration(temperature=temperature), np.zeros(task.width)
    if settings.risks or offset.any():
        fit.shift = (shift + offset / temperature).tolist()
    probabilities = task.answers(part.logits, fit)
    return with_thresholds(
        task, fit, labels, probabilities, balanced(probabilities, fit), of_groups
    )


def with_thresholds(
    task: Classification,
    fit: Calibration,
    labels: np.ndarray,
    probabilities: np.ndarray,
    in_balance: np.ndarray,
    of_groups: bool = False,
) -> Calibration:
    """With the threshold and the conformal quantile."""
    settings = task.settings
    if (positive := task.positive) is not None:
        risk, sick = probabilities[:, positive].astype(np.float64), labels == positive
        if of_groups or settings.risks:
            fit.threshold = cautious_threshold(risk, sick, settings.sensitivity)
        else:
            fit.threshold = threshold_for_sensitivity(risk[sick], settings.sensitivity)
    if settings.risks and not of_groups and np.any(well := labels == task.healthy):
        ill = 1 - in_balance[well, task.healthy].astype(np.float64)
        fit.healthy = np.quantile(ill, np.linspace(0, 1, HEALTHY_QUANTILES)).round(7).tolist()
    if not of_groups and np.any(well := task.healthy_logits[labels]):
        fit.odds_cutoff = odds_cutoff(in_balance[well], task.healthy_logits)
    fit.conformal_quantile = conformal_quantile(in_balance, labels, settings.coverage)
    return fit
