"""What a report of grades draws and says, and its part of the Methods."""

from collections.abc import Iterator

from oscc_tl.report.figures import scores as drawn
from oscc_tl.report.methods.references import Citations
from oscc_tl.report.run_view import Level, RunView
from oscc_tl.report.style import figure_names
from oscc_tl.report.tables.multivariable import Adjusted
from oscc_tl.report.tables.scores import INTERVALS, confusion_table, score_cell
from oscc_tl.report.tables.table import Table
from oscc_tl.report.tasks.base import Drawing
from oscc_tl.report.tasks.outcome import OutcomePages
from oscc_tl.stats.outcomes.multivariable import logistic_regression
from oscc_tl.tasks.ordinal.task import Ordinal, chances_above, expected_grades
from oscc_tl.tasks.predictions import Predictions


class OrdinalPages(OutcomePages[Ordinal]):
    regression_words = "a proportional-odds model, with Wald's intervals,"

    def figures(self, run: RunView, level: Level) -> Iterator[Drawing]:
        part, names, curves = level.part, figure_names(self.task.classes), []
        caption = "From the lowest grade. Colours and percentages are shares of each true grade."
        figure = drawn.confusion_figure(level, names)
        yield Drawing(f"{level.prefix}confusion", "Confusion matrix", caption, figure, "top")
        for cut, own in enumerate(level.scores["at_least"].values()):
            if run.for_paper and own["auroc"] is not None:
                above, name = chances_above(part.answers)[:, cut], f"≥ {names[cut + 1]}"
                curves.append(drawn.curve_of(name, own, part.labels > cut, above, part.units))
        caption = "Each grade or higher against those below. A band is the 95% interval."
        roc = drawn.roc_figure(curves, level.figure_title)
        yield Drawing(f"{level.prefix}roc", "ROC curve at each cut", caption, roc, "top")

    def tables(self, run: RunView, level: Level) -> Iterator[Table]:
        cuts = level.scores["at_least"].items()
        rows = [[f"{name} or higher", score_cell(own, "auroc")] for name, own in cuts]
        yield Table("cuts", f"Each cut, on {level.sample}", ["Cut", "AUROC"], rows, INTERVALS)
        yield from filter(None, [confusion_table(run, level)])

    def notes(self, run: RunView, level: Level) -> list[tuple[str, str]]:
        told = "In quadratic kappa, two grades off costs four times as much as one; 0 is chance."
        return [("table", told), ("top", told)]

    def regressions(self, image: Predictions) -> list[Adjusted]:
        title, score = "Odds ratio of a higher grade", expected_grades(image.answers)
        return [Adjusted(title, logistic_regression, image.labels, score)]

    def call_methods(self, run: RunView, cite: Citations) -> list[str]:
        return [
            "The call came from the expected grade, by cut-offs that gave the calls the mean and "
            "spread of the true grades in the calibration data."
        ]

    def score_methods(self, run: RunView, cite: Citations) -> list[str]:
        return [
            f"Agreement was Cohen's kappa with quadratic weights ({cite('cohen1968')}), and "
            "discrimination the AUROC at each cut."
        ]
