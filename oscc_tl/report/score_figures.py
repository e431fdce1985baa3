"""Figures of a model's predictions on held-out images."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE
from sklearn.metrics import precision_recall_curve, roc_curve
from threadpoolctl import threadpool_limits

from oscc_tl.report.style import BLUE, GREY, RED, line_style, point_style
from oscc_tl.runs.metrics import Metrics
from oscc_tl.runs.predictions import FeatureSample, Predictions
from oscc_tl.runs.verdict import shown
from oscc_tl.stats.calibration import BINS, bin_of, probabilities_of, reliability
from oscc_tl.stats.decisions import referral_curve
from oscc_tl.stats.scores import ratio

_MOST_CLASSES_WITH_NUMBERS = 12
_FEWEST_FOR_TSNE = 10


def draw_matrix(axes: Axes, shares: np.ndarray, names: list[str]) -> None:
    """A class-by-class matrix of shares from 0 to 1."""
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="none", aspect="auto")
    slanted = sum(map(len, names)) > 24
    angle, side = (40, "right") if slanted else (0, "center")
    axes.set_xticks(range(len(names)), names, rotation=angle, ha=side, rotation_mode="anchor")
    axes.set_yticks(range(len(names)), names)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def write_cells(axes: Axes, shares: np.ndarray, texts: list[str], size: float) -> None:
    for ((row, column), share), text in zip(np.ndenumerate(shares), texts, strict=True):
        colour = "white" if share > 0.55 else "black" if share > 0 else GREY
        axes.text(
            column, row, text, ha="center", va="center", color=colour, size=size, in_layout=False
        )


def confusion_figure(confusion: np.ndarray, names: list[str]) -> Figure:
    count = len(names)
    figure = Figure((7.5, 3.2) if count <= 3 else (10, 4.6))
    shares = ratio(confusion, confusion.sum(axis=1, keepdims=True))
    panels = {
        "Images": [f"{number:,}" for number in confusion.flat],
        "% of each true class": ["–" if np.isnan(s) else f"{100 * s:.1f}" for s in shares.flat],
    }
    for axes, (title, texts) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        draw_matrix(axes, shares, names)
        axes.set(title=title, xlabel="Predicted", ylabel="True")
        if count <= _MOST_CLASSES_WITH_NUMBERS:
            write_cells(axes, shares, texts, min(12, 66 / count))
    if count > _MOST_CLASSES_WITH_NUMBERS:
        figure.delaxes(figure.axes[0])
        axes.set_subplotspec(figure.add_gridspec()[0])
        figure.set_size_inches(10, 9)
        figure.colorbar(axes.images[0], format=PercentFormatter(1), shrink=0.6)
    return figure


def curves_figure(part: Predictions, names: list[str], positive: int | None) -> Figure | None:
    """ROC and precision-recall curves of the positive class, or of each class against the rest."""
    present = np.unique(part.labels)
    if len(present) < 2:
        return None
    figure = Figure((10, 4.2))
    roc, recall = figure.subplots(1, 2)
    drawn, lines = present if positive is None else [positive], []
    for number in drawn:
        member, scores = part.labels == number, part.probabilities[:, number]
        style = line_style(number if positive is None else 0)
        lines += roc.plot(*roc_curve(member, scores)[:2], **style)
        precisions, recalls, _ = precision_recall_curve(member, scores, drop_intermediate=True)
        recall.plot(recalls, precisions, drawstyle="steps-post", **style)
    roc.plot([0, 1], [0, 1], color=GREY, linewidth=0.7)
    if positive is not None:
        recall.axhline(np.mean(part.labels == positive), color=GREY, linewidth=0.7)
    roc.set(title="ROC", xlabel="1 − specificity", ylabel="Sensitivity")
    recall.set(title="Precision and recall", xlabel="Recall", ylabel="Precision")
    for axes in (roc, recall):
        axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    figure.legend(lines, [names[number] for number in drawn], loc="outside right center")
    return figure


def reliability_figure(part: Predictions, scores: Metrics) -> Figure:
    figure = Figure((10, 4.8))
    columns = figure.subplots(2, 2, sharex=True, sharey="row", height_ratios=(4, 1)).T
    stages = {
        f"Before temperature: ECE {shown(scores['ece_before_temperature'])}": (np.ones(1), RED),
        f"After temperature: ECE {shown(scores['ece'])}": (part.temperature, BLUE),
    }
    lowest = np.floor(BINS / part.logits.shape[1]) / BINS
    for (top, bottom), (title, (temperature, colour)) in zip(columns, stages.items(), strict=True):
        confidence = probabilities_of(part.logits, temperature).max(axis=1)
        means, accuracies, sizes = reliability(confidence, part.right)
        top.plot([0, 1], [0, 1], color=GREY, linewidth=0.7)
        top.vlines(means, means, accuracies, color=colour, alpha=0.4)
        top.scatter(means, accuracies, 10 + 130 * np.sqrt(sizes / sizes.sum()), color=colour)
        top.set(title=title, xlim=(lowest - 0.01, 1.02), ylim=(-0.04, 1.06))
        centres = (np.unique(bin_of(confidence)) + 0.5) / BINS
        bottom.bar(centres, sizes, 0.92 / BINS, color=colour, alpha=0.6)
        bottom.set_xlabel("Confidence")
    columns[0][0].set_ylabel("Accuracy")
    columns[0][1].set_ylabel("Images")
    return figure


def referral_figure(part: Predictions) -> Figure:
    figure = Figure((6.5, 3.2))
    axes = figure.subplots()
    kept, accuracy = referral_curve(part.probabilities.max(axis=1), part.right)
    # The first few images would set the scale with their noise.
    steady = kept >= 0.05
    axes.plot(100 * kept[steady], 100 * accuracy[steady], "o-", color=BLUE, markevery=[-1])
    axes.set(xlabel="Images kept, most confident first (%)", ylabel="Accuracy on them (%)")
    axes.set(xlim=(0, 102), ylim=(None, 100 + max(0.2, 4 * (1 - accuracy[steady].min()))))
    axes.ticklabel_format(useOffset=False)
    axes.grid(axis="y", linewidth=0.4)
    return figure


def tsne_figure(sample: FeatureSample, names: list[str]) -> Figure | None:
    features, labels = sample.features.astype(np.float32), sample.feature_labels
    if len(features) < _FEWEST_FOR_TSNE or features.shape[1] < 2 or not np.ptp(features, 0).any():
        return None
    reduced = PCA(min(30, *features.shape), random_state=0).fit_transform(features)
    perplexity = min(30, (len(features) - 1) / 3)
    tsne = TSNE(perplexity=perplexity, max_iter=400, angle=0.8, random_state=0)
    # With so few points, more threads only wait for each other.
    with threadpool_limits(1):
        x, y = tsne.fit_transform(reduced / reduced.std()).T
    figure = Figure((7.5, 5))
    axes, present = figure.subplots(), np.unique(labels)
    marks = [
        axes.scatter(x[labels == c], y[labels == c], 18, alpha=0.8, linewidths=0, **point_style(c))
        for c in present
    ]
    axes.set(xticks=[], yticks=[], xlabel="t-SNE 1", ylabel="t-SNE 2")
    figure.legend(marks, [names[c] for c in present], loc="outside right center", markerscale=1.6)
    return figure
