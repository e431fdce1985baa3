"""The scores of classes in metrics.json. docs/evaluation.md describes them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from oscc_tl.messages.errors import some_of
from oscc_tl.stats.bootstrap import DIFFERENCE_WORDS, Bootstrap, bootstrap, bootstrap_shares
from oscc_tl.stats.calibration import calibration_scores, confidence_in, ece_floor
from oscc_tl.stats.conformal import conformal_sets, set_scores
from oscc_tl.stats.decisions import referral_curve
from oscc_tl.stats.mcnemar import cochran_q, mcnemar_one_model, mcnemar_two_models
from oscc_tl.stats.risk import decision_curve, recalibration, risk_curve
from oscc_tl.stats.roc import delong_p, mean_roc_curve, roc_band
from oscc_tl.stats.scores import CLASS_SCORES, OVERALL_SCORES, Tally
from oscc_tl.stats.sign_flip import sign_flip_p
from oscc_tl.tasks.classification.probabilities import at_cohort, balanced, scaled
from oscc_tl.tasks.classification.task import Classification
from oscc_tl.tasks.metrics import Metrics, TaskMetrics
from oscc_tl.tasks.predictions import Predictions

TITLES = {
    "balanced_accuracy": "Balanced accuracy",
    "accuracy": "Accuracy",
    "recall": "Recall",
    "specificity": "Specificity",
    "precision": "Precision",
    "npv": "NPV",
    "f1": "F1",
    "auroc": "AUROC",
    "mcc": "MCC",
    "average_precision": "Average precision",
    "ece": "ECE",
}
# Clinical and machine-learning readers know these by different names.
CLINICAL_TITLES = TITLES | {"recall": "Sensitivity (recall)", "precision": "PPV (precision)"}
_OF_ONE_CLASS = ("recall", "specificity", "precision", "npv", "f1")


class ClassificationMetrics(TaskMetrics[Classification]):
    difference_words = DIFFERENCE_WORDS

    @property
    def titles(self) -> dict[str, str]:
        """Without a positive class, nothing is a sensitivity."""
        if self.task.positive_class:
            return CLINICAL_TITLES
        if not self.task.recalls:
            return TITLES | {name: f"Mean {TITLES[name].lower()}" for name in _OF_ONE_CLASS[:3]}
        shared = {key: title for key, title in TITLES.items() if key not in _OF_ONE_CLASS}
        recalls = {key: f"Recall of {self.task.classes[n]}" for key, n in self.task.recalls.items()}
        return dict(list(shared.items())[:2]) | recalls | shared

    @property
    def key_scores(self) -> list[str]:
        own = self.task.recalls or ("recall", "specificity")
        return ["balanced_accuracy", "accuracy", *own, "auroc", "ece"]

    @property
    def guarded_scores(self) -> list[str]:
        return ["balanced_accuracy", "auroc"]

    def resampled(self, part: Predictions) -> Bootstrap:
        return bootstrapped(self.task, tally_of(self.task, part))

    def overall(self, part: Predictions, intervals: bool = True) -> Metrics:
        tally = tally_of(self.task, part)
        return _overall(self.task, tally, bootstrapped(self.task, tally) if intervals else None)

    def scores(self, part: Predictions) -> Metrics:
        tally, own = tally_of(self.task, part), at_cohort(part)
        result, confusion = bootstrapped(self.task, tally), _confusion(tally)
        logits = own.each(scaled, own.logits)
        before, after = (
            calibration_scores(x, part.labels, calls=part.calls) for x in (part.logits, logits)
        )
        floor, *floor_range = ece_floor(confidence_in(part.calls, own.answers))
        kept, accuracy = referral(part)
        steps = np.unique(np.searchsorted(kept, np.arange(5, 11) / 10))
        return _overall(self.task, tally, result) | {
            "positive_class": self.task.positive_class,
            "cutoffs": [part.calibrations[n].cutoffs for n in np.unique(part.calibrated_by)],
            "ece_of": "call",
            "ece_before_temperature": before["ece"],
            "ece_floor": floor,
            "ece_floor_range": floor_range,
            "confusion_matrix": confusion,
            "per_class": _per_class(self.task, result, confusion),
            "baselines": {
                name: _baseline(self.task, part, rule, result)
                for name, rule in part.baselines.items()
            },
            "before_temperature": before,
            "after_temperature": after,
            "at_threshold": _at_threshold(self.task, part),
            "conformal": _conformal(self.task, part),
            "referral": [{"kept": kept[step], "accuracy": accuracy[step]} for step in steps],
            **_of_two_classes(self.task, own, logits, confusion),
        }

    def mistakes(self, part: Predictions) -> np.ndarray:
        wrong, sure = np.flatnonzero(~part.right), part.each(balanced, part.answers).max(axis=1)
        return wrong[np.argsort(-sure[wrong], kind="stable")]

    def compared(self) -> dict[str, str]:
        shared = ("accuracy", "balanced_accuracy", "auroc", "ece", *self.task.recalls)
        own = {} if self.task.recalls else {"sensitivity": "recall", "specificity": "specificity"}
        return {key: key for key in shared} | own

    @property
    def tested(self) -> str:
        return "auroc"

    def paired_tests(self, a: Predictions, b: Predictions) -> Metrics:
        at_risk = self.task.at_risk
        tests: dict[str, Any] = mcnemar_two_models(a.right, b.right)
        tests["sign_flip_p"] = sign_flip_p(a.right, b.right, a.units)
        independent = a.units.max() + 1 == len(a.labels)
        if at_risk is not None and independent and a.task.classes == b.task.classes:
            p = delong_p(a.labels == at_risk, a.answers[:, at_risk], b.answers[:, at_risk])
            if not np.isnan(p):
                tests |= {"auroc_test": "DeLong", "auroc_p": p}
        return tests

    def joint_test(self, parts: Sequence[Predictions]) -> Metrics:
        return cochran_q(np.column_stack([part.right for part in parts]))

    def curve(self, part: Predictions) -> Metrics:
        at_risk = self.task.at_risk
        fpr, tpr = mean_roc_curve(part.labels, part.answers, at_risk)
        band = None
        if at_risk is not None:
            band = roc_band(part.labels == at_risk, part.answers[:, at_risk], part.units)
        return {"fpr": fpr, "tpr": tpr, "band": band}


def tally_of(task: Classification, part: Predictions, rule: np.ndarray | None = None) -> Tally:
    """Of the model, or else of a rule's class numbers or probabilities for the same rows."""
    if rule is None:
        risks = at_cohort(part).answers
        return Tally(part.labels, risks, part.units, task.positive, part.calls, part.repeats)
    probabilities = rule if rule.ndim == 2 else np.eye(task.width)[rule]
    return Tally(part.labels, probabilities, part.units, task.positive)


