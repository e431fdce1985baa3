"""The flow diagram, from the files found to those scored."""

import textwrap

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle

from oscc_tl.messages.words import capital, counted, plural
from oscc_tl.report.cohorts import group_count, outcome_counts
from oscc_tl.report.run_view import RunView, figure_noun
from oscc_tl.report.style import COLUMN, figure_names, fits
from oscc_tl.report.tables.cohort import Stage, all_rows, stages

# In inches, down and across from the top left.
_LINE, _PADDING, _GAP, _EDGE = 0.135, 0.06, 0.2, 0.02
_STEM, _ASIDE = 0.5, 0.85
_LETTERS_ASIDE = 44
_MOST_CLASSES = 12


class _Diagram:
    """Boxes from the top down. `bottom` is where the last one ended."""

    def __init__(self) -> None:
        self.figure, self.bottom = Figure((COLUMN, 1)), _EDGE
        self.figure.set_layout_engine("none")
        self._axes = self.figure.add_axes((0, 0, 1, 1), frameon=False)
        self._axes.set_axis_off()

    def box(
        self, lines: list[str], left: float = _EDGE, width: float = 0, aside: bool = False
    ) -> float:
        """Draw a box under `bottom`, and return where it ends."""
        width, height = width or COLUMN - _EDGE - left, len(lines) * _LINE + 2 * _PADDING
        colour = "white" if aside else "#eaf2f8"
        frame = Rectangle((left, self.bottom), width, height, fc=colour, ec="black", lw=0.6)
        self._axes.add_artist(frame)
        x, side = (left + _PADDING, "left") if aside else (left + width / 2, "center")
        for number, line in enumerate(lines):
            y = self.bottom + _PADDING + (number + 0.75) * _LINE
            size = min(7, max(6, 122 * width / len(line)))
            self._axes.text(x, y, line, ha=side, size=size, weight="normal" if number else "bold")
        return self.bottom + height

    def arrow(self, xs: list[float], ys: list[float]) -> None:
        """The last step goes down or to the right."""
        self._axes.add_artist(Line2D(xs, ys, color="black", lw=0.6))
        x, y, head = (
            (xs[-1], ys[-1] - 0.03, "v") if xs[-1] == xs[-2] else (xs[-1] - 0.03, ys[-1], ">")
        )
        self._axes.add_artist(Line2D([x], [y], color="black", marker=head, ms=3.2))

    def step(self, lines: list[str], left_out: list[str], start: float = _STEM) -> None:
        """An arrow to a new box, past a box of what was left out on the way."""
        top, self.bottom = self.bottom, self.bottom + _GAP / 2
        if left_out:
            end = self.box(left_out, _ASIDE, aside=True)
            self.arrow([_STEM, _ASIDE], [(self.bottom + end) / 2] * 2)
            self.bottom = end
        self.bottom += _GAP / 2
        self.arrow([start] * 2, [top, self.bottom])
        self.bottom = self.box(lines)

    def branch(self, boxes: list[list[str]]) -> float:
        """A row of boxes. Returns the middle of the last."""
        width = (COLUMN - 2 * _EDGE + _PADDING) / len(boxes) - _PADDING
        self.bottom += _GAP
        ends = []
        for number, lines in enumerate(boxes):
            left = _EDGE + number * (width + _PADDING)
            self.arrow([left + width / 2] * 2, [self.bottom - _GAP, self.bottom])
            ends.append(self.box(lines, left, width))
        self.bottom = max(ends)
        return left + width / 2

    def finished(self) -> Figure:
        self.figure.set_figheight(self.bottom + _EDGE)
        self._axes.set(xlim=(0, COLUMN), ylim=(self.bottom + _EDGE, 0))
        return self.figure


def _left_out(stage: Stage, word: str) -> list[str]:
    reasons = stage.lost
    if not reasons:
        return ["Left out: none"]
    files, groups = map(sum, zip(*reasons.values(), strict=True))
    lines = [f"Left out: {stage.counted(files, groups, word)}"]
    for reason, numbers in reasons.items():
        text = (
            f"{reason if fits(reason, 200) else 'see the table'}: {stage.counted(*numbers, word)}"
        )
        lines += textwrap.wrap(text, _LETTERS_ASIDE, subsequent_indent="   ")
    return lines


def _sizes(run: RunView, rows: pd.DataFrame) -> list[str]:
    patients = [counted(group_count(rows), figure_noun(run.unit))] if run.grouped else []
    return [counted(len(rows), run.noun), *patients]


def _outcomes(run: RunView, rows: pd.DataFrame, noun: str, letters: int = 48) -> list[str]:
    counts = outcome_counts(run, rows)
    if not counts or len(counts) > _MOST_CLASSES:
        return []
    pairs = zip(figure_names([*counts]), counts.values(), strict=True)
    # A line breaks only between classes.
    text = "; ".join(f"{name}, {size:,}".replace(" ", "\xa0") for name, size in pairs)
    return textwrap.wrap(
        f"{capital(plural(figure_noun(noun)))}: {text}", letters, break_long_words=False
    )


def _scored_outcomes(run: RunView, letters: int = 48) -> list[str]:
    return _outcomes(run, run.part.rows, run.unit if run.counts_patients else run.noun, letters)


def _design(run: RunView) -> list[str]:
    if run.record.kind == "cross-validation":
        return [f"{len(run.parts())} folds, each tested once"]
    return [f"{title}: {_sizes(run, rows)[-1]}" for title, rows in run.parts().items()]


def _cohort(run: RunView, title: str, design: list[str]) -> list[str]:
    lines = [title, ", ".join(_sizes(run, run.rows)), *design, *_scored_outcomes(run, 26)]
    mixed = (run.scores["per_group"] or {}).get("mixed_groups")
    return lines + ([f"Several labels: {counted(mixed, figure_noun(run.unit))}"] if mixed else [])


def flow_figure(run: RunView) -> Figure:
    word, diagram, before = figure_noun(run.record.settings.group_name), _Diagram(), stages(run)
    first, *later = (
        f"{stage.title}: {counted(stage.files, stage.noun)}"
        + (f", {counted(stage.groups, word)}" if stage.groups else "")
        for stage in before
    )
    diagram.bottom, used = diagram.box([first]), f"Used: {', '.join(_sizes(run, all_rows(run)))}"
    for title, stage in zip([*later, used], before, strict=True):
        diagram.step([title], _left_out(stage, word))
    if run.external:
        external = _cohort(run.external, "External test", ["Scored once"])
        diagram.branch([_cohort(run, "Development", _design(run)), external])
        return diagram.finished()
    parts, start = run.parts(), _STEM
    if run.record.kind == "cross-validation":
        diagram.step(_design(run), [])
    elif len(parts) > 1:
        start = diagram.branch([[title, *_sizes(run, rows)] for title, rows in parts.items()])
    scored = f"Scored: {', '.join(_sizes(run, run.part.rows))}"
    diagram.step([scored, *_scored_outcomes(run)], [], start)
    if (verdicts := run.scores["per_group"]) and (mixed := verdicts["mixed_groups"]):
        rows = next(level for level in run.levels if level.of_groups).part.rows
        diagram.step(
            [f"Given a verdict: {counted(verdicts['groups'], word)}", *_outcomes(run, rows, word)],
            [f"Left out: {counted(mixed, word)}", f"several labels: {mixed:,}"],
        )
    return diagram.finished()
