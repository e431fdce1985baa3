"""Survival: the time to an event, which is censored for those who have not had it."""

from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from oscc_tl.data.listing import Listing
from oscc_tl.data.sheet import Answer
from oscc_tl.data.splitting.strata import OF_SURVIVAL, of_survival
from oscc_tl.messages.errors import UserError, some_of
from oscc_tl.messages.notices import Notice, notice
from oscc_tl.messages.words import counted
from oscc_tl.settings import Settings
from oscc_tl.stats.aggregation import group_means, patients_of
from oscc_tl.stats.outcomes import survival
from oscc_tl.stats.outcomes.cox import CoxLoss, fit_cox
from oscc_tl.stats.outcomes.linear import Loss
from oscc_tl.storage.owners import owners_of
from oscc_tl.tasks.calibration import Calibration
from oscc_tl.tasks.cells import refuse_other_unit
from oscc_tl.tasks.outcome.task import OF_THE_WHOLE, Outcome, scaled
from oscc_tl.tasks.survival.follow_up import UNIT, read_follow_up, refuse_one_sided_loss
from oscc_tl.tasks.survival.times import A_YEAR
from oscc_tl.tasks.task import Folds, Linear

GROUPS = ["low risk", "high risk"]
FEW_EVENTS = 30


def _unit_of(rows: pd.DataFrame) -> str:
    return rows[UNIT].iloc[0] if UNIT in rows else ""


def _usual_time(time: np.ndarray, event: np.ndarray, a_year: int | None) -> float:
    """A round time that half of the patients were followed for, with events before and after."""
    longest = np.nanmin([survival.median_follow_up(time, event), np.quantile(time[event > 0], 0.9)])
    years = [count * a_year for count in (5, 3, 2, 1)] if a_year else []
    step = 10 ** (np.floor(np.log10(max(longest, 1e-9))) - 1)
    return float(f"{next((t for t in years if t <= longest), longest // step * step):.6g}")


