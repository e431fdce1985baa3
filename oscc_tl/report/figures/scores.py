"""How well a model tells the classes apart."""

from collections.abc import Sequence
from dataclasses import dataclass
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE
from sklearn.metrics import precision_recall_curve, roc_curve
from threadpoolctl import threadpool_limits

from oscc_tl.report.run_view import Level
from oscc_tl.report.style import COLUMN, GREY, legend_below, line_style, point_style, unit_square
from oscc_tl.report.wording.scores import shown, shown_interval
from oscc_tl.runs.predictions import FeatureSample
from oscc_tl.stats.roc import roc_band
from oscc_tl.stats.scores import ratio

# Beyond these, a column has no room for two lines in a cell, for a number, or for names.
_MOST_WITH_SHARES, _MOST_WITH_NUMBERS, _MOST_WITH_NAMES = 5, 9, 24
_LONGEST_ACROSS = 12
_MOST_BANDS = 10
_FEWEST_FOR_TSNE = 10


@dataclass
class RocCurve:
    label: str
    false_positive_rates: Sequence[float]
    sensitivities: Sequence[float]
    # False positive rates, and the lower and upper sensitivity at each.
    band: Sequence[Any] | None


def roc_label(name: str, auroc: float | None, interval: list[float] | None) -> str:
    within = f" ({shown_interval(interval, 'auroc')})" if interval else ""
    return f"{name}: AUROC {shown(auroc, 'auroc')}{within}"


def draw_matrix(axes: Axes, shares: np.ndarray, names: list[str], texts: list[str]) -> None:
    """A class-by-class matrix of shares from 0 to 1, with a text in each cell that has room."""
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="none", aspect="auto")
    if len(names) <= _MOST_WITH_NAMES:
        across = names
        # Long names would leave the cells no room, so they stand once, with a number.
        if max(map(len, names)) > _LONGEST_ACROSS:
            across = [str(number) for number in range(1, len(names) + 1)]
            width = 16 if len(names) <= _MOST_WITH_NUMBERS else 30
            names = [fill(f"{n}. {name}", width) for n, name in enumerate(names, 1)]
        slanted = len(names) * max(map(len, across)) > 28
        angle, side = (45, "right") if slanted else (0, "center")
        axes.set_xticks(range(len(names)), across, rotation=angle, ha=side, rotation_mode="anchor")
        axes.set_yticks(range(len(names)), names)
    axes.tick_params(length=0, labelsize=7)
    axes.spines[:].set_visible(False)
    if len(names) > _MOST_WITH_NUMBERS:
        axes.figure.colorbar(axes.images[0], format=PercentFormatter(1), shrink=0.7)
        return
    size = max(6, min(9, 27 / len(names)))
    for ((row, column), share), text in zip(np.ndenumerate(shares), texts, strict=True):
        colour = "white" if share > 0.55 else "black" if share > 0 else GREY
        axes.text(
            column, row, text, color=colour, size=size, ha="center", va="center", in_layout=False
        )


def confusion_figure(level: Level, names: list[str]) -> Figure:
    confusion = np.array(level.scores["confusion_matrix"])
    shares = ratio(confusion, confusion.sum(axis=1, keepdims=True))
    texts = [
        f"{number:,}\n{share:.1%}"
        if len(names) <= _MOST_WITH_SHARES and np.isfinite(share)
        else str(number)
        for number, share in zip(confusion.flat, shares.flat, strict=True)
    ]
    figure = Figure((COLUMN, 3.3))
    axes = figure.subplots()
    draw_matrix(axes, shares, names, texts)
    axes.set(title=level.figure_title, xlabel="Predicted", ylabel="True")
    return figure


def _drawn_classes(level: Level, positive: int | None) -> list[int]:
    present = np.unique(level.part.labels).tolist()
    return [] if len(present) < 2 else present if positive is None else [positive]


