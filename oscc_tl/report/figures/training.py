"""What went into training, and how it went."""

from textwrap import fill

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from oscc_tl.report.blanking import blanked
from oscc_tl.report.figures.scores import draw_matrix
from oscc_tl.report.style import BLUE, COLOURS, COLUMN, RED, legend_below, line_style

_CURVES = {
    "Training": (BLUE, "--", "loss", "accuracy"),
    "Validation": (RED, "-", "val_loss", "val_accuracy"),
    "Validation, balanced": (COLOURS[2], ":", None, "val_balanced_accuracy"),
}


def learning_figure(histories: list[pd.DataFrame], best_epochs: list[int]) -> Figure:
    """One set of curves for each model: a run's own, or its folds'. A probe is epoch 0."""
    titles = ["Loss", "Accuracy"][: 1 + int(histories[0]["accuracy"].notna().any())]
    curves = dict(list(_CURVES.items())[: 1 + len(titles)])
    figure = Figure((COLUMN, 0.9 + 1.4 * len(titles)))
    panels = figure.subplots(len(titles), sharex=True, squeeze=False)[:, 0]
    width = 1.3 if len(histories) == 1 else 0.8
    for history, best in zip(histories, best_epochs, strict=True):
        for colour, dashes, *columns in curves.values():
            for axes, column in zip(panels, columns, strict=False):
                if column:
                    values = history.set_index("epoch")[column].dropna()
                    kept = np.flatnonzero(values.index == best).tolist()
                    style = {"color": colour, "linestyle": dashes, "linewidth": width}
                    axes.plot(values, marker="o", markevery=kept, **style)
    for axes, title in zip(panels, titles, strict=True):
        axes.set_ylabel(title)
        axes.grid(axis="y", linewidth=0.4)
    axes.set_xlabel("Epoch")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    keys = [Line2D([], [], color=colour, ls=dashes) for colour, dashes, *_ in curves.values()]
    keys.append(Line2D([], [], color="black", ls="", marker="o"))
    legend_below(figure, keys, [*curves, "Epoch kept"])
    return figure


def targets_figure(matrices: np.ndarray, names: list[str]) -> Figure:
    """The matrix of the last epoch, and its diagonal in every epoch."""
    epochs = np.arange(1, len(matrices) + 1)
    figure = Figure((COLUMN, 4.6))
    upper, lower = figure.subplots(2, height_ratios=(3, 2))
    texts = [f"{100 * share:.0f}" if share >= 0.005 else "" for share in matrices[-1].flat]
    draw_matrix(upper, matrices[-1], names, texts)
    upper.set_title(f"Epoch {epochs[-1]}")
    lines = [
        lower.plot(epochs, 100 * matrices[:, c, c], marker=".", **line_style(c))[0]
        for c in range(len(names))
    ]
    lower.set(title="Weight on the true class (%)", xlabel="Epoch")
    lower.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    lower.ticklabel_format(axis="y", useOffset=False)
    legend_below(figure, lines, names)
    return figure


def transforms_figure(stages: dict[str, np.ndarray]) -> Figure:
    """A row for each stage, a column for each tile."""
    tiles = np.array([[blanked(tile)[0] for tile in stage[:4]] for stage in stages.values()])
    rows, columns, side = tiles.shape[:3]
    gap = max(1, side // 30)
    spaced = np.pad(tiles, [(0, 0), (0, 0), (0, gap), (0, gap), (0, 0)], constant_values=255)
    mosaic = spaced.swapaxes(1, 2).reshape(rows * (side + gap), columns * (side + gap), 3)
    figure = Figure((COLUMN, 0.75 * COLUMN * rows / columns))
    figure.set_layout_engine("none")
    axes = figure.add_axes((0.25, 0, 0.75, 1))
    axes.imshow(mosaic, interpolation="none")
    axes.set_yticks((np.arange(rows) + 0.5) * (side + gap), [fill(stage, 13) for stage in stages])
    axes.set_xticks([])
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    return figure
