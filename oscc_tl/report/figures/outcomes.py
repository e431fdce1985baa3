"""Figures of survival and of numbers."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from oscc_tl.report.style import BLUE, COLUMN, GREY, legend_below, line_style, unit_square
from oscc_tl.stats.outcomes.survival import at_risk, kaplan_meier

# Curves end where fewer than this share of the patients remain, and would show mostly chance.
_LEAST_AT_RISK = 0.03
_MOST_MARKS = 3000


def _draw_survival(axes: Axes, time: np.ndarray, event: np.ndarray, style: dict[str, Any]) -> Any:
    curve, colour = kaplan_meier(time, event), style["color"]
    band = {"step": "post", "color": colour, "alpha": 0.15, "linewidth": 0}
    axes.fill_between(curve.times, curve.low, curve.high, **band)
    lost = np.isin(curve.times, time[event == 0])
    axes.plot(curve.times[lost], curve.survival[lost], "|", color=colour, ms=3.5, mew=0.5)
    return axes.step(curve.times, curve.survival, where="post", **style)[0]


def survival_figure(
    groups: Mapping[str, np.ndarray], title: str, across: str, test: str, a_year: float | None
) -> Figure:
    """Kaplan–Meier curves over their numbers at risk. Each group is its times and its events."""
    end = np.quantile(np.hstack([time for time, _ in groups.values()]), 1 - _LEAST_AT_RISK) or 1
    unit = a_year if a_year and end >= 2 * a_year else 1
    ticks = np.array(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True).tick_values(0, end / unit))
    ticks = unit * ticks[(ticks >= 0) & (ticks <= end / unit)]
    figure = Figure((COLUMN, 3.3))
    axes, counts = figure.subplots(2, height_ratios=(5.5, 1))
    lines = []
    for number, (time, event) in enumerate(groups.values()):
        lines.append(_draw_survival(axes, time, event, line_style(number)))
        for tick, left in zip(ticks, at_risk(time, ticks), strict=True):
            counts.text(tick, number, f"{left:,}", ha="center", va="center", size=7)
    span = -0.06 * end, 1.02 * end
    axes.set(xlim=span, xticks=ticks, ylim=(0, 1.03), title=title)
    axes.set(xlabel=across, ylabel="Without the event")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.text(0.03, 0.03, test, transform=axes.transAxes, size=7)
    axes.legend(lines, list(groups), loc="best")
    counts.set(xlim=span, xticks=[], ylim=(len(groups) - 0.5, -0.5))
    counts.set_yticks(range(len(groups)), list(groups), size=7)
    counts.set_title("Number at risk", size=7, pad=2)
    counts.tick_params(length=0)
    counts.spines[:].set_visible(False)
    return figure


def survival_calibration_figure(
    points: Sequence[Mapping[str, Any]], title: str, moment: str
) -> Figure:
    keys = ("predicted", "observed", "low", "high")
    predicted, observed, low, high = np.array([[p[k] for k in keys] for p in points], float).T
    figure = Figure((COLUMN, 3.1))
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.6)
    axes.vlines(predicted, low, high, color=BLUE, linewidth=0.8, alpha=0.6)
    axes.plot(predicted, observed, "o", color=BLUE)
    unit_square(axes, f"Predicted survival at {moment}", "Observed (Kaplan–Meier)")
    axes.set_title(title)
    return figure


def number_figure(
    true: np.ndarray, predicted: np.ndarray, reach: np.ndarray, title: str, name: str
) -> Figure:
    """`reach` is half of each row's interval, or NaN."""
    figure = Figure((COLUMN, 3.2))
    axes = figure.subplots()
    rows = np.random.default_rng(0).permutation(len(true))[:_MOST_MARKS]
    least, most = min(true.min(), predicted.min()), max(true.max(), predicted.max())
    ends = np.array([least, most]) + np.array([-0.04, 0.04]) * ((most - least) or 1)
    keys: dict[str, Any] = {"Exact": axes.plot(ends, ends, color=GREY, linewidth=0.6)[0]}
    if np.isfinite(mean := reach.mean()):
        band = axes.fill_between(ends, ends - mean, ends + mean, color=GREY, alpha=0.15, lw=0)
        keys[f"Interval: ± {mean:.3g}"] = band
    axes.scatter(true[rows], predicted[rows], 8, BLUE, alpha=0.6, linewidths=0)
    axes.set(xlim=ends, ylim=ends, title=title, xlabel=f"True {name}", ylabel=f"Predicted {name}")
    legend_below(figure, list(keys.values()), list(keys))
    return figure
