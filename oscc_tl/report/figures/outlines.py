"""Figures of outlines: how the shares agree, and examples."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke
from matplotlib.ticker import PercentFormatter

from oscc_tl.report.outline_pictures import DRAWN, GIVEN
from oscc_tl.report.style import BLUE, COLUMN, GREY, RED, legend_below
from oscc_tl.stats.outcomes.overlap import limits_of_agreement

_MOST_MARKS = 3000


class Example(NamedTuple):
    title: str
    # Both are square, whatever the picture's own width and height.
    picture: np.ndarray
    lines: np.ndarray
    size: np.ndarray


def agreement_figure(given: np.ndarray, measured: np.ndarray, title: str, name: str) -> Figure:
    """Bland and Altman's plot."""
    figure = Figure((COLUMN, 3.0))
    axes, off = figure.subplots(), measured - given
    rows = np.random.default_rng(0).permutation(len(off))[:_MOST_MARKS]
    axes.axhline(0, color=GREY, linewidth=0.6)
    axes.scatter((given + measured)[rows] / 2, off[rows], 8, BLUE, alpha=0.6, linewidths=0)
    keys = {f"Bias: {np.nanmean(off):z.1%}": axes.axhline(np.nanmean(off), color=RED, lw=1)}
    if np.isfinite(limits := limits_of_agreement(off)).all():
        lines = [axes.axhline(limit, color=RED, lw=0.8, linestyle="--") for limit in limits]
        keys["Limits: {:z.1%} to {:z.1%}".format(*limits)] = lines[0]
    axes.set(xlim=(-0.02, 1.02), title=title, ylabel="The model's less the outlined")
    axes.set_xlabel(f"Share of {name}: the mean of the two")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    legend_below(figure, list(keys.values()), list(keys))
    return figure


def examples_figure(examples: Sequence[Example]) -> Figure:
    width = min(COLUMN * len(examples), 2 * COLUMN)
    tallest = min(max(example.size[1] / example.size[0] for example in examples), 1.5)
    figure = Figure((width, width / len(examples) * tallest + 0.55))
    panels = figure.subplots(1, len(examples), squeeze=False)[0]
    for axes, (title, picture, lines, (across, down)) in zip(panels, examples, strict=True):
        # The lines' colours are multiplied by their opacity already.
        both = picture * (1 - lines[..., 3:] / 255) + lines[..., :3]
        axes.imshow(both.clip(0, 255).astype("uint8"), extent=(0, across, down, 0))
        axes.set_title(title, size=7.5)
        axes.set_axis_off()
    edge = [withStroke(linewidth=3, foreground="#1e1e1e")]
    keys = [
        Line2D([], [], color=tuple(np.divide(c, 255)), path_effects=edge) for c in (GIVEN, DRAWN)
    ]
    legend_below(figure, keys, ["Outlined", "The model's"])
    return figure
