"""A study's figure: a line for each arm, with its score beside its difference, then its costs."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from oscc_tl.report.style import BLUE, COLUMN, GREY, RED, figure_style, fits, save_figure
from oscc_tl.runs.comparing.differences import Estimate
from oscc_tl.studies.design import Arm, Study, short_model
from oscc_tl.studies.findings import UNDECIDED, Finding
from oscc_tl.studies.tables import HEADINGS

_LONGEST_LABEL = 40


def arm_labels(study: Study) -> list[str]:
    def words(arm: Arm) -> list[str]:
        forms = {"model": short_model, "fraction": "{:g} frozen".format}
        return [forms.get(key, str)(value) for key, value in arm.columns.items()]

    one_family = len({arm.family for arm in study.arms}) == 1
    labels = [", ".join(words(arm)[-1:] if one_family else words(arm)) for arm in study.arms]
    return [
        label if fits(label, _LONGEST_LABEL) and labels.count(label) == 1 else f"Arm {number}"
        for number, label in enumerate(labels, 1)
    ]


def _interval(axes: Axes, line: int, estimate: Estimate, colour: str) -> None:
    value, low, high = 100 * np.array(estimate, float)
    axes.plot([low, high], [line, line], color=colour)
    axes.plot(value, line, "o", color=colour)


def _draw_score(left: Axes, right: Axes, findings: Sequence[Finding], paired: bool) -> None:
    score = findings[0].score
    right.axvline(0, color=GREY, linewidth=0.8, linestyle="--")
    for line, finding in enumerate(findings):
        seeds = 100 * np.array(finding.seeds, float)
        left.plot(seeds, np.full(len(seeds), line + 0.25), "|", color=GREY)
        _interval(left, line, finding.estimate, BLUE)
        if finding.difference:
            colour = BLUE if finding.verdict.startswith(UNDECIDED) else RED
            _interval(right, line, finding.difference, colour)
        verdict = finding.verdict.replace(": ", ":\n")
        right.text(1.03, line, verdict, transform=right.get_yaxis_transform(), va="center")
    left.set_xlabel(f"{HEADINGS[score]}, %")
    right.set_xlabel(f"{'Paired' if paired else 'Unpaired'} difference from the reference, points")


def _draw_cost(axes: Axes, study: Study, results: pd.DataFrame, cost: str) -> None:
    keys = [results[key] for key in study.arms[0].columns]
    means = results[cost].astype(float).groupby(keys, sort=False).mean()
    axes.barh(range(len(means)), means.fillna(0), 0.5, color=GREY)
    for line in np.flatnonzero(means.isna()).tolist():
        axes.text(0.01, line, "not measured", transform=axes.get_yaxis_transform(), va="center")
    if means.isna().all():
        axes.set_xticks([])
    axes.set_xlabel(HEADINGS[cost])
    if cost.endswith("parameters"):
        axes.xaxis.set_major_formatter(EngFormatter())


def write_figure(
    out: Path, study: Study, findings: Sequence[Finding], results: pd.DataFrame, dpi: int
) -> None:
    rows, labels = len(study.scores) + bool(study.costs), arm_labels(study)
    with figure_style():
        figure = Figure((2 * COLUMN, 0.2 + rows * (0.55 + 0.24 * len(labels))))
        grid = figure.subplots(rows, 2, sharey=True, squeeze=False)
        for score, (left, right) in zip(study.scores, grid, strict=False):
            _draw_score(left, right, [f for f in findings if f.score == score], study.paired)
        for cost, axes in zip(study.costs, grid[-1], strict=False):
            _draw_cost(axes, study, results, cost)
        grid[0, 0].set_yticks(range(len(labels)), labels)
        grid[0, 0].set_ylim(len(labels) - 0.4, -0.6)
        grid[0, 0].set_title("Lines are 95% intervals; ticks are seeds")
        save_figure(figure, out, study.name, dpi)
