"""Regression: a number, such as the depth of invasion. The head gives it in standard deviations."""

from typing import Any, Self

import numpy as np
import pandas as pd

from oscc_tl.data.listing import Listing
from oscc_tl.data.sheet import Answer
from oscc_tl.data.splitting.strata import OF_NUMBERS, of_numbers
from oscc_tl.messages.errors import UserError
from oscc_tl.settings import Settings
from oscc_tl.stats.outcomes.linear import Loss, squared_loss
from oscc_tl.storage.owners import owners_of
from oscc_tl.tasks.calibration import Calibration
from oscc_tl.tasks.cells import read_numbers, refuse_other_unit, stated
from oscc_tl.tasks.outcome.task import OF_THE_WHOLE, Outcome, scaled
from oscc_tl.tasks.task import Scaled


class Regression(Outcome):
    name, noun = "regression", "a number"
    defaults = OF_THE_WHOLE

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

    def columns(self, answers: np.ndarray, calibration: Calibration) -> dict[str, Any]:
        number, reach = answers[:, 0], calibration.conformal_quantile
        reach = np.nan if reach is None else reach
        return {
            "predicted": number,
            "interval_low": number - reach,
            "interval_high": number + reach,
        }
