"""The CPLS paper's pictures of each loss: a reliability diagram, and a t-SNE map."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from oscc_tl.report.figures.scores import draw_tsne
from oscc_tl.report.style import (
    BLUE,
    COLUMN,
    GREY,
    RED,
    figure_names,
    figure_style,
    save_figure,
    unit_square,
)
from oscc_tl.runs.predictions import read_feature_sample, read_predictions
from oscc_tl.stats.calibration import confidence_in, probabilities_of, reliability
from oscc_tl.studies.design import Study
from oscc_tl.studies.figure import arm_labels
from oscc_tl.studies.planning import Run
from oscc_tl.tasks.predictions import Predictions

NAME = "diagrams"
_ARMS_IN_A_ROW = 4


def _draw_reliability(axes: Axes, seeds: Sequence[Predictions]) -> None:
    labels = np.concatenate([part.labels for part in seeds])
    calls = np.concatenate([part.calls for part in seeds])
    stages = {
        "Before the temperature": ([probabilities_of(part.logits) for part in seeds], RED, "s"),
        "After it": ([part.answers for part in seeds], BLUE, "o"),
    }
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.6)
    for stage, (each, colour, marker) in stages.items():
        confidence = confidence_in(calls, np.concatenate(each))
        means, accuracies, sizes = reliability(confidence, calls == labels)
        areas = 4 + 40 * np.sqrt(sizes / sizes.sum())
        axes.scatter(means, accuracies, areas, colour, marker=marker, alpha=0.8, label=stage)
    unit_square(axes, "Confidence", "Accuracy")


def write_diagrams(out: Path, study: Study, runs: Sequence[Run]) -> None:
    """A diagram pools the seeds' test cases. A map is of the first seed's."""
    across = min(len(study.arms), _ARMS_IN_A_ROW)
    down = -(-len(study.arms) // across)
    with figure_style():
        figure = Figure((2 * COLUMN, 0.7 + 3.5 * down))
        grid = figure.subplots(2 * down, across, squeeze=False)
        places = list(zip(grid[::2].flat, grid[1::2].flat, strict=True))
        keys: dict[str, Any] = {}
        for arm, label, (upper, lower) in zip(study.arms, arm_labels(study), places, strict=False):
            folders = [run.folder for run in runs if run.arm is arm]
            seeds = [read_predictions(folder).of_split("test") for folder in folders]
            _draw_reliability(upper, seeds)
            upper.set_title(label)
            names = figure_names(seeds[0].task.classes)
            classes = draw_tsne(lower, read_feature_sample(folders[0]), names)
            marks, stages = upper.get_legend_handles_labels()
            keys |= dict(zip(stages, marks, strict=True)) | classes
        for axes in np.ravel(places[len(study.arms) :]):
            axes.set_visible(False)
        figure.legend([*keys.values()], [*keys], loc="outside lower center", ncols=5, frameon=False)
        save_figure(figure, out, NAME, runs[0].settings.dpi)
