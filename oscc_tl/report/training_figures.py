"""Figures of what went into training, and how it went."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from oscc_tl.report.score_figures import draw_matrix, write_cells
from oscc_tl.report.style import BLUE, COLOURS, RED, line_style

_CURVES = {
    "Training": (BLUE, "--", "loss", "accuracy"),
    "Validation": (RED, "-", "val_loss", "val_accuracy"),
    "Validation, balanced": (COLOURS[2], ":", None, "val_balanced_accuracy"),
}


def learning_figure(histories: list[pd.DataFrame], best_epochs: list[int]) -> Figure:
    """One set of curves for each model: a run's own, or its folds'."""
    figure = Figure((10, 3.7))
    panels = figure.subplots(1, 2)
    width = 1.8 if len(histories) == 1 else 1.1
    for history, best in zip(histories, best_epochs, strict=True):
        kept = np.flatnonzero(history["epoch"] == best).tolist()
        for colour, dashes, *columns in _CURVES.values():
            for axes, column in zip(panels, columns, strict=True):
                if column:
                    style = {"color": colour, "linestyle": dashes, "linewidth": width}
                    axes.plot(
                        history["epoch"], history[column], marker="o", markevery=kept, **style
                    )
    for axes, title in zip(panels, ("Loss", "Accuracy"), strict=True):
        axes.set(title=title, xlabel="Epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.grid(axis="y", linewidth=0.4)
    keys = [Line2D([], [], color=colour, ls=dashes) for colour, dashes, *_ in _CURVES.values()]
    keys.append(Line2D([], [], color="black", ls="", marker="o"))
    figure.legend(keys, [*_CURVES, "Epoch kept"], loc="outside lower center", ncols=4)
    return figure


def targets_figure(matrices: np.ndarray, names: list[str]) -> Figure:
    """The matrix in its first, middle and last epoch of use, and its diagonal in every epoch."""
    count, epochs = len(names), np.arange(1, len(matrices) + 1)
    used = epochs[~np.isclose(matrices, np.eye(count)).all(axis=(1, 2))]
    used = used if len(used) else epochs[-1:]
    chosen = np.unique(used[[0, len(used) // 2, -1]])
    height = 2.6 if count <= 3 else 3.5
    figure = Figure((10, height + 2.6))
    grid = figure.add_gridspec(2, height_ratios=(height, 2.6))
    upper, lower = figure.add_subfigure(grid[0]), figure.add_subfigure(grid[1])
    panels = upper.subplots(1, len(chosen), sharey=True, squeeze=False)[0]
    for axes, epoch in zip(panels, chosen, strict=True):
        matrix = matrices[epoch - 1]
        draw_matrix(axes, matrix, names)
        axes.set(title=f"Epoch {epoch}", box_aspect=0.7 if count <= 3 else None)
        if count <= 10:
            texts = [f"{100 * share:.0f}" if share >= 0.005 else "" for share in matrix.flat]
            write_cells(axes, matrix, texts, min(11, 60 / count))
    axes = lower.subplots()
    lines = [
        axes.plot(epochs, 100 * matrices[:, c, c], marker=".", **line_style(c))[0]
        for c in range(count)
    ]
    axes.set(title="Weight on the true class (%)", xlabel="Epoch")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.ticklabel_format(axis="y", useOffset=False)
    lower.legend(lines, names, loc="outside right center", ncols=1 + count // 12)
    return figure


def transforms_figure(stages: dict[str, np.ndarray]) -> Figure:
    """A row for each stage, a column for each tile."""
    tiles = np.stack(list(stages.values()))
    rows, columns, side = tiles.shape[:3]
    gap = max(1, side // 30)
    spaced = np.pad(tiles, [(0, 0), (0, 0), (0, gap), (0, gap), (0, 0)], constant_values=255)
    mosaic = spaced.swapaxes(1, 2).reshape(rows * (side + gap), columns * (side + gap), 3)
    inches = min(1.4, 8.5 / columns)
    figure = Figure((1.5 + inches * columns, 0.1 + inches * rows))
    axes = figure.subplots()
    axes.imshow(mosaic, interpolation="none")
    axes.set_yticks((np.arange(rows) + 0.5) * (side + gap), list(stages))
    axes.set_xticks([])
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    return figure
