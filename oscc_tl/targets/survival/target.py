"""Survival: the time to an event, which is censored for those who have not had it."""

from collections.abc import Iterable
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from scipy.optimize import brentq

from oscc_tl.data.listing import Listing
from oscc_tl.data.sheet import Answer
from oscc_tl.data.splitting.strata import OF_SURVIVAL, of_survival
from oscc_tl.runs.verdict import score_line, shown_p
from oscc_tl.settings import Settings
from oscc_tl.stats.aggregation import group_means, patients_of
from oscc_tl.stats.outcomes import survival
from oscc_tl.stats.outcomes.cox import CoxLoss, cox_coefficient, fit_cox
from oscc_tl.stats.outcomes.linear import Loss
from oscc_tl.stats.outcomes.resampling import Weighted
from oscc_tl.storage.owners import owners_of
from oscc_tl.targets.calibration import Calibration
from oscc_tl.targets.cells import refuse_other_unit
from oscc_tl.targets.outcome import Outcome, scaled, under
from oscc_tl.targets.survival.follow_up import UNIT, read_follow_up, refuse_one_sided_loss
from oscc_tl.targets.survival.times import A_YEAR
from oscc_tl.targets.target import Drawing, Folds, Linear, Metrics, Refit
from oscc_tl.terminal.errors import UserError, some_of
from oscc_tl.terminal.words import counted

