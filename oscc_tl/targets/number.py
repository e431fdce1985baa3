"""A number, such as the depth of invasion. The head gives it in standard deviations."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from oscc_tl.data.listing import Listing
from oscc_tl.data.sheet import Answer
from oscc_tl.data.splitting.strata import OF_NUMBERS, of_numbers
from oscc_tl.runs.verdict import shown
from oscc_tl.settings import Settings
from oscc_tl.stats.conformal import conformal_limit, limit_losses
from oscc_tl.stats.outcomes.agreement import NUMBER_LIMITS, number_scores
from oscc_tl.stats.outcomes.linear import Loss, squared_loss
from oscc_tl.stats.outcomes.resampling import Weighted
from oscc_tl.storage.owners import owners_of
from oscc_tl.targets.calibration import Calibration
from oscc_tl.targets.cells import read_numbers, refuse_other_unit, stated
from oscc_tl.targets.outcome import Outcome, scaled
from oscc_tl.targets.target import Drawing, Metrics, Refit, Scaled
from oscc_tl.terminal.errors import UserError

if TYPE_CHECKING:
    from oscc_tl.report.methods.references import Citations
    from oscc_tl.report.run_view import Level, RunView
    from oscc_tl.runs.predictions import Predictions


class Number(Outcome):
    titles = {  # noqa: RUF012
        "spearman": "Spearman's ρ",
        "mae": "MAE",
        "r2": "R²",
        "coverage": "Within interval",
    }
    label_title, output_words = "Third", "the number"
    noun, limits = "a number", NUMBER_LIMITS
    undefined = "the values are too few, or do not vary"

    @classmethod
    def answer(cls, settings: Settings) -> Answer:
        return Answer([("--number-column", str(settings.number_column))], ("number",))

    @classmethod
    def read(cls, listing: Listing, settings: Settings) -> None:
        cells, column = stated(listing.table["number"]), str(settings.number_column)
        numbers = read_numbers(cells, column, owners_of(listing.table))
        listing.leave_out(numbers.isna(), "no number", by_group=True)
        rows = listing.table.assign(number=numbers.dropna().map("{:.12g}".format))
        listing.table, listing.classes = rows.assign(label=of_numbers(rows)), OF_NUMBERS

    @classmethod
    def of(cls, settings: Settings, classes: list[str], rows: pd.DataFrame) -> Self:
        numbers = rows["number"].to_numpy(float)
        if not np.ptp(numbers):
            raise UserError(
                f"Every {settings.number_column} is {numbers[0]:g}. Name another column."
            )
        # The unit that the head counts in.
        return cls(settings, OF_NUMBERS, state={"centre": numbers.mean(), "spread": numbers.std()})

    def fitted_on(self, rows: pd.DataFrame) -> Self:
        return self.of(self.settings, self.classes, rows)

    def check_external(self, settings: Settings, rows: pd.DataFrame) -> None:
        # The mean is no typical value of numbers that lie about 0, or have a long tail.
        if self.state["spread"] < self.state["centre"]:
            numbers = pd.Series(self.truth(rows))
            refuse_other_unit(numbers, self.state["centre"], str(settings.number_column))

    def truth(self, rows: pd.DataFrame) -> np.ndarray:
        return rows["number"].to_numpy(float)

    def plan_lines(self, rows: pd.DataFrame) -> dict[str, str]:
        least, median, most = np.quantile(self.truth(rows), [0, 0.5, 1])
        told = f"from {least:g} to {most:g}, with a median of {median:g}"
        return {"Number": f"{self.settings.number_column}, {told}"}

    def _standard(self, numbers: Any) -> Any:
        return (numbers - self.state["centre"]) / self.state["spread"]

    def likelihood(self, truth: np.ndarray) -> Loss:
        return squared_loss(self._standard(truth))

    def ridge_targets(self, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._standard(truth)[:, None].astype("float32"), np.ones(len(truth), "float32")

    def ridge_loss(self, outputs: np.ndarray, truth: np.ndarray) -> Scaled:
        return Scaled(np.eye(1), np.zeros(1), self.likelihood(truth)(outputs)[0])

    def loss(self, truth: Any, logits: Any, real: Any, ops: Any) -> Any:
        return real * (logits[:, 0] - self._standard(ops.reshape(truth, (-1,)))) ** 2

    @staticmethod
    def answers(logits: Any, calibration: Calibration, ops: Any = np) -> Any:
        unit = calibration.more
        return scaled(logits, calibration) * unit.get("spread", 1.0) + unit.get("centre", 0.0)

    def logits_of(self, answers: Any, ops: Any = np) -> Any:
        return self._standard(answers)

    def decided(self, fit: Calibration, part: "Predictions", cohort: pd.DataFrame) -> Calibration:
        reach = conformal_limit(np.abs(part.calls - part.labels), self.settings.coverage)
        return fit.model_copy(update={"conformal_quantile": reach})

    def refits(self) -> list[Refit]:
        def fitted(fit: Calibration, part: "Predictions") -> Calibration:
            new = self.decided(fit, part, part.rows)
            return fit if new.conformal_quantile is None else new

        def losses(part: "Predictions") -> np.ndarray:
            # To have no interval is no better than to have one that holds every value.
            reach = np.nan_to_num(part.fitted("conformal_quantile"), nan=4 * self.state["spread"])
            return limit_losses(np.abs(part.calls - part.labels), reach, self.settings.coverage)

        return [Refit("intervals", fitted, losses)]

    def columns(self, answers: np.ndarray, calibration: Calibration) -> dict[str, Any]:
        number, reach = answers[:, 0], calibration.conformal_quantile
        reach = np.nan if reach is None else reach
        return {
            "predicted": number,
            "interval_low": number - reach,
            "interval_high": number + reach,
        }

    def weighted(self, part: "Predictions", answers: np.ndarray) -> Weighted:
        # NaN where no interval was fitted.
        held = np.heaviside(
            part.fitted("conformal_quantile") - np.abs(answers[:, 0] - part.labels), 1
        )
        return number_scores(part.labels, answers[:, 0].astype(np.float64), held, part.units)

    def scores(self, part: "Predictions") -> Metrics:
        return super().scores(part) | {
            "mae_of_the_mean": np.abs(part.labels - part.labels.mean()).mean(),
            "wanted_coverage": self.settings.coverage,
            "interval_reach": part.fitted("conformal_quantile").mean(),
        }

    def mistakes(self, part: "Predictions") -> np.ndarray:
        return np.argsort(-np.abs(part.calls - part.labels), kind="stable")

    def rules(self, calibration: Calibration, noun: str) -> list[str]:
        aim = f"{100 * self.settings.coverage:g}%"
        if calibration.conformal_quantile is None:
            return [
                f"There were too few to fit an interval for {aim} of cases, so a {noun} has none."
            ]
        return [
            f"For each {noun}, the interval is predicted ± {calibration.conformal_quantile:.4g}, "
            f"fitted to hold {aim} of the true values."
        ]

    def meaning(self) -> str:
        return f"The answer is {self.settings.number_column}, in the unit of the training sheet."

    def pooling_recipe(self, calibration: Calibration) -> str:
        fit = calibration.groups or self.lent(calibration)
        offset = self.answers(self.logits_of(np.zeros(1)), fit)[0]
        return (
            f"average the answers, divide by {fit.temperature:.5g} and add {offset:.5g}. If there "
            "is only one, its answer stands"
        )

    def head_words(self) -> tuple[str, str]:
        return "ridge regression", "the squared error"

    def captions(self, part: "Predictions") -> list[str]:
        pairs = zip(part.labels, part.calls, strict=True)
        return [f"{true:g}, predicted {call:.4g}" for true, call in pairs]

    def figures(self, run: "RunView", level: "Level") -> Iterator[Drawing]:
        from oscc_tl.report.figures.outcomes import number_figure
        from oscc_tl.report.style import fits

        part, name = level.part, str(self.settings.number_column)
        drawn = part.labels, part.calls, part.fitted("conformal_quantile"), level.figure_title
        figure = number_figure(*drawn, name if fits(name) else "value")
        caption = "A point within the band has its true value inside its interval, of mean width."
        yield Drawing(f"{level.prefix}predicted", "Predicted against true", caption, figure, "top")

    def notes(self, run: "RunView", level: "Level") -> list[tuple[str, str]]:
        told = (
            "MAE is the mean absolute error. Always answering the mean has an R² of 0, and an MAE "
            f"of {shown(level.scores['mae_of_the_mean'], 'mae')}. Intervals aim to hold "
            f"{100 * self.settings.coverage:g}% of the true values, in patients like these."
        )
        return [("table", told), ("top", told)]

    def own_methods(self, run: "RunView", cite: "Citations") -> list[str]:
        return [
            f"Each prediction of {self.settings.number_column} had a conformal interval for "
            f"{100 * self.settings.coverage:g}% coverage ({cite('lei2018')}), from the absolute "
            "errors in the same data.",
            "Scores were Spearman's correlation, the mean absolute error, and R² against the mean.",
        ]
