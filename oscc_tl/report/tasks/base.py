"""What a task adds to the report: notes, tables, figures and its part of the Methods."""

from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, NamedTuple

from matplotlib.figure import Figure

from oscc_tl.report.methods.references import Citations
from oscc_tl.report.run_view import Level, RunView
from oscc_tl.report.tables.multivariable import Adjusted
from oscc_tl.report.tables.table import Table
from oscc_tl.tasks.predictions import Predictions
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
    # The kind of `regressions`, for the Methods.
    regression_words: ClassVar[str] = "regression"

    def notes(self, run: RunView, level: Level) -> Iterable[tuple[str, str]]:
        """Paragraphs of the report, each with its section. "table" is under the scores."""
        return ()

    def tables(self, run: RunView, level: Level) -> Iterable[Table]:
        return ()

    def figures(self, run: RunView, level: Level) -> Iterable[Drawing]:
        return ()

    def regressions(self, image: Predictions) -> Sequence[Adjusted]:
        """For the multivariable table, from the image's answers for each patient."""
        return ()

    def calibration_methods(self, run: RunView, cite: Citations) -> Sequence[str]:
        """Sentences on how outputs became answers and calls."""
        return ()

    def statistics_methods(self, run: RunView, cite: Citations) -> Sequence[str]:
        """Sentences on the scores and their intervals."""
        return ()


def pages_of(task: Task) -> TaskPages[Any]:
    return part_for(task, "oscc_tl.report.tasks.{}", "Pages")
