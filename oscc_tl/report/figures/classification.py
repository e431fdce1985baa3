"""Whether a model's probabilities can be believed, and what acting on them gains."""

import numpy as np
from matplotlib.figure import Figure

from oscc_tl.report.run_view import Level
from oscc_tl.report.style import BLUE, COLUMN, GREY, RED, legend_below, unit_square
from oscc_tl.report.tables.classification import rates_the_call, recalibration
from oscc_tl.report.wording.scores import shown
from oscc_tl.stats.calibration import BINS, bin_of, confidence_in, probabilities_of, reliability
from oscc_tl.tasks.classification.metrics import referral
from oscc_tl.tasks.classification.probabilities import at_cohort


def risk_figure(level: Level, positive: int | None, names: list[str]) -> Figure | None:
    """Observed against predicted risk, above the spread of the predictions in each class."""
    risk = level.scores["risk"]
    if positive is None or not risk or not risk["curve"]:
        return None
    predicted, observed, low, high = np.array(
        [
            [point[key] for key in ("predicted", "observed", "low", "high")]
            for point in risk["curve"]
        ],
        dtype=float,
    ).T
    figure = Figure((COLUMN, 3.5))
    axes, spread = figure.subplots(2, sharex=True, height_ratios=(6, 1))
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.6)
    axes.vlines(predicted, low, high, color=BLUE, linewidth=0.8, alpha=0.6)
    axes.plot(predicted, observed, "o-", color=BLUE, linewidth=0.8)
    unit_square(axes, "", f"Observed share of {names[positive]}")
    axes.set_title(level.figure_title)
    figure.supxlabel(
        f"Slope {recalibration(risk, 'slope')}\nIntercept {recalibration(risk, 'intercept')}",
        size=7,
    )
    risks, member = at_cohort(level.part).answers[:, positive], level.part.labels == positive
    for chosen, sign, colour in ((member, 1, RED), (~member, -1, GREY)):
        counts, edges = np.histogram(risks[chosen], 40, (0, 1))
        spread.stairs(sign * counts, edges, fill=True, color=colour)
    spread.set(xlabel=f"Predicted risk of {names[positive]}", yticks=[])
    spread.spines["left"].set_visible(False)
    return figure


def decision_figure(level: Level) -> Figure | None:
    curve = level.scores["decision_curve"]
    if not curve:
        return None
    figure = Figure((COLUMN, 2.9))
    axes = figure.subplots()
    lines = [
        *axes.plot(curve["thresholds"], curve["model"], color=BLUE),
        *axes.plot(curve["thresholds"], curve["treat_all"], "--", color=RED),
        axes.axhline(0, color="black", linewidth=0.8, linestyle=":"),
    ]
    # Treating all falls without bound, and would flatten the rest.
    top = max(*curve["model"], *curve["treat_all"], 0.05)
    axes.set(xlim=(0, 1), ylim=(-0.25 * top, 1.1 * top), title=level.figure_title)
    axes.set(xlabel="Threshold of risk", ylabel="Net benefit")
    legend_below(figure, lines, ["Model", "Treat all", "Treat none"])
    return figure


def reliability_figure(level: Level) -> Figure:
    figure, part, scores = Figure((COLUMN, 3.5)), level.part, level.scores
    top, bottom = figure.subplots(2, sharex=True, height_ratios=(4, 1))
    stages = {
        f"Before calibration: ECE {shown(scores['ece_before_temperature'])}": (
            probabilities_of(part.logits),
            RED,
            "s",
        ),
        f"After calibration: ECE {shown(scores['ece'])}": (at_cohort(part).answers, BLUE, "o"),
    }
    top.plot([0, 1], [0, 1], color=GREY, linewidth=0.6)
    marks, least = [], 1 / part.logits.shape[1]
    for probabilities, colour, marker in stages.values():
        calls = part.calls if rates_the_call(level) else probabilities.argmax(axis=1)
        confidence = confidence_in(calls, probabilities)
        means, accuracies, sizes = reliability(confidence, calls == part.labels)
        least = min(least, confidence.min())
        top.vlines(means, means, accuracies, color=colour, alpha=0.4, linewidth=0.8)
        areas = 5 + 50 * np.sqrt(sizes / sizes.sum())
        marks.append(top.scatter(means, accuracies, areas, colour, marker=marker, alpha=0.85))
        counts = np.bincount(bin_of(confidence), minlength=BINS)
        bottom.stairs(counts, np.linspace(0, 1, BINS + 1), color=colour)
    lowest = np.floor(BINS * least) / BINS
    top.set(title=level.figure_title, xlim=(lowest - 0.01, 1.02), ylim=(-0.04, 1.06))
    top.set_ylabel("Accuracy")
    bottom.set(xlabel="Confidence", ylabel="Count")
    legend_below(figure, marks, list(stages))
    return figure


def referral_figure(level: Level) -> Figure:
    figure = Figure((COLUMN, 2.6))
    axes = figure.subplots()
    kept, accuracy = referral(level.part)
    # The first few would set the scale with their noise.
    steady = kept >= 0.05
    axes.plot(100 * kept[steady], 100 * accuracy[steady], "o-", color=BLUE, markevery=[-1])
    axes.set(xlabel="Kept, most confident first (%)", ylabel="Accuracy on them (%)")
    axes.set(xlim=(0, 102), ylim=(None, 100 + max(0.2, 4 * (1 - accuracy[steady].min()))))
    axes.set_title(level.figure_title)
    axes.ticklabel_format(useOffset=False)
    axes.grid(axis="y", linewidth=0.4)
    return figure