def bootstrapped(task: Classification, tally: Tally) -> Bootstrap:
    result = bootstrap(tally)
    for key, number in task.recalls.items():
        result.name_a_class(key, "class_recall", number)
    return result


def referral(part: Predictions) -> tuple[np.ndarray, np.ndarray]:
    """The least sure calls are those nearest to their cut-off."""
    return referral_curve(part.each(balanced, part.answers).max(axis=1), part.right)


def _confusion(tally: Tally) -> np.ndarray:
    cells = np.bincount(tally.labels * tally.classes + tally.predicted, None, tally.classes**2)
    return cells.reshape(tally.classes, tally.classes)


def _overall(task: Classification, tally: Tally, result: Bootstrap | None) -> Metrics:
    observed = result.observed if result else tally.observed()
    absent, unused = (
        [name for number, name in enumerate(task.classes) if number not in numbers]
        for numbers in (tally.labels, tally.predicted)
    )
    reason = f"the model never predicts {some_of(unused)}"
    if absent:
        reason = f"there is no case of {some_of(absent)}"
    observed |= {key: observed["class_recall"][n] for key, n in task.recalls.items()}
    names = [*OVERALL_SCORES, *task.recalls]
    return {name: observed[name] for name in names} | {
        "intervals": {name: result.interval(name) if result else None for name in names},
        "absent_classes": absent,
        "undefined": {name: reason for name in names if np.isnan(observed[name])},
    }


