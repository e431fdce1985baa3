"""Tries each change in turn, and keeps those that clearly help patients held out from its fit."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np
import pandas as pd

from oscc_tl.data.splitting.splits import patient_folds
from oscc_tl.jobs.adapting.cases import Correction, LocalCases, Version, patients_a_row
from oscc_tl.messages.errors import some_of
from oscc_tl.messages.notices import Notice, notice
from oscc_tl.runs.groups import group_predictions, groups_to_calibrate
from oscc_tl.stats.gain import least_gain
from oscc_tl.tasks.calibrator import Refit, calibrator_of
from oscc_tl.tasks.metrics import metrics_of
from oscc_tl.tasks.predictions import Predictions, join_predictions
from oscc_tl.tasks.task import Task
from oscc_tl.terminal.flags import AggregateName

FOLDS = 5
FEWEST_PATIENTS, FEWEST_OF_A_CLASS, FEWEST_FOR_HEAD = 6, 3, 20
# The SDs of the prior about the parent's weights, on vectors of unit length.
KERNEL_SDS = (2.0, 6.0)
# In log-likelihood, over all patients. A few easy ones all reward mere confidence, but by less.
LEAST_EVIDENCE = 2.0
# Less is within the luck of a few dozen patients.
HARMLESS_FALL = 0.015
# A row's loss may depend on the others, at a cost that grows with their square.
_BATCH = 1024
# The fold that holds no one out.
_FINAL = -1

Losses = Callable[[Predictions], np.ndarray]


@dataclass
class Adapted:
    version: Version
    before: Predictions
    # Each patient's answers, from the same changes fitted without that patient.
    after: Predictions
    refitted: list[str] = field(default_factory=list)


def obstacle(part: Predictions) -> Notice | None:
    """Why these rows can show nothing. A fit to one class would learn to call no other."""
    if (patients := part.units.max() + 1) < FEWEST_PATIENTS:
        return notice("too_few_to_adapt", needed=FEWEST_PATIENTS, count=patients)
    holders = pd.Series(part.units).groupby(part.rows["label"]).nunique()
    if rare := [n for n in part.task.call_names if holders.get(n, 0) < FEWEST_OF_A_CLASS]:
        return notice(
            "too_few_of_a_class_to_adapt", needed=FEWEST_OF_A_CLASS, classes=some_of(rare)
        )
    return None


def misfit(part: Predictions) -> np.ndarray:
    """Each row's loss as training counts it, whatever the mix of the classes."""
    task, losses = part.task, np.zeros(len(part.rows))
    logits = part.each(lambda own, fit: fit.natural(own), part.logits)
    for first in range(batches := -(-len(losses) // _BATCH)):
        rows = slice(first, None, batches)
        losses[rows] = task.loss(part.labels[rows], logits[rows], np.ones_like(losses[rows]), np)
    return losses * (task.ridge_targets(part.labels)[1] if task.by_ridge else 1)


def is_clear(gains: np.ndarray, part: Predictions, least: float) -> bool:
    """Whether the rows' falls in loss add up to over `least`, and are beyond the patients' luck."""
    each = np.bincount(part.units, gains)
    if obstacle(part) or not each.sum() * patients_a_row(part) > least:
        return False
    return least_gain(each) > 0


def _falls(old: Predictions, new: Predictions) -> pd.Series:
    """In each guarded score, for files and for patients."""
    metrics, falls = metrics_of(old.task), dict[str, float]()
    pairs = {"files": (old, new), "patients": (group_predictions(old), group_predictions(new))}
    for level, (before, after) in pairs.items():
        if before and after:
            was, now = (metrics.resampled(part).observed for part in (before, after))
            falls |= {f"{level} {name}": was[name] - now[name] for name in metrics.guarded_scores}
    return pd.Series(falls, dtype=float)


def does_harm(old: Predictions, new: Predictions, folds: list[np.ndarray]) -> bool:
    """Whether the ranking or the calls get worse, over all rows and within the folds.

    The folds' versions differ a little, which alone lowers the ranking over all of their rows.
    """
    fallen = _falls(old, new).loc[lambda falls: falls > HARMLESS_FALL].index
    if fallen.empty:
        return False
    within = pd.DataFrame([_falls(old.take(rows), new.take(rows)) for rows in folds]).mean()
    return not (within.reindex(fallen) <= HARMLESS_FALL).all()


class _Trials:
    """Holds the best version so far: once for each fold, fitted without it, and once for use."""

    def __init__(self, cases: LocalCases, parent: Version, before: Predictions) -> None:
        self._cases, self._parent, self.held_out = cases, parent, before
        self._fold = patient_folds(cases.rows, FOLDS, cases.task.settings.seed)
        self._folds = np.unique(self._fold).tolist()
        self.versions = dict.fromkeys([*self._folds, _FINAL], parent)
        self._kernel_sd: float | None = None
        self._corrections = cache(self._fitted)

    def _fitted(self, kernel_sd: float | None, without: frozenset[int]) -> list[Correction]:
        if kernel_sd is None:
            return list(self._parent.corrections)
        rows = np.flatnonzero(~np.isin(self._fold, [*without]))
        members = enumerate(self._parent.members)
        return [self._cases.correction(model, fit, rows, kernel_sd) for model, fit in members]

    def _rows(self, fold: int) -> np.ndarray:
        return np.flatnonzero(self._fold == fold)

    def _corrected(self, version: Version, kernel_sd: float | None, *without: int) -> Version:
        corrections = self._corrections(kernel_sd, frozenset(without) - {_FINAL})
        return replace(version, corrections=corrections)

    def _kept(
        self, version_of: Callable[[int], Version], losses: Losses, least: float, of_groups: bool
    ) -> bool:
        versions = {fold: version_of(fold) for fold in self._folds}
        parts = [self._cases.predictions(versions[fold], self._rows(fold)) for fold in self._folds]
        tried = join_predictions(parts).take(np.argsort(np.argsort(self._fold, kind="stable")))
        old, new = (group_predictions(p) if of_groups else p for p in (self.held_out, tried))
        gains = bool(old and new and is_clear(losses(old) - losses(new), new, least))
        folds = list(map(self._rows, self._folds))
        if kept := gains and not does_harm(self.held_out, tried, folds):
            self.versions, self.held_out = versions | {_FINAL: version_of(_FINAL)}, tried
        return kept

    def correct(self, kernel_sd: float) -> bool:
        def version_of(fold: int) -> Version:
            return self._corrected(self._parent, kernel_sd, fold)

        if kept := self._kept(version_of, misfit, LEAST_EVIDENCE, False):
            self._kernel_sd = kernel_sd
        return kept

    def pool_by(self, aggregate: AggregateName) -> bool:
        def version_of(fold: int) -> Version:
            return self._cases.with_rule(
                self._parent, aggregate, np.flatnonzero(self._fold != fold)
            )

        return self._kept(version_of, misfit, LEAST_EVIDENCE, False)

    def _unseen(self, fold: int) -> Predictions:
        """What a fold's decisions are fitted on: the others, each under a head that lacks both."""
        version, others = self.versions[fold], [other for other in self._folds if other != fold]
        heads = [self._corrected(version, self._kernel_sd, fold, other) for other in others]
        rows = list(map(self._rows, others))
        logits = np.concatenate(list(map(self._cases.logits_under, heads, rows)))
        table = self._cases.rows.iloc[np.concatenate(rows)]
        return Predictions.of(self._cases.task, table, logits, version.calibration)

    def refit(self, refit: Refit, of_groups: bool) -> bool:
        def version_of(fold: int) -> Version:
            version, part = self.versions[fold], self._unseen(fold)
            if refit.moves_answers:
                version = replace(version, members=[refit.fitted(f, part) for f in version.members])
            fit = version.calibration
            if not of_groups:
                fit = refit.fitted(fit, part)
            elif groups := groups_to_calibrate(part):
                own = refit.fitted(fit.groups or calibrator_of(part.task).lent(fit), groups)
                fit = fit.model_copy(update={"groups": own})
            return replace(version, calibration=fit)

        return self._kept(version_of, refit.losses, LEAST_EVIDENCE * refit.moves_answers, of_groups)


def _poolings(task: Task) -> list[AggregateName]:
    """In the order to try them, the run's own first. Each must beat the best before it."""
    others: list[AggregateName] = ["worst", "mean"] if task.call_names else []
    others += ["top"] if task.healthy_logits.any() else []
    return list(dict.fromkeys([task.settings.aggregate, *others]))


def adapted(cases: LocalCases, parent: Version) -> Adapted:
    before = cases.predictions(parent, np.arange(len(cases.rows)))
    if obstacle(before):
        return Adapted(parent, before, before)
    trials, refitted = _Trials(cases, parent, before), list[str]()
    if cases.summed.any():
        for aggregate in _poolings(cases.task):
            refitted = ["pooling", "calibration"] if trials.pool_by(aggregate) else refitted
    elif trials.correct(0):
        refitted = ["calibration"]
    if cases.vectors and before.units.max() + 1 >= FEWEST_FOR_HEAD:
        for kernel_sd in KERNEL_SDS:
            refitted = ["head", "calibration"] if trials.correct(kernel_sd) else refitted
    grouped, word = group_predictions(before), cases.task.settings.group_name
    for refit in calibrator_of(cases.task).refits():
        # The rows' decisions are for single tiles. A picture that is summed up gets a group's.
        if (refit.moves_answers or not cases.summed.any()) and trials.refit(refit, False):
            refitted.append(refit.name)
        if grouped and not refit.moves_answers and trials.refit(refit, True):
            refitted.append(f"{refit.name} for each {word}")
    return Adapted(trials.versions[_FINAL], before, trials.held_out, refitted)
