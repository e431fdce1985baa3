"""The scores of classes in metrics.json. docs/evaluation.md describes them."""

from typing import TYPE_CHECKING

import numpy as np

from oscc_tl.stats.bootstrap import Bootstrap, bootstrap, bootstrap_shares
from oscc_tl.stats.calibration import calibration_scores, ece_floor
from oscc_tl.stats.conformal import conformal_sets, set_scores
from oscc_tl.stats.decisions import referral_curve
from oscc_tl.stats.mcnemar import mcnemar_one_model
from oscc_tl.stats.risk import decision_curve, recalibration, risk_curve
from oscc_tl.stats.scores import CLASS_SCORES, OVERALL_SCORES, Tally
from oscc_tl.targets.classes.fitting import at_cohort, even, scaled
from oscc_tl.targets.target import Metrics
from oscc_tl.terminal.errors import some_of

if TYPE_CHECKING:
    from oscc_tl.runs.predictions import Predictions
    from oscc_tl.targets.classes.target import Classes


def tally_of(target: "Classes", part: "Predictions", rule: np.ndarray | None = None) -> Tally:
    """Of the model, or else of a rule's class numbers or probabilities for the same rows."""
    if rule is None:
        risks = at_cohort(part).answers
        return Tally(part.labels, risks, part.units, target.positive, part.calls, part.repeats)
    probabilities = rule if rule.ndim == 2 else np.eye(target.width)[rule]
    return Tally(part.labels, probabilities, part.units, target.positive)


def resampled(target: "Classes", tally: Tally) -> Bootstrap:
    result = bootstrap(tally)
    for key, number in target.recalls.items():
        result.name_a_class(key, "class_recall", number)
    return result


def referral(part: "Predictions") -> tuple[np.ndarray, np.ndarray]:
    """The least sure calls are those nearest to their cut-off."""
    return referral_curve(part.each(even, part.answers).max(axis=1), part.right)


def all_scores(target: "Classes", part: "Predictions") -> Metrics:
    tally, own = tally_of(target, part), at_cohort(part)
    result, confusion = resampled(target, tally), _confusion(tally)
    before, logits = calibration_scores(part.logits, part.labels), own.each(scaled, own.logits)
    floor, *floor_range = ece_floor(own.answers.max(axis=1))
    kept, accuracy = referral(part)
    steps = np.unique(np.searchsorted(kept, np.arange(5, 11) / 10))
    return overall(target, tally, result) | {
        "positive_class": target.positive_class,
        "cutoffs": [part.calibrations[n].cutoffs for n in np.unique(part.calibrated_by)],
        "ece_before_temperature": before["ece"],
        "ece_floor": floor,
        "ece_floor_range": floor_range,
        "confusion_matrix": confusion,
        "per_class": _per_class(target, result, confusion),
        "baselines": {
            name: _baseline(target, part, rule, result) for name, rule in part.baselines.items()
        },
        "before_temperature": before,
        "after_temperature": calibration_scores(logits, part.labels),
        "at_threshold": _at_threshold(target, part),
        "conformal": _conformal(target, part),
        "referral": [{"kept": kept[step], "accuracy": accuracy[step]} for step in steps],
        **_of_two_classes(target, own, logits, confusion),
    }


def _confusion(tally: Tally) -> np.ndarray:
    cells = np.bincount(tally.labels * tally.classes + tally.predicted, None, tally.classes**2)
    return cells.reshape(tally.classes, tally.classes)


def overall(target: "Classes", tally: Tally, result: Bootstrap | None) -> Metrics:
    observed = result.observed if result else tally.observed()
    absent, unused = (
        [name for number, name in enumerate(target.classes) if number not in numbers]
        for numbers in (tally.labels, tally.predicted)
    )
    reason = f"the model never predicts {some_of(unused)}"
    if absent:
        reason = f"there is no case of {some_of(absent)}"
    observed |= {key: observed["class_recall"][n] for key, n in target.recalls.items()}
    names = [*OVERALL_SCORES, *target.recalls]
    return {name: observed[name] for name in names} | {
        "intervals": {name: result.interval(name) if result else None for name in names},
        "absent_classes": absent,
        "undefined": {name: reason for name in names if np.isnan(observed[name])},
    }


