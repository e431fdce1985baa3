"""What a report of survival draws and says, and its part of the Methods."""

from collections.abc import Iterable, Iterator

from oscc_tl.messages.words import capital, plural
from oscc_tl.report.figures.outcomes import survival_calibration_figure, survival_figure
from oscc_tl.report.methods.references import Citations
from oscc_tl.report.run_view import Level, RunView
from oscc_tl.report.tables.multivariable import Adjusted
from oscc_tl.report.tables.scores import INTERVALS, score_cell
from oscc_tl.report.tables.table import Table
from oscc_tl.report.tasks.base import Drawing
from oscc_tl.report.tasks.outcome import OutcomePages
from oscc_tl.report.verdict import joint_model
from oscc_tl.report.wording.scores import shown, shown_p
from oscc_tl.report.wording.survival import SurvivalWording
from oscc_tl.stats.outcomes.multivariable import cox_regression
from oscc_tl.tasks.predictions import Predictions
from oscc_tl.tasks.survival.metrics import SurvivalMetrics
from oscc_tl.tasks.survival.task import Survival


class SurvivalPages(OutcomePages[Survival]):
    regression_words = "Cox's model, with Wald's intervals,"

    @property
    def wording(self) -> SurvivalWording:
        return SurvivalWording(self.task)

    def figures(self, run: RunView, level: Level) -> Iterator[Drawing]:
        """Once only: they count patients at any level."""
        if level is not run.levels[0]:
            return
        scores, groups = level.scores, SurvivalMetrics(self.task).risk_groups(level.part)
        test = f"Hazard ratio {score_cell(scores, 'hazard_ratio')}"
        test += f"\nLog-rank p: {shown_p(scores['log_rank']['p'])}"
        test = f"Image and clinical columns\n{test}" if run.part.alone else test
        figure = survival_figure(
            {capital(name): own[:2] for name, own in groups.items()},
            level.figure_title,
            capital(self.task.unit or "time"),
            test,
            self.task.a_year,
        )
        caption = f"Bands are 95% intervals, and ticks mark censored times. {_groups_of(run)}"
        yield Drawing("kaplan_meier", "Kaplan–Meier curves", caption, figure, "top")
        points = scores["calibration_curve"]
        figure = survival_calibration_figure(points, level.figure_title, self.wording.moment)
        caption = (
            f"In {len(points)} bins of equal size, with 95% intervals. The calibration slope is "
            f"{score_cell(scores, 'calibration_slope')}; below 1, risks are too extreme."
        )
        yield Drawing(
            "calibration", f"Calibration at {self.wording.moment}", caption, figure, "top"
        )

    def tables(self, run: RunView, level: Level) -> Iterator[Table]:
        if level is not run.levels[0]:
            return
        scores = level.scores
        header = ["Group", capital(plural(run.unit)), "Events", "Median survival"]
        header += [f"Predicted at {self.wording.moment}", f"Observed at {self.wording.moment}"]
        rows = [
            [
                *(capital(name), f"{own['patients']:,}", f"{own['events']:,}"),
                *(
                    self.wording.lasting(own["median"]),
                    shown(own["predicted"]),
                    score_cell(own, "observed"),
                ),
            ]
            for name, own in scores["risk_groups"].items()
        ]
        note = (
            f"{_groups_of(run)} The hazard ratio of high against low risk is "
            f"{score_cell(scores, 'hazard_ratio')} (log-rank χ²: "
            f"{shown(scores['log_rank']['chi2'], 'chi2')}; p: "
            f"{shown_p(scores['log_rank']['p'])}). Median follow-up: "
            f"{self.wording.lasting(scores['median_follow_up'])}. {INTERVALS}"
        )
        yield Table("risk_groups", f"Risk groups of {level.sample}", header, rows, note)

    def notes(self, run: RunView, level: Level) -> Iterable[tuple[str, str]]:
        told = "The c-index is the share of pairs whose risks are in the order of their events; "
        told += "0.5 is chance." + (" Pairs lie within a fold." if _within_folds(run) else "")
        return [("table", told), ("top", told)]

    def regressions(self, image: Predictions) -> list[Adjusted]:
        return [Adjusted("Hazard ratio", cox_regression, image.labels, image.answers[:, 0])]

    def call_methods(self, run: RunView, cite: Citations) -> list[str]:
        return [
            "Risks were centred on their median in the calibration data, which parted high "
            f"risk from low. The baseline survival at {self.wording.moment} was matched to the "
            "Kaplan–Meier estimate on the training side."
        ]

    def score_methods(self, run: RunView, cite: Citations) -> list[str]:
        within = ", over pairs within a fold of the cross-validation" if _within_folds(run) else ""
        return [
            f"Discrimination was Harrell's c-index ({cite('harrell1982')}){within}.",
            f"Risk groups were compared by Kaplan–Meier curves ({cite('kaplan1958')}) with "
            f"Greenwood's intervals, the log-rank test, and Cox's model ({cite('cox1972')}) with "
            f"Efron's correction for ties ({cite('efron1977')}) and Wald's interval.",
            f"Predicted survival at {self.wording.moment} was set against that observed.",
        ]


def _within_folds(run: RunView) -> bool:
    return run.split == "test" and len(set(run.part.rows.get("fold", ()))) > 1


def _groups_of(run: RunView) -> str:
    """Whose risks part the groups, and where."""
    joint = joint_model(run.record)
    whose = f"The risks are from {joint}, not from the image alone. " if joint else ""
    apart = "" if run.split == "val" else ", not of those shown"
    return f"{whose}The groups part at the median risk of those who calibrated the model{apart}."