class Survival(Outcome):
    name, noun, by_ridge = "survival", "survival", False
    defaults = OF_THE_WHOLE

    @classmethod
    def answer(cls, settings: Settings) -> Answer:
        asked = [("--time-column", name) for name in settings.time_column]
        asked.append(("--event-column", str(settings.event_column)))
        return Answer(asked, ("time", "event"), partial(read_follow_up, settings=settings))

    @classmethod
    def read(cls, listing: Listing, settings: Settings) -> None:
        refuse_one_sided_loss(listing, settings)
        unknown = listing.table[["time", "event"]].isna().any(axis=1)
        listing.leave_out(unknown, "no time or no event", by_group=True)
        rows = listing.table.assign(label=of_survival(listing.table))
        rows["time"], rows["event"] = (rows[n].map("{:.12g}".format) for n in ("time", "event"))
        listing.table = rows if _unit_of(rows) else rows.drop(columns=UNIT)
        listing.classes = OF_SURVIVAL

    @classmethod
    def of(cls, settings: Settings, classes: list[str], rows: pd.DataFrame) -> Self:
        task = cls(settings, OF_SURVIVAL, state={"unit": _unit_of(rows)})
        time, event = task.of_patients(rows)
        if event.sum() < 2:
            raise UserError(
                f"The column {settings.event_column} gives {counted(int(event.sum()), 'event')}, "
                "too few to learn from. Name the values that mean one with --event-values."
            )
        if (settings.survival_at or 0) > time.max():
            raise UserError(
                f"--survival-at is {settings.survival_at:g}, and the longest time in "
                f"{settings.time_column[-1]} is {time.max():g}. Give an earlier time, in its unit."
            )
        task.state["time"] = settings.survival_at or _usual_time(time, event, task.a_year)
        task.state["median"] = float(f"{np.median(time):.2g}")
        return task

    def fitted_on(self, rows: pd.DataFrame) -> Self:
        """Folds are scored together, and so give survival at one time."""
        if self.settings.folds or self.settings.survival_at or self.truth(rows)[:, 1].sum() < 2:
            return self
        return self.of(self.settings, self.classes, rows)

    @property
    def unit(self) -> str:
        return self.state["unit"]

    def check_external(self, settings: Settings, rows: pd.DataFrame) -> None:
        column = " to ".join(settings.time_column)
        if len({self.unit, _unit_of(rows)} - {""}) > 1:
            raise UserError(
                f"The run counts time in {self.unit}, and {column} does not. Give a column in "
                f"{self.unit}."
            )
        refuse_other_unit(pd.Series(self.of_patients(rows)[0]), self.state.get("median"), column)

    @property
    def a_year(self) -> int | None:
        return A_YEAR.get(self.unit)

    def truth(self, rows: pd.DataFrame) -> np.ndarray:
        return rows[["time", "event"]].to_numpy(float)

    def of_patients(self, rows: pd.DataFrame) -> np.ndarray:
        """Times and events, with each patient's once."""
        truth = self.truth(rows)
        return truth[patients_of(pd.factorize(owners_of(rows))[0], truth)[0]].T

    def check(self, rows: pd.DataFrame) -> list[Notice]:
        column = "fold" if self.settings.folds and "fold" in rows else "split"
        events = {name: self.of_patients(own)[1].sum() for name, own in rows.groupby(column)}
        empty, total = [name for name in events if not events[name]], int(sum(events.values()))
        if "train" in empty or (column == "fold" and len(events) - len(empty) < 2):
            raise UserError(
                f"The {column} {some_of(empty)} has no event, so a model would have none to learn "
                "from. Divide the patients in another way."
            )
        warnings = [notice("part_without_event", noun=column, part=name) for name in empty]
        few = notice("few_events", count=total, enough=FEW_EVENTS)
        return [*warnings, few] if total < FEW_EVENTS else warnings

    def likelihood(self, truth: np.ndarray) -> Loss:
        return CoxLoss(*truth.T)

    def own_probe(
        self, x: np.ndarray, truth: np.ndarray, units: np.ndarray, folds: Folds
    ) -> Linear:
        """On each patient's mean vector: one with many tiles still has one event."""
        first, patient = patients_of(units, truth)
        means = group_means(x, patient)
        unseen = [np.unique(patient[scored]) for _, scored in folds]
        within = [(np.setdiff1d(np.arange(len(first)), scored), scored) for scored in unseen]
        fit = fit_cox(means, truth[first, 0], truth[first, 1], within)
        each = [x[rows] @ kernel for (_, rows), kernel in zip(folds, fit.fold_kernels, strict=True)]
        return Linear(fit.kernel, np.zeros(1), fit.strength, np.vstack([np.zeros((0, 1)), *each]))

    def loss(self, truth: Any, logits: Any, real: Any, ops: Any) -> Any:
        """Efron's within the batch, less that of equal risks, so that any two batches compare."""
        time, event, risk = truth[:, 0], truth[:, 1] * real, logits[:, 0]
        place = ops.cumsum(ops.ones_like(time))
        tied = ops.where(ops.equal(time[None], time[:, None]), event[None], 0.0)
        earlier = ops.sum(ops.where(place[None] < place[:, None], tied, 0.0), axis=1)
        gone = tied * (earlier / ops.maximum(ops.sum(tied, axis=1), 1.0))[:, None]
        waiting = ops.where(time[None] >= time[:, None], real[None], 0.0) - gone
        ratios = ops.exp(ops.minimum(risk[None] - risk[:, None], 30.0))
        hazard, count = (ops.sum(each, axis=1) + 1e-9 for each in (waiting * ratios, waiting))
        return event * ops.log(hazard / count)

    @staticmethod
    def answers(logits: Any, calibration: Calibration, ops: Any = np) -> Any:
        return scaled(logits, calibration)

    @property
    def answer_names(self) -> list[str]:
        return ["risk"]

    def logits_of(self, answers: Any, ops: Any = np) -> Any:
        return answers

    def chances(self, answers: np.ndarray, calibration: Calibration) -> np.ndarray:
        return np.exp(-calibration.more["hazard"] * np.exp(np.minimum(answers[:, 0], 30.0)))

    def columns(self, answers: np.ndarray, calibration: Calibration) -> dict[str, Any]:
        return {
            "predicted": np.take(GROUPS, answers[:, 0] > 0),
            "risk": answers[:, 0],
            f"survival_at_{self.state['time']:g}": self.chances(answers, calibration),
        }
