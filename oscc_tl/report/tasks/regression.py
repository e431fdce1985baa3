"""What a report of a number draws and says, and its part of the Methods."""

from collections.abc import Iterator

from oscc_tl.report.figures.outcomes import number_figure
from oscc_tl.report.methods.references import Citations
from oscc_tl.report.run_view import Level, RunView
from oscc_tl.report.style import fits
from oscc_tl.report.tables.multivariable import Adjusted
from oscc_tl.report.tasks.base import Drawing
from oscc_tl.report.tasks.outcome import OutcomePages
from oscc_tl.report.wording.scores import shown
from oscc_tl.stats.outcomes.multivariable import linear_regression
from oscc_tl.tasks.predictions import Predictions
from oscc_tl.tasks.regression.task import Regression


class RegressionPages(OutcomePages[Regression]):
    regression_words = "linear regression, with t intervals,"

    def figures(self, run: RunView, level: Level) -> Iterator[Drawing]:
        part, name = level.part, str(self.task.settings.number_column)
        drawn = part.labels, part.calls, part.fitted("conformal_quantile"), level.figure_title
        figure = number_figure(*drawn, name if fits(name) else "value")
        caption = "A point within the band has its true value inside its interval, of mean width."
        yield Drawing(f"{level.prefix}predicted", "Predicted against true", caption, figure, "top")

    def notes(self, run: RunView, level: Level) -> list[tuple[str, str]]:
        told = (
            "MAE is the mean absolute error. Always answering the mean has an R² of 0, and an MAE "
            f"of {shown(level.scores['mae_of_the_mean'], 'mae')}. Predicted intervals aim to "
            f"hold {100 * self.task.settings.coverage:g}% of the true values, in cases like these."
        )
        return [("table", told), ("top", told)]

    def regressions(self, image: Predictions) -> list[Adjusted]:
        title = f"Difference in {self.task.settings.number_column}"
        return [Adjusted(title, linear_regression, image.labels, image.calls, ratios=False)]

    def call_methods(self, run: RunView, cite: Citations) -> list[str]:
        if run.levels[0].scores["interval_reach"] is None:
            return []
        return [
            f"Each prediction had a conformal interval for {100 * self.task.settings.coverage:g}% "
            f"coverage ({cite('lei2018')}), from the absolute errors in the calibration data."
        ]

    def score_methods(self, run: RunView, cite: Citations) -> list[str]:
        return [
            "Scores were Spearman's correlation, the mean absolute error, and R² against the mean."
        ]