if TYPE_CHECKING:
    from oscc_tl.report.methods.references import Citations
    from oscc_tl.report.run_view import Level, RunView
    from oscc_tl.report.tables.table import Table
    from oscc_tl.runs.predictions import Predictions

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
    titles = {"c_index": "C-index"}  # noqa: RUF012
    output_words = "the risk"
    noun, limits, chance, by_ridge = "survival", survival.SURVIVAL_LIMITS, 0.5, False
    undefined = "no event came before another patient's time in the same fold"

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
        target = cls(settings, OF_SURVIVAL, state={"unit": _unit_of(rows)})
        time, event = target._of_patients(rows)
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
        target.state["time"] = settings.survival_at or _usual_time(time, event, target.a_year)
        target.state["median"] = float(f"{np.median(time):.2g}")
        return target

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
        refuse_other_unit(pd.Series(self._of_patients(rows)[0]), self.state.get("median"), column)

    @property
    def a_year(self) -> int | None:
        return A_YEAR.get(self.unit)

    def lasting(self, time: float | None) -> str:
        if time is None or np.isnan(time):
            return "not reached"
        return f"{time:,.6g} {self.unit}".strip()

    @property
    def moment(self) -> str:
        """The stated time, in words."""
        return ("" if self.unit else "time ") + self.lasting(self.state["time"])

    def truth(self, rows: pd.DataFrame) -> np.ndarray:
        return rows[["time", "event"]].to_numpy(float)

    def _of_patients(self, rows: pd.DataFrame) -> np.ndarray:
        """Times and events, with each patient's once."""
        truth = self.truth(rows)
        return truth[patients_of(pd.factorize(owners_of(rows))[0], truth)[0]].T

    def plan_lines(self, rows: pd.DataFrame) -> dict[str, str]:
        time, event = self._of_patients(rows)
        follow_up = self.lasting(survival.median_follow_up(time, event))
        return {
            "Survival": f"{counted(int(event.sum()), 'event')} and {sum(event == 0):,} censored; "
            f"median follow-up {follow_up}; survival is given at {self.moment}"
        }

    def check(self, rows: pd.DataFrame) -> list[str]:
        column = "fold" if self.settings.folds and "fold" in rows else "split"
        events = {name: self._of_patients(own)[1].sum() for name, own in rows.groupby(column)}
        empty, total = [name for name in events if not events[name]], int(sum(events.values()))
        if "train" in empty or (column == "fold" and len(events) - len(empty) < 2):
            raise UserError(
                f"The {column} {some_of(empty)} has no event, so a model would have none to learn "
                "from. Divide the patients in another way."
            )
        warnings = [
            f"There is no event in {column} {name}, so its patients cannot be ranked. With so few "
            "events, use fewer folds, or larger parts."
            for name in empty
        ]
        few = f"Only {total} patients had the event. Below {FEW_EVENTS}, little can be learnt."
        return warnings + [few] * (total < FEW_EVENTS)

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

    def rescaling(self, part: "Predictions") -> Calibration:
        """The median patient gets a risk of 0."""
        if not len(part.rows):
            return Calibration()
        first, patient = patients_of(part.units, part.labels)
        patients = part.take(first)
        patients.logits = group_means(part.logits, patient)
        fit = super().rescaling(patients)
        fit.shift = [-float(np.median(patients.logits)) / fit.temperature]
        return fit

    def calibrate_groups(self, groups: "Predictions", cohort: pd.DataFrame) -> Calibration:
        """The rows' scale was fitted on patients already, and all must share it to be ranked."""
        return self.decided(Calibration(), under(Calibration(), groups), cohort)

    def decided(self, fit: Calibration, part: "Predictions", cohort: pd.DataFrame) -> Calibration:
        """The baseline under which the patients' mean survival is Kaplan and Meier's."""
        curve, moment = survival.kaplan_meier(*self._of_patients(cohort)), self.state["time"]
        observed = np.clip(curve.at(min(moment, curve.times[-1]))[0], 1e-4, 1 - 1e-4)
        risks = self._patients(part)[2] if len(part.rows) else np.zeros(1)
        ratios = np.exp(np.clip(risks, -30, 30))
        log = brentq(lambda log: np.exp(-np.exp(log) * ratios).mean() - observed, -50, 50)
        return fit.model_copy(update={"more": {"hazard": float(np.exp(log))}})

    def refits(self) -> list[Refit]:
        return [Refit("baseline hazard", self._at_local_hazard, self._lapses, moves_answers=True)]

    def _at_local_hazard(self, fit: Calibration, part: "Predictions") -> Calibration:
        """The risks move and the baseline stays, so that "high risk" keeps its meaning."""
        # The mean of the folds' models has no shift: each of them is moved instead.
        if not fit.shift:
            return fit
        old, new = part.calibrations[0], self.decided(fit, part, part.rows)
        moved = fit.shift[0] + float(np.log(new.more["hazard"] / old.more["hazard"]))
        return fit.model_copy(update={"shift": [moved]})

    def _lapses(self, part: "Predictions") -> np.ndarray:
        """The log loss of the stated survival. One who was lost before then counts as others do."""
        curve, (time, event) = survival.kaplan_meier(*self._of_patients(part.rows)), part.labels.T
        moment = min(self.state["time"], curve.times[-1])
        so_far = curve.survival[np.searchsorted(curve.times, np.minimum(time, moment), "right") - 1]
        alive = np.where((event > 0) & (time <= moment), 0, curve.at(moment)[0] / (so_far + 1e-12))
        chances = np.clip(part.each(self._chances, part.answers), 1e-6, 1 - 1e-6)
        return -alive * np.log(chances) - (1 - alive) * np.log1p(-chances)

    def _chances(self, answers: np.ndarray, calibration: Calibration) -> np.ndarray:
        return np.exp(-calibration.more["hazard"] * np.exp(np.minimum(answers[:, 0], 30.0)))

    def columns(self, answers: np.ndarray, calibration: Calibration) -> dict[str, Any]:
        return {
            "predicted": np.take(GROUPS, answers[:, 0] > 0),
            "risk": answers[:, 0],
            f"survival_at_{self.state['time']:g}": self._chances(answers, calibration),
        }

    def telling(self, truth: np.ndarray) -> np.ndarray:
        return truth[:, 1]

    def weighted(self, part: "Predictions", answers: np.ndarray) -> Weighted:
        # Only pooled test rows come from several models.
        folds = part.rows.reindex(columns=["fold"], fill_value="")["fold"]
        folds = folds.where(part.rows["split"] == "test", "").to_numpy(str)
        time, event = part.labels.T
        return survival.concordance(time, event, answers[:, 0], part.units, folds)

    def _patients(self, part: "Predictions", *more: np.ndarray) -> np.ndarray:
        """Each patient's time, event and mean risk, and their mean of any `more`."""
        first, patient = patients_of(part.units, part.labels)
        means = group_means(np.column_stack([part.answers, *more]), patient)
        return np.column_stack([part.labels[first], means]).T

    def risk_groups(self, part: "Predictions") -> dict[str, np.ndarray]:
        """The times, events, risks and predicted survival of each group that has patients."""
        patients = self._patients(part, part.each(self._chances, part.answers))
        groups = {name: patients[:, (patients[2] > 0) == high] for high, name in enumerate(GROUPS)}
        return {name: own for name, own in groups.items() if own.size}

    def scores(self, part: "Predictions") -> Metrics:
        moment, members, groups = self.state["time"], self.risk_groups(part), {}
        for name, (time, event, _, chances) in members.items():
            curve = survival.kaplan_meier(time, event)
            observed, *ends = curve.at(moment)
            groups[name] = {
                "patients": len(time),
                "events": int(event.sum()),
                "median": curve.median,
                "predicted": chances.mean(),
                "observed": observed,
                "intervals": {"observed": ends},
            }
        time, event, risk, chances = np.hstack(list(members.values()))
        high = risk > 0
        scores, (chi2, p) = super().scores(part), survival.log_rank(time, event, high)
        for name, fit in (
            ("hazard_ratio", np.exp(cox_coefficient(time, event, high.astype(float)))),
            ("calibration_slope", np.array(cox_coefficient(time, event, risk))),
        ):
            scores[name], scores["intervals"][name] = fit[0], fit[1:]
        return scores | {
            "events": int(event.sum()),
            "censored": sum(event == 0),
            "median_follow_up": survival.median_follow_up(time, event),
            "time": moment,
            "risk_groups": groups,
            "log_rank": {"chi2": chi2, "p": p},
            "calibration_curve": survival.survival_calibration(time, event, chances, moment),
        }

    def summary(self, scores: Metrics, leading: bool) -> list[str]:
        test = f"high against low risk; log-rank p {shown_p(scores['log_rank']['p'])}"
        ratio = score_line("Hazard ratio", scores, "hazard_ratio", test)
        return super().summary(scores, leading) + [ratio] * leading

    def rules(self, calibration: Calibration, noun: str) -> list[str]:
        baseline = np.exp(-calibration.more["hazard"])
        return [
            f"For each {noun}, predicted is high risk above a risk of 0, and survival at "
            f"{self.moment} is {baseline:.4g} to the power exp(risk)."
        ]

    def meaning(self) -> str:
        return "A risk is the logarithm of the hazard ratio against the median training patient."

    def head_words(self) -> tuple[str, str]:
        return (
            "ridge-penalised Cox regression",
            "Cox's negative log partial likelihood in each batch",
        )

    def tables(self, run: "RunView", level: "Level") -> Iterable["Table"]:
        return _pages().tables(self, run, level)

    def figures(self, run: "RunView", level: "Level") -> Iterable[Drawing]:
        return _pages().drawings(self, run, level)

    def notes(self, run: "RunView", level: "Level") -> Iterable[tuple[str, str]]:
        told = "The c-index is the share of pairs whose risks are in the order of their events; "
        told += "0.5 is chance." + " Pairs lie within a fold." * ("fold" in level.scores["by"])
        return [("table", told), ("top", told)]

    def own_methods(self, run: "RunView", cite: "Citations") -> list[str]:
        return _pages().methods(self, run, cite)


def _pages() -> Any:
    """Only a report needs Matplotlib."""
    return import_module("oscc_tl.targets.survival.pages")
