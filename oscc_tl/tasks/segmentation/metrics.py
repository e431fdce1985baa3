"""Dice and IoU, and the agreement between measured and outlined shares."""

from collections.abc import Mapping

import numpy as np

from oscc_tl.stats.outcomes.overlap import (
    OVERLAP_LIMITS,
    all_called,
    dice_of_each,
    limits_of_agreement,
    overlap_scores,
    shares_of_each,
)
from oscc_tl.stats.outcomes.resampling import Weighted, resample
from oscc_tl.tasks.metrics import Metrics
from oscc_tl.tasks.outcome.metrics import OutcomeMetrics
from oscc_tl.tasks.predictions import Predictions
from oscc_tl.tasks.segmentation.task import DICE, OUTLINED, Segmentation


def overlaps_of(part: Predictions) -> np.ndarray:
    assert part.overlaps is not None
    return part.overlaps


def agreement_columns(overlaps: np.ndarray) -> dict[str, np.ndarray]:
    """Of the first class, for a table."""
    columns = {OUTLINED: shares_of_each(overlaps)[0], DICE: dice_of_each(overlaps)}
    return {name: values[:, 0].round(7) for name, values in columns.items()}


def examples_of(part: Predictions) -> dict[str, int]:
    """The rows with the best, the median and the worst Dice, among those that have the first class.

    Of those that lack it, the one in which the model drew the most.
    """
    overlaps = overlaps_of(part)
    given, drawn = overlaps[:, 0].sum(axis=1), overlaps[..., 0].sum(axis=1)
    order = np.argsort(-dice_of_each(overlaps)[:, 0], kind="stable")
    found = {}
    if len(order := order[given[order] > 0]):
        found = {"Best": order[0], "Median": order[len(order) // 2], "Worst": order[-1]}
    if (invented := drawn * (given == 0)).any():
        found["Worst without any"] = invented.argmax()
    # Among one or two rows, a row has one title.
    titles = {int(row): title for title, row in found.items()}
    return {title: row for row, title in titles.items()}


class SegmentationMetrics(OutcomeMetrics[Segmentation]):
    limits, undefined = OVERLAP_LIMITS, "neither the outlines nor the model have that class"

    @property
    def titles(self) -> Mapping[str, str]:
        titles = {"dice": "Dice", "iou": "IoU"}
        titles |= {"share_error": "Error in share", "share_bias": "Bias in share"}
        return titles | ({"mean_dice": "Mean Dice"} if self.task.width > 2 else {})

    @property
    def key_scores(self) -> list[str]:
        return [name for name in self.titles if name != "share_bias"]

    def weighted(self, part: Predictions, answers: np.ndarray) -> Weighted:
        return overlap_scores(overlaps_of(part), part.units, 0)

    def _only(self, part: Predictions, scores: Weighted, *names: str) -> Metrics:
        result = resample(scores, part.units, self.limits)
        intervals = {name: result.interval(name) for name in names}
        return {name: result.observed[name] for name in names} | {"intervals": intervals}

    def scores(self, part: Predictions) -> Metrics:
        overlaps, units = overlaps_of(part), part.units
        given, measured = shares_of_each(overlaps)
        everything = overlap_scores(all_called(overlaps, 0), units, 0)
        usual = overlap_scores(overlaps, units, 0, np.nanmean(given[:, 0], keepdims=True))
        baselines = {
            "all_tissue": self._only(part, everything, "dice", "iou"),
            "mean_share": self._only(part, usual, "share_error"),
        }
        gain, *ends = self.resampled(part).difference(
            resample(everything, units, self.limits), "dice"
        )
        baselines["all_tissue"]["model_gain"] = gain
        baselines["all_tissue"]["intervals"]["model_gain"] = ends
        of_a_class = ("dice", "iou", "share_error", "share_bias")
        classes = {
            name: self._only(part, overlap_scores(overlaps, units, number), *of_a_class)
            | {OUTLINED: np.nanmean(given[:, number])}
            for number, name in enumerate(self.task.classes)
        }
        return self.overall(part) | {
            "limits_of_agreement": limits_of_agreement((measured - given)[:, 0]),
            "per_class": classes,
            "baselines": baselines,
        }
