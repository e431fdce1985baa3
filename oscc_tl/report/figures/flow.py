"""The flow diagram, from the files found to those scored."""

import textwrap

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle

from oscc_tl.messages.words import counted
from oscc_tl.report.run_view import RunView, figure_noun
from oscc_tl.report.style import COLUMN, fits
from oscc_tl.report.tables.cohort import Stage, group_count, stages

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
        for number, lines in enumerate(boxes):
            left = _EDGE + number * (width + _PADDING)
            self.arrow([left + width / 2] * 2, [self.bottom - _GAP, self.bottom])
            end = self.box(lines, left, width)
        self.bottom = end
        return left + width / 2

    def finished(self) -> Figure:
        self.figure.set_figheight(self.bottom + _EDGE)
        self._axes.set(xlim=(0, COLUMN), ylim=(self.bottom + _EDGE, 0))
        return self.figure


def _left_out(stage: Stage, word: str) -> list[str]:
    def lost(files: int, groups: int) -> str:
        return ", ".join(counted(n, noun) for n, noun in ((files, stage.noun), (groups, word)) if n)

    reasons = stage.lost
    if not reasons:
        return ["Left out: none"]
    lines = [f"Left out: {lost(*map(sum, zip(*reasons.values(), strict=True)))}"]
    for reason, numbers in reasons.items():
        text = f"{reason if fits(reason, 200) else 'see the table'}: {lost(*numbers)}"
        lines += textwrap.wrap(text, _LETTERS_ASIDE, subsequent_indent="   ")
    return lines


def flow_figure(run: RunView, names: list[str]) -> Figure:
    word = figure_noun(run.record.settings.group_name)

    def sizes(rows: pd.DataFrame) -> list[str]:
        return [
            counted(len(rows), run.noun),
            *([counted(group_count(rows), word)] if run.grouped else []),
        ]

    def classes(rows: pd.DataFrame) -> list[str]:
        if len(names) > _MOST_CLASSES:
            return [f"{len(names):,} classes"]
        sizes = rows["label"].value_counts().reindex(run.record.classes, fill_value=0)
        counts = (f"{name}: {size:,}" for name, size in zip(names, sizes, strict=True))
        # A line breaks only between classes.
        return textwrap.wrap(", ".join(count.replace(" ", "\xa0") for count in counts), 48)

    diagram, before = _Diagram(), stages(run)
    first, *later = (
        f"{stage.title}: {counted(stage.files, stage.noun)}"
        + (f", {counted(stage.groups, word)}" if stage.groups else "")
        for stage in before
    )
    diagram.bottom = diagram.box([first])
    for title, stage in zip([*later, f"Used: {', '.join(sizes(run.rows))}"], before, strict=True):
        diagram.step([title], _left_out(stage, word))
    parts, start = run.parts(), _STEM
    if run.record.kind == "cross-validation":
        diagram.step([f"{len(parts)} folds, each tested once"], [])
    elif len(parts) > 1:
        start = diagram.branch([[title, *sizes(rows)] for title, rows in parts.items()])
    scored = f"Scored: {', '.join(sizes(run.part.rows))}"
    diagram.step([scored, *classes(run.part.rows)], [], start)
    if verdicts := run.scores["per_group"]:
        mixed = verdicts["mixed_groups"]
        diagram.step(
            [
                f"Given a verdict: {counted(verdicts['groups'], word)}",
                *classes(next(level for level in run.levels if level.of_groups).part.rows),
            ],
            [f"Left out: {counted(mixed, word)}", f"several labels: {mixed:,}"] if mixed else [],
        )
    return diagram.finished()
