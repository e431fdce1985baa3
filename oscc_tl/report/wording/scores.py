"""Scores, intervals and p-values as text."""

import numpy as np
import pandas as pd

from oscc_tl.tasks.metrics import Metrics

SPLIT_NAMES = {
    "train": "training",
    "val": "validation",
    "calibration": "calibration",
    "test": "test",
    "external": "external",
}
BASELINE_NAMES = {
    "majority": "the majority class",
    "colour": "colour alone",
    "probe": "the probe on the tiles' mean",
    "clinical": "the clinical columns alone",
    "image": "the image alone",
    "all_tissue": "an outline of all the tissue",
    "mean_share": "always the mean share",
}
_DECIMAL_SCORES = (
    *("mcc", "auroc", "average_precision", "brier", "log_loss", "chi2"),
    *("quadratic_kappa", "spearman", "r2", "c_index", "dice", "iou", "mean_dice"),
)
# These have a unit, or no upper limit.
_MEASURES = ("mae", "hazard_ratio", "calibration_slope")


def rivals(scores: Metrics) -> dict[str, Metrics]:
    """The baselines to name beside a score. Beside clinical columns, the image alone is enough."""
    baselines = scores["baselines"]
    names = ("clinical", "image") if "image" in baselines else baselines
    return {BASELINE_NAMES[name]: baselines[name] for name in names}


def shown_median(values: pd.Series) -> str:
    """With the interquartile range."""
    if values.empty:
        return "–"
    low, middle, high = (
        np.format_float_positional(quartile, 4, fractional=False, trim="-")
        for quartile in values.quantile([0.25, 0.5, 0.75])
    )
    return f"{middle} ({low} to {high})"


def shown(value: float | None, score: str = "accuracy") -> str:
    """A score as a percentage or as a decimal, whichever is usual for it."""
    if value is None:
        return "undefined"
    if score in _MEASURES:
        return f"{value:z,.0f}" if abs(value) >= 99.95 else f"{value:z#.3g}"
    return f"{value:z.3f}" if score in _DECIMAL_SCORES else f"{value:z.1%}"


def shown_interval(interval: list[float] | None, score: str = "accuracy") -> str:
    if interval is None:
        return "no interval"
    return f"{shown(interval[0], score).rstrip('%')} to {shown(interval[1], score)}"


def shown_p(p: float | None) -> str:
    if p is None:
        return "undefined"
    return "< 0.001" if p < 0.001 else f"{p:.3f}"


def score_line(title: str, scores: Metrics, name: str, note: str = "") -> str:
    line = f"{title:<18}{shown(scores[name], name):>9}  "
    if scores[name] is None:
        return line + scores.get("undefined", {}).get(name, note)
    interval = f"({shown_interval(scores['intervals'][name], name)})"
    return f"{line}{interval:<18}{note}".rstrip()
