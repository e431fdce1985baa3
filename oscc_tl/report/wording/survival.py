"""Survival in words."""

import numpy as np
import pandas as pd

from oscc_tl.messages.words import counted
from oscc_tl.report.wording.outcome import OutcomeWording
from oscc_tl.report.wording.scores import score_line, shown_p
from oscc_tl.stats.outcomes import survival
from oscc_tl.tasks.calibration import Calibration
from oscc_tl.tasks.metrics import Metrics
from oscc_tl.tasks.predictions import Predictions
from oscc_tl.tasks.survival.task import Survival


class SurvivalWording(OutcomeWording[Survival]):
    output_words = "the risk"
    strata_words = "its event: before or after the events' median time, or censored"
    mistake_words = (
        "A mistake is a low risk with the event by the time at which survival is given, or a high "
        "risk without it until then."
    )

    @property
    def end_point(self) -> str:
        return f"Time to the event ({self.task.settings.event_column})"

    def outcome_sentence(self) -> str:
        settings = self.task.settings
        return (
            f"The outcome was the time ({', '.join(settings.time_column)}) to an event "
            f"({settings.event_column}), and those without it were censored. Median follow-up was "
            "found by the reverse Kaplan–Meier method."
        )

    def outcomes(self, rows: pd.DataFrame) -> pd.Series:
        codes = 1 - self.task.truth(rows)[:, 1].astype(int)
        return pd.Series(pd.Categorical.from_codes(codes, ["event", "censored"]), rows.index)

    def measures(self, rows: pd.DataFrame) -> dict[str, str]:
        time, event = self.task.truth(rows).T
        # Among events alone, the reverse Kaplan–Meier curve never falls.
        median = "–" if event.all() else self.lasting(survival.median_follow_up(time, event))
        return {"median follow-up": median}

    def lasting(self, time: float | None) -> str:
        if time is None or np.isnan(time):
            return "not reached"
        return f"{time:,.6g} {self.task.unit}".strip()

    @property
    def moment(self) -> str:
        """The stated time, in words."""
        return ("" if self.task.unit else "time ") + self.lasting(self.task.state["time"])

    def plan_lines(self, rows: pd.DataFrame) -> dict[str, str]:
        time, event = self.task.of_patients(rows)
        follow_up = self.lasting(survival.median_follow_up(time, event))
        return {
            "Survival": f"{counted(int(event.sum()), 'event')} and {sum(event == 0):,} censored; "
            f"median follow-up {follow_up}; survival is given at {self.moment}"
        }

    def summary(self, scores: Metrics, leading: bool) -> list[str]:
        test = f"high against low risk; log-rank p {shown_p(scores['log_rank']['p'])}"
        ratio = score_line("Hazard ratio", scores, "hazard_ratio", test)
        return super().summary(scores, leading) + ([ratio] if leading else [])

    def rules(self, calibration: Calibration, noun: str) -> list[str]:
        baseline = np.exp(-calibration.more["hazard"])
        return [
            f"For each {noun}, predicted is high risk above a risk of 0, and survival at "
            f"{self.moment} is {baseline:.4g} to the power exp(risk)."
        ]

    def calls(self, part: Predictions) -> list[str]:
        pairs = part.table()[["predicted", "risk"]].to_numpy()
        return [f"{call} (risk {risk:z.2f}, cut-off 0)" for call, risk in pairs]

    def captions(self, part: Predictions) -> list[str]:
        return [
            f"{'event' if event else 'censored'} at {self.lasting(time)}, called {call}"
            for (time, event), call in zip(part.labels, self.calls(part), strict=True)
        ]

    def meaning(self) -> str:
        return "A risk is the logarithm of the hazard ratio against the median training patient."

    def head_words(self) -> tuple[str, str]:
        return (
            "ridge-penalised Cox regression",
            "Cox's negative log partial likelihood in each batch",
        )