def _per_class(task: Classification, result: Bootstrap, confusion: np.ndarray) -> Metrics:
    intervals = {name: result.interval(f"class_{name}") for name in CLASS_SCORES}
    return {
        label: {name: result.observed[f"class_{name}"][number] for name in CLASS_SCORES}
        | {
            "images": confusion[number].sum(),
            "intervals": {name: intervals[name][number] for name in CLASS_SCORES},
        }
        for number, label in enumerate(task.classes)
    }


def _of_two_classes(
    task: Classification, part: Predictions, logits: np.ndarray, confusion: np.ndarray
) -> Metrics:
    if (number := task.at_risk) is None or not confusion.any(axis=1).all():
        return dict.fromkeys(("mcnemar_one_model", "risk", "decision_curve"))
    other, sick, risk = 1 - number, part.labels == number, part.answers[:, number]
    errors = int(confusion[other, number]), int(confusion[number, other])
    # A false positive, and treating, mean nothing unless one class is the disease.
    named = task.positive is not None
    return {
        "mcnemar_one_model": mcnemar_one_model(*errors) if named else None,
        "risk": recalibration(sick, logits[:, number] - logits[:, other], part.units)
        | {"curve": risk_curve(sick, risk, part.units)},
        "decision_curve": decision_curve(sick, risk) if named else None,
    }


def _baseline(
    task: Classification, part: Predictions, rule: np.ndarray, model: Bootstrap
) -> Metrics:
    result = bootstrapped(task, tally_of(task, part, rule))
    names = ("accuracy", "balanced_accuracy", "precision", "recall", "specificity", "f1", "mcc")
    scores: Metrics = {name: result.observed[name] for name in (*names, *task.recalls)}
    gains, intervals = {"model_gain": "balanced_accuracy"}, {}
    # Ranking means nothing for a rule that gives no probabilities.
    if rule.ndim == 2:
        scores["auroc"], intervals["auroc"] = result.observed["auroc"], result.interval("auroc")
        gains["auroc_gain"] = "auroc"
    for key, name in gains.items():
        scores[key], *ends = model.difference(result, name)
        intervals[key] = np.array(ends)
    return scores | {"intervals": intervals}


def _at_threshold(task: Classification, part: Predictions) -> Metrics | None:
    thresholds, positive = part.fitted("threshold"), task.positive
    if positive is None or np.isnan(thresholds).any():
        return None
    calls = np.where(part.answers[:, positive] >= thresholds, positive, 1 - positive)
    result = bootstrap(tally_of(task, part, calls))
    names = {"sensitivity": "recall"} | {key: key for key in ("specificity", "precision", "npv")}
    return {key: result.observed[name] for key, name in names.items()} | {
        "intervals": {key: result.interval(name) for key, name in names.items()},
        "wanted_sensitivity": task.settings.sensitivity,
        "thresholds": np.unique(thresholds),
    }


def _conformal(task: Classification, part: Predictions) -> Metrics | None:
    if np.isnan(quantiles := part.fitted("conformal_quantile")).all():
        return None
    sets = conformal_sets(part.each(balanced, part.answers), quantiles)
    covered = sets[np.arange(len(sets)), part.labels]
    result = bootstrap_shares(part.labels, covered, part.units, task.width)
    by_class = dict(zip(task.classes, result.observed["class_recall"], strict=True))
    return set_scores(sets, part.labels) | {
        "wanted_coverage": task.settings.coverage,
        "coverage_by_class": by_class,
        "intervals": {"coverage": result.interval("accuracy")},
    }