def _per_class(target: "Classes", result: Bootstrap, confusion: np.ndarray) -> Metrics:
    intervals = {name: result.interval(f"class_{name}") for name in CLASS_SCORES}
    return {
        label: {name: result.observed[f"class_{name}"][number] for name in CLASS_SCORES}
        | {
            "images": confusion[number].sum(),
            "intervals": {name: intervals[name][number] for name in CLASS_SCORES},
        }
        for number, label in enumerate(target.classes)
    }


def _of_two_classes(
    target: "Classes", part: "Predictions", logits: np.ndarray, confusion: np.ndarray
) -> Metrics:
    if (number := target.at_risk) is None or not confusion.any(axis=1).all():
        return dict.fromkeys(("mcnemar_one_model", "risk", "decision_curve"))
    other, sick, risk = 1 - number, part.labels == number, part.answers[:, number]
    errors = int(confusion[other, number]), int(confusion[number, other])
    # A false positive, and treating, mean nothing unless one class is the disease.
    named = target.positive is not None
    return {
        "mcnemar_one_model": mcnemar_one_model(*errors) if named else None,
        "risk": recalibration(sick, logits[:, number] - logits[:, other], part.units)
        | {"curve": risk_curve(sick, risk, part.units)},
        "decision_curve": decision_curve(sick, risk) if named else None,
    }


def _baseline(
    target: "Classes", part: "Predictions", rule: np.ndarray, model: Bootstrap
) -> Metrics:
    result = resampled(target, tally_of(target, part, rule))
    names = ("accuracy", "balanced_accuracy", "precision", "recall", "specificity", "f1", "mcc")
    scores: Metrics = {name: result.observed[name] for name in (*names, *target.recalls)}
    gains, intervals = {"model_gain": "balanced_accuracy"}, {}
    # Ranking means nothing for a rule that gives no probabilities.
    if rule.ndim == 2:
        scores["auroc"], intervals["auroc"] = result.observed["auroc"], result.interval("auroc")
        gains["auroc_gain"] = "auroc"
    for key, name in gains.items():
        scores[key], *ends = model.difference(result, name)
        intervals[key] = np.array(ends)
    return scores | {"intervals": intervals}


def _at_threshold(target: "Classes", part: "Predictions") -> Metrics | None:
    thresholds, positive = part.fitted("threshold"), target.positive
    if positive is None or np.isnan(thresholds).any():
        return None
    calls = np.where(part.answers[:, positive] >= thresholds, positive, 1 - positive)
    result = bootstrap(tally_of(target, part, calls))
    names = {"sensitivity": "recall"} | {key: key for key in ("specificity", "precision", "npv")}
    return {key: result.observed[name] for key, name in names.items()} | {
        "intervals": {key: result.interval(name) for key, name in names.items()},
        "wanted_sensitivity": target.settings.sensitivity,
        "thresholds": np.unique(thresholds),
    }


def _conformal(target: "Classes", part: "Predictions") -> Metrics | None:
    if np.isnan(quantiles := part.fitted("conformal_quantile")).all():
        return None
    sets = conformal_sets(part.each(even, part.answers), quantiles)
    covered = sets[np.arange(len(sets)), part.labels]
    result = bootstrap_shares(part.labels, covered, part.units, target.width)
    by_class = dict(zip(target.classes, result.observed["class_recall"], strict=True))
    return set_scores(sets, part.labels) | {
        "wanted_coverage": target.settings.coverage,
        "coverage_by_class": by_class,
        "intervals": {"coverage": result.interval("accuracy")},
    }