def curve_of(
    name: str, own: dict[str, Any], member: np.ndarray, scores: np.ndarray, units: np.ndarray | None
) -> RocCurve:
    """`own` has its AUROC and that one's interval. Without `units` there is no band."""
    label = roc_label(name, own["auroc"], own["intervals"]["auroc"])
    alarms, found, _ = roc_curve(member, scores)
    return RocCurve(
        label, alarms, found, None if units is None else roc_band(member, scores, units)
    )


def roc_curves(level: Level, names: list[str], positive: int | None) -> list[RocCurve]:
    """Of the positive class, or of each class against the rest."""
    part, drawn, curves = level.part, _drawn_classes(level, positive), []
    by_class = list(level.scores["per_class"].values())
    for number in drawn:
        member, scores = part.labels == number, part.answers[:, number]
        own = by_class[number] if positive is None else level.scores
        units = part.units if len(drawn) <= _MOST_BANDS else None
        curves.append(curve_of(names[number], own, member, scores, units))
    return curves


def _draw_roc(axes: Axes, curves: list[RocCurve]) -> list[Line2D]:
    lines = []
    for number, curve in enumerate(curves):
        style = line_style(number)
        if curve.band is not None:
            opacity = min(0.2, 0.26 / len(curves))
            rates, low, high = curve.band
            axes.fill_between(rates, low, high, color=style["color"], alpha=opacity, linewidth=0)
        lines += axes.plot(curve.false_positive_rates, curve.sensitivities, **style)
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.6)
    unit_square(axes, "False positive rate", "True positive rate")
    return lines


def roc_figure(curves: list[RocCurve], title: str) -> Figure | None:
    if not curves:
        return None
    figure = Figure((COLUMN, 3.1))
    axes = figure.subplots()
    legend_below(figure, _draw_roc(axes, curves), [curve.label for curve in curves])
    axes.set_title(title)
    return figure


def roc_and_precision_figure(
    level: Level, curves: list[RocCurve], positive: int | None
) -> Figure | None:
    if not curves:
        return None
    figure, part = Figure((COLUMN, 5.2)), level.part
    roc, recall = figure.subplots(2)
    legend_below(figure, _draw_roc(roc, curves), [curve.label for curve in curves])
    for place, number in enumerate(_drawn_classes(level, positive)):
        member, scores = part.labels == number, part.answers[:, number]
        precisions, recalls, _ = precision_recall_curve(member, scores, drop_intermediate=True)
        recall.plot(recalls, precisions, drawstyle="steps-post", **line_style(place))
    if positive is not None:
        recall.axhline(np.mean(part.labels == positive), color=GREY, linewidth=0.6)
    roc.set_title(level.figure_title)
    unit_square(recall, "Recall", "Precision")
    return figure


def draw_tsne(axes: Axes, sample: FeatureSample, names: list[str]) -> dict[str, Any]:
    """Gives each class's marks by its name, and nothing if the points are too few or all alike."""
    features, labels = sample.features.astype(np.float32), sample.feature_labels
    axes.set(xticks=[], yticks=[], xlabel="t-SNE 1", ylabel="t-SNE 2")
    if len(features) < _FEWEST_FOR_TSNE or features.shape[1] < 2 or not np.ptp(features, 0).any():
        return {}
    reduced = PCA(min(30, *features.shape), random_state=0).fit_transform(features)
    perplexity = min(30, (len(features) - 1) / 3)
    tsne = TSNE(perplexity=perplexity, max_iter=400, angle=0.8, random_state=0)
    # With so few points, more threads only wait for each other.
    with threadpool_limits(1):
        x, y = tsne.fit_transform(reduced / reduced.std()).T
    style: dict[str, Any] = {"alpha": 0.8, "linewidths": 0}
    return {
        names[c]: axes.scatter(x[labels == c], y[labels == c], 9, **style | point_style(c))
        for c in np.unique(labels)
    }


def tsne_figure(sample: FeatureSample, names: list[str]) -> Figure | None:
    figure = Figure((COLUMN, 3.1))
    if not (marks := draw_tsne(figure.subplots(), sample, names)):
        return None
    legend_below(figure, [*marks.values()], [*marks])
    return figure
