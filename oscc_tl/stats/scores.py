"""Classification scores for many weightings of the groups at once.

scikit-learn takes one weighting a call, which is too slow for a bootstrap. Here each score is a
function of sums over groups, so a thousand weightings are a few matrix products. The tests hold
these scores equal to scikit-learn's. An undefined score is NaN.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from oscc_tl.stats.calibration import BINS, bin_of, confidence_in

CLASS_SCORES = (
    *("precision", "recall", "specificity", "npv", "f1", "mcc"),
    *("auroc", "average_precision"),
)
OVERALL_SCORES = ("accuracy", "balanced_accuracy", *CLASS_SCORES, "ece")
# An overall score has one value for each weighting; "class_" + name has a row for each class.
ScoreArrays = dict[str, np.ndarray]
# Up to this many units, a dense product is quicker than a sparse one.
_MOST_UNITS_WHEN_DENSE = 64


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


def effective_count(sizes: np.ndarray) -> np.ndarray:
    """How many units of equal size these are worth (Kish's formula). Units are the last axis."""
    return ratio(sizes.sum(axis=-1) ** 2, (sizes**2).sum(axis=-1))


class Counts(NamedTuple):
    """Each class against the rest. Classes are the first axis."""

    hits: np.ndarray
    misses: np.ndarray
    false_alarms: np.ndarray
    rejections: np.ndarray

    def scores(self) -> ScoreArrays:
        """Each class's scores, and the MCC of the whole confusion matrix."""
        hits, misses, false_alarms, rejections = self
        true, others = hits + misses, false_alarms + rejections
        called, cleared = hits + false_alarms, misses + rejections
        covariance = hits * rejections - misses * false_alarms
        spread = (true * others).sum(axis=0) * (called * cleared).sum(axis=0)
        # Without both sides these would be 0 or 1, whatever the model.
        both = true * others > 0
        return {
            "class_precision": ratio(hits, called * both),
            "class_recall": ratio(hits, true),
            "class_specificity": ratio(rejections, others),
            "class_npv": ratio(rejections, cleared * both),
            "class_f1": ratio(2 * hits, (true + called) * both),
            "class_mcc": ratio(covariance, np.sqrt(true * others * called * cleared)),
            "mcc": ratio(covariance.sum(axis=0), np.sqrt(spread)),
        }


class Tally:
    """One set of predictions, summed over each unit.

    With a positive class, precision and its kin are that class's. Otherwise they are the mean
    over the classes that have that score. No mean over classes is defined if a class is absent.
    """

    def __init__(
        self,
        labels: np.ndarray,
        probabilities: np.ndarray,
        units: np.ndarray,
        positive: int | None,
        calls: np.ndarray | None = None,
        repeats: np.ndarray | None = None,
    ) -> None:
        """Without `calls`, the most probable class is called. ECE is that of the call.

        `repeats` number each row's training. Each has bins of its own, or one that is too sure
        would cancel one that is too unsure.
        """
        self.labels, self.units, self.positive = labels, units, positive
        self.predicted = probabilities.argmax(axis=1) if calls is None else calls
        confidence = confidence_in(self.predicted, probabilities).astype(np.float64)
        self.classes, self.unit_count = probabilities.shape[1], int(units.max()) + 1
        right = self.predicted == labels
        # Classes × units.
        self.true = self._sums(labels, self.classes)
        self.others = self.true.sum(axis=0) - self.true
        hits = self._sums(labels, self.classes, right)
        false_alarms = self._sums(self.predicted, self.classes, ~right)
        self.counts = Counts(hits, self.true - hits, false_alarms, self.others - false_alarms)
        # Bins × units: how many more images are right than their confidence promises.
        repeats = np.zeros(1, int) if repeats is None else repeats
        bins, count = bin_of(confidence) + BINS * repeats, BINS * (int(repeats.max()) + 1)
        self.gaps = self._sums(bins, count, right - confidence)
        self._rankings = [self._ranking(p, labels == c) for c, p in enumerate(probabilities.T)]

    def _sums(self, cells: np.ndarray, size: int, values: np.ndarray | None = None) -> np.ndarray:
        """Cells × units: the sum of the images' values, or their count."""
        sums = np.bincount(cells * self.unit_count + self.units, values, size * self.unit_count)
        return sums.reshape(size, self.unit_count).astype(np.float64)

    def _ranking(self, scores: np.ndarray, member: np.ndarray) -> np.ndarray | sparse.csr_array:
        """Units' counts at each of the members' scores, falling: members, others passed, tied."""
        # The last level collects the others that score below every member.
        levels = np.append(np.unique(-scores[member]), np.inf)
        level = np.searchsorted(levels, -scores)
        tied = ~member & (levels[level] == -scores)
        cells = np.append(level + len(levels) * ~member, level[tied] + 2 * len(levels))
        places = cells, np.append(self.units, self.units[tied])
        shape = 3 * len(levels), self.unit_count
        table = sparse.coo_array((np.ones(len(cells), np.float32), places), shape=shape)
        return table.toarray() if self.unit_count <= _MOST_UNITS_WHEN_DENSE else table.tocsr()

    def _areas(self, weights: np.ndarray) -> ScoreArrays:
        aurocs, average_precisions = [], []
        for ranking in self._rankings:
            members, others, tied = (ranking @ weights).reshape(3, -1, weights.shape[1])
            found, false_alarms = members.cumsum(axis=0), others.cumsum(axis=0)
            lost_pairs = np.einsum("lw,lw->w", members, false_alarms - tied / 2)
            aurocs.append(1 - ratio(lost_pairs, found[-1] * false_alarms[-1]))
            false_share = false_alarms / np.maximum(found + false_alarms, 1e-30)
            lost = np.einsum("lw,lw->w", members, false_share)
            average_precisions.append(1 - ratio(lost, found[-1] * (false_alarms[-1] > 0)))
        return {
            "class_auroc": np.array(aurocs, np.float64),
            "class_average_precision": np.array(average_precisions, np.float64),
        }

    def weighted_counts(self, weights: np.ndarray) -> Counts:
        return Counts(*(table @ weights for table in self.counts))

    def weighted(self, weights: np.ndarray) -> ScoreArrays:
        """`weights` is units × weightings: how many times each unit counts."""
        counts = self.weighted_counts(weights)
        images = (counts.hits + counts.misses).sum(axis=0)
        scores = counts.scores() | self._areas(weights)
        scores["accuracy"] = counts.hits.sum(axis=0) / images
        scores["balanced_accuracy"] = scores["class_recall"].mean(axis=0)
        scores["ece"] = np.abs(self.gaps @ weights).sum(axis=0) / images
        for name in set(CLASS_SCORES) - {"mcc"}:
            values = scores[f"class_{name}"]
            mean = np.where(self.true.any(axis=1).all(), defined_mean(values, axis=0), np.nan)
            scores[name] = mean if self.positive is None else values[self.positive]
        return scores

    def observed(self) -> ScoreArrays:
        """The scores of the sample itself."""
        scores = self.weighted(np.ones((self.unit_count, 1)))
        return {name: values[..., 0] for name, values in scores.items()}

    def effective_units(self) -> ScoreArrays:
        """For each score, how many units of equal size it rests on."""
        true, others, counts = self.true, self.others, self.counts
        own, rest = (part / np.maximum(part.sum(1, keepdims=True), 1) for part in (true, others))
        by_class = dict.fromkeys(CLASS_SCORES, effective_count(own + rest)) | {
            "precision": effective_count(counts.hits + counts.false_alarms),
            "recall": effective_count(true),
            "specificity": effective_count(others),
            "npv": effective_count(counts.misses + counts.rejections),
            "average_precision": effective_count(true),
        }
        units = dict.fromkeys(OVERALL_SCORES, effective_count(own.sum(axis=0)))
        units["accuracy"] = units["ece"] = effective_count(true.sum(axis=0))
        if self.positive is not None:
            units |= {name: values[self.positive] for name, values in by_class.items()}
        return units | {f"class_{name}": values for name, values in by_class.items()}
