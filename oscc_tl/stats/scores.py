"""Classification scores for many weightings of the groups at once.

scikit-learn takes one weighting a call, which is too slow for a bootstrap. Here each score is a
function of sums over groups, so a thousand resamples are a few sparse products. The tests hold
these scores equal to scikit-learn's. An undefined score is NaN.
"""

import numpy as np
from scipy import sparse

from oscc_tl.stats.calibration import BINS, bin_of

CLASS_SCORES = ("precision", "recall", "specificity", "f1", "mcc", "auroc", "average_precision")
OVERALL_SCORES = ("accuracy", "balanced_accuracy", *CLASS_SCORES, "ece")
# An overall score has one value for each weighting; "class_" + name has a row for each class.
Scores = dict[str, np.ndarray]


def unit_numbers(groups: np.ndarray) -> np.ndarray:
    """Number the independent units from 0: each group, and each image whose group is ""."""
    grouped = groups != ""
    names, numbers = np.unique(groups[grouped], return_inverse=True)
    units = np.cumsum(~grouped) - 1 + len(names)
    units[grouped] = numbers
    return units


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return top / np.where(bottom > 0, bottom, np.nan)


def defined_mean(values: np.ndarray, axis: int) -> np.ndarray:
    return ratio(np.nansum(values, axis), np.isfinite(values).sum(axis))


class Scorer:
    """Scores one set of predictions.

    With a positive class, precision and its kin are that class's. Otherwise they are the mean
    over the classes that occur and have that score.
    """

    def __init__(
        self, labels: np.ndarray, probabilities: np.ndarray, units: np.ndarray, positive: int | None
    ) -> None:
        self.labels, self.units, self.positive = labels, units, positive
        self.predicted, confidence = probabilities.argmax(axis=1), probabilities.max(axis=1)
        self.classes, self.unit_count = probabilities.shape[1], int(units.max()) + 1
        right = self.predicted == labels
        self._true = self._sums(labels, self.classes)
        self._called = self._sums(self.predicted, self.classes)
        self._hits = self._sums(labels, self.classes, right)
        self._gaps = self._sums(bin_of(confidence), BINS, right - confidence.astype(np.float64))
        self._rankings = [self._ranking(p, labels == c) for c, p in enumerate(probabilities.T)]

    def _sums(
        self, cells: np.ndarray, size: int, values: np.ndarray | None = None
    ) -> sparse.csr_array:
        """Cells × units: the sum of the images' values, or their count."""
        values = np.ones(len(cells)) if values is None else values.astype(np.float64)
        sums = sparse.csr_array((values, (cells, self.units)), shape=(size, self.unit_count))
        sums.eliminate_zeros()
        return sums

    def _ranking(self, scores: np.ndarray, member: np.ndarray) -> list[sparse.csr_array]:
        """At each of the members' scores, falling: members, others passed, and others tied."""
        # The last level collects the others that score below every member.
        levels = np.append(np.unique(-scores[member]), np.inf)
        level = np.searchsorted(levels, -scores)
        tied = ~member & (levels[level] == -scores)
        return [self._sums(level, len(levels), kind) for kind in (member, ~member, tied)]

    def _areas(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        aurocs, average_precisions = [], []
        for ranking in self._rankings:
            members, others, tied = (sums @ weights for sums in ranking)
            found, false_alarms = members.cumsum(axis=0), others.cumsum(axis=0)
            lost_pairs = (members * (false_alarms - tied / 2)).sum(axis=0)
            aurocs.append(1 - ratio(lost_pairs, found[-1] * false_alarms[-1]))
            precision = found / np.maximum(found + false_alarms, 1)
            average = ratio((members * precision).sum(axis=0), found[-1])
            average_precisions.append(np.where(false_alarms[-1] > 0, average, np.nan))
        return np.array(aurocs), np.array(average_precisions)

    def weighted(self, weights: np.ndarray) -> Scores:
        """`weights` is units × weightings: how many times each unit counts."""
        true, called, hits = self._true @ weights, self._called @ weights, self._hits @ weights
        images = true.sum(axis=0)
        auroc, average_precision = self._areas(weights)
        covariance = images * hits - true * called
        true_spread, called_spread = true * (images - true), called * (images - called)
        by_class = {
            "precision": ratio(hits, called),
            "recall": ratio(hits, true),
            "specificity": 1 - ratio(called - hits, images - true),
            "f1": ratio(2 * hits, true + called),
            "mcc": ratio(covariance, np.sqrt(true_spread * called_spread)),
            "auroc": auroc,
            "average_precision": average_precision,
        }
        means = {
            name: defined_mean(np.where(true > 0, values, np.nan), axis=0)
            for name, values in by_class.items()
        }
        scores = {
            name: means[name] if self.positive is None else values[self.positive]
            for name, values in by_class.items()
        }
        spread = np.sqrt(true_spread.sum(axis=0) * called_spread.sum(axis=0))
        scores["mcc"] = ratio(covariance.sum(axis=0), spread)
        scores["accuracy"] = hits.sum(axis=0) / images
        scores["balanced_accuracy"] = means["recall"]
        scores["ece"] = np.abs(self._gaps @ weights).sum(axis=0) / images
        return scores | {f"class_{name}": values for name, values in by_class.items()}

    def observed(self) -> Scores:
        """The scores of the sample itself."""
        scores = self.weighted(np.ones((self.unit_count, 1)))
        return {name: values[..., 0] for name, values in scores.items()}

    def strata(self) -> np.ndarray:
        """Each unit's class, if all have just one and no class rests on one unit; else zeros."""
        held = self._true.toarray() > 0
        stratified = (held.sum(axis=0) == 1).all() and (held.sum(axis=1) != 1).all()
        return held.argmax(axis=0) * stratified

    def effective_units(self) -> Scores:
        """For each score, how many units of equal size it rests on (Kish's formula)."""

        def kish(shares: np.ndarray) -> np.ndarray:
            return ratio(shares.sum(axis=-1) ** 2, (shares**2).sum(axis=-1))

        true, called = self._true.toarray(), self._called.toarray()
        sizes = true.sum(axis=0)
        others = sizes - true
        own, rest = (part / np.maximum(part.sum(1, keepdims=True), 1) for part in (true, others))
        by_class = dict.fromkeys(CLASS_SCORES, kish(own + rest)) | {
            "precision": kish(called),
            "recall": kish(true),
            "specificity": kish(others),
            "f1": kish(true + called),
            "average_precision": kish(true),
        }
        counts = dict.fromkeys(OVERALL_SCORES, kish(own.sum(axis=0)))
        counts["accuracy"] = counts["ece"] = kish(sizes)
        if self.positive is not None:
            counts |= {name: values[self.positive] for name, values in by_class.items()}
        return counts | {f"class_{name}": values for name, values in by_class.items()}
