"""What a task adds to the report: notes, tables, figures and its part of the Methods."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from oscc_tl.report.methods.references import Citations
from oscc_tl.report.run_view import Level, RunView
from oscc_tl.report.tables.table import Table
from oscc_tl.tasks.task import T, Task, TaskPart, part_for


class Drawing(NamedTuple):
    # The stem of its files.
    name: str
    title: str
    caption: str
    figure: Figure | None
    # Of the report: "top", "scores", "calibration" or "decisions".
    section: str = "scores"


class TaskPages(TaskPart[T]):
    def notes(self, run: RunView, level: Level) -> Iterable[tuple[str, str]]:
        """Paragraphs of the report, each with its section. "table" is under the scores."""
        return ()

    def tables(self, run: RunView, level: Level) -> Iterable[Table]:
        return ()

    def figures(self, run: RunView, level: Level) -> Iterable[Drawing]:
        return ()

    def methods(self, run: RunView, cite: Citations) -> Sequence[str]:
        """Sentences on the calibration and the statistics."""
        return ()


def pages_of(task: Task) -> TaskPages[Any]:
    return part_for(task, "oscc_tl.report.tasks.{}", "Pages")
