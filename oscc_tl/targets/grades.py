"""Grades: classes in an order. The head has a logit for being above each cut between them."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from oscc_tl.data.labels import natural_order
from oscc_tl.data.listing import Listing
from oscc_tl.runs.verdict import score_line
from oscc_tl.settings import Settings
from oscc_tl.stats.bootstrap import bootstrap
from oscc_tl.stats.outcomes.agreement import GRADE_LIMITS, grade_scores
from oscc_tl.stats.outcomes.linear import Loss, above_cuts, fit_linear, grade_loss
from oscc_tl.stats.outcomes.resampling import Weighted
from oscc_tl.stats.scores import Tally
from oscc_tl.storage.names import identity
from oscc_tl.targets.calibration import Calibration
from oscc_tl.targets.outcome import Outcome, scaled
from oscc_tl.targets.target import Drawing, Metrics, Refit, Scaled
from oscc_tl.terminal.errors import UserError, some_of

if TYPE_CHECKING:
    from oscc_tl.report.methods.references import Citations
    from oscc_tl.report.run_view import Level, RunView
    from oscc_tl.report.tables.table import Table
    from oscc_tl.runs.predictions import Predictions

# Log-odds for a tenth more of a ridge's output, at even odds, are 0.4.
_LOGIT_SLOPE = 4.0
# A difference of two probabilities in float32 is noise below this.
_LEAST = 1e-6


def _expected(answers: np.ndarray) -> np.ndarray:
    return answers @ np.arange(answers.shape[1])


def _above(answers: np.ndarray) -> np.ndarray:
    """Rows × cuts: the probability of a higher grade."""
    return answers[:, :0:-1].astype(np.float64).cumsum(axis=1)[:, ::-1]


class Grades(Outcome):
    titles = {  # noqa: RUF012
        "quadratic_kappa": "Quadratic kappa",
        "within_one": "Within one grade",
        "accuracy": "Exact grade",
    }
    label_title, output_words = "Grade", "calibrated probabilities"
    noun, limits, undefined = "grades", GRADE_LIMITS, "all have one grade"

    @classmethod
    def settled(cls, settings: Settings) -> Settings:
        grades = settings.grades
        if len(set(map(identity, grades))) < max(len(grades), 2):
            raise UserError(
                "--grades needs two grades or more, each once, from the lowest, with spaces "
                "between them: --grades mild moderate severe."
            )
        return super().settled(settings)

    @classmethod
    def read(cls, listing: Listing, settings: Settings) -> None:
        labels, known = listing.table["label"], {identity(name): name for name in settings.grades}
        if others := natural_order(name for name in labels.unique() if identity(name) not in known):
            rules = " ".join(f'"{name}="' for name in others[:5])
            raise UserError(
                f"The data has {some_of([f'{name!r}' for name in others])}, which --grades does "
                f"not list. List each in its place, merge it with --relabel OLD=NEW, or leave it "
                f"out with --relabel {rules}."
            )
        listing.table["label"] = labels.map({name: known[identity(name)] for name in set(labels)})
        listing.classes = list(settings.grades)

    @classmethod
    def of(cls, settings: Settings, classes: list[str], rows: pd.DataFrame) -> Self:
        if absent := [name for name in settings.grades if not rows["label"].eq(name).any()]:
            raise UserError(f"--grades lists {some_of(absent)}, which no case has. Leave it out.")
        return cls(settings, classes)

    def truth(self, rows: pd.DataFrame) -> np.ndarray:
        return pd.Index(self.classes).get_indexer(rows["label"])

    def plan_lines(self, rows: pd.DataFrame) -> dict[str, str]:
        return {"Grades": " < ".join(f"{n} {sum(rows['label'] == n):,}" for n in self.classes)}

    @property
    def width(self) -> int:
        return len(self.classes) - 1

    def likelihood(self, truth: np.ndarray) -> Loss:
        return grade_loss(truth)

    def ridge_targets(self, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        above = above_cuts(truth, self.width).astype("float32")
        return above - np.float32(0.5), np.ones(len(truth), "float32")

    def ridge_loss(self, outputs: np.ndarray, truth: np.ndarray) -> Scaled:
        """Each cut listens to its own output and to the mean of all, which is the grade's.

        A weak signal is best shared between the cuts; a strong one may differ from cut to cut.
        """
        mixes = _LOGIT_SLOPE * np.dstack(
            [np.eye(self.width), np.ones((self.width,) * 2) / self.width]
        )
        loss, terms = grade_loss(truth), np.einsum("ri,iot->rot", outputs, mixes)
        _, bias, slopes = fit_linear(loss, outputs[:, :0], self.width, 0, terms, usual=0.5)
        return Scaled(mixes @ slopes, bias, loss(terms @ slopes + bias)[0])

    def loss(self, truth: Any, logits: Any, real: Any, ops: Any) -> Any:
        above = ops.reshape(truth, (-1, 1)) > np.arange(self.width, dtype="float32")
        against = ops.where(above, -logits, logits)
        return real * ops.sum(ops.logaddexp(ops.zeros_like(against), against), axis=1)

    @staticmethod
    def answers(logits: Any, calibration: Calibration, ops: Any = np) -> Any:
        chances = (1 + ops.tanh(scaled(logits, calibration) / 2)) / 2
        above = [ops.ones_like(chances[:, 0])]
        for cut in range(logits.shape[1]):
            # No cut may be likelier than the one below it.
            above.append(ops.minimum(above[-1], chances[:, cut]))
        above.append(ops.zeros_like(above[0]))
        return ops.stack(above[:-1], axis=1) - ops.stack(above[1:], axis=1)

    @property
    def answer_names(self) -> list[str]:
        return self.classes

    def logits_of(self, answers: Any, ops: Any = np) -> Any:
        higher = np.tri(answers.shape[1], answers.shape[1] - 1, -1, "float32")
        above, below = (ops.matmul(answers, side) + _LEAST for side in (higher, 1 - higher))
        return ops.log(above / below)

    def decided(self, fit: Calibration, part: "Predictions", cohort: pd.DataFrame) -> Calibration:
        """Expected grades huddle at the mean, so the cuts close in until calls spread as grades do.

        Of all linear rules, that one has the highest kappa.
        """
        cuts = np.arange(self.width) + 0.5
        if len(set(part.labels)) > 1:
            expected, grades = _expected(part.answers), part.labels
            cuts = expected.mean() + (cuts - grades.mean()) * expected.std() / grades.std()
        return fit.model_copy(update={"more": {"cuts": cuts.tolist()}})

    def refits(self) -> list[Refit]:
        return [
            Refit(
                "cuts between the grades",
                lambda fit, part: self.decided(fit, part, part.rows),
                lambda part: (part.calls - part.labels) ** 2,
            )
        ]

    def calls(self, answers: np.ndarray, calibration: Calibration) -> np.ndarray:
        return np.searchsorted(calibration.more["cuts"], _expected(answers))

    def columns(self, answers: np.ndarray, calibration: Calibration) -> dict[str, Any]:
        return {
            "predicted": np.take(self.classes, self.calls(answers, calibration)),
            "expected_grade": _expected(answers),
            **{f"p_{name}": answers[:, number] for number, name in enumerate(self.classes)},
        }

    def weighted(self, part: "Predictions", answers: np.ndarray) -> Weighted:
        return grade_scores(part.labels, part.each(self.calls, answers), part.units)

    def scores(self, part: "Predictions") -> Metrics:
        confusion, cuts = np.zeros((len(self.classes),) * 2, int), {}
        np.add.at(confusion, (part.labels, part.calls), 1)
        for cut, above in enumerate(_above(part.answers).T):
            sides = np.column_stack([1 - above, above])
            result = bootstrap(Tally((part.labels > cut).astype(int), sides, part.units, 1))
            cuts[self.classes[cut + 1]] = {
                "auroc": result.observed["auroc"],
                "intervals": {"auroc": result.interval("auroc")},
            }
        return super().scores(part) | {"confusion_matrix": confusion, "at_least": cuts}

    def mistakes(self, part: "Predictions") -> np.ndarray:
        wrong, off = np.flatnonzero(~part.right), np.abs(_expected(part.answers) - part.labels)
        return wrong[np.argsort(-off[wrong], kind="stable")]

    def summary(self, scores: Metrics, leading: bool) -> list[str]:
        cuts = scores["at_least"].items() if leading else ()
        lines = [score_line("AUROC", own, "auroc", f"{name} or higher") for name, own in cuts]
        return super().summary(scores, leading) + lines

    def rules(self, calibration: Calibration, noun: str) -> list[str]:
        steps = zip(self.classes[1:], calibration.more["cuts"], strict=True)
        return [
            f"For each {noun}, predicted is {', '.join(f'{n} above {at:.4g}' for n, at in steps)} "
            f"in expected_grade, which counts {self.classes[0]} as 0."
        ]

    def meaning(self) -> str:
        return "Probabilities follow the mix of grades in the training cohort."

    def pooling_recipe(self, calibration: Calibration) -> str:
        fit = calibration.groups or self.lent(calibration)
        shifts = ", ".join(f"{shift:.4g}" for shift in fit.shift or [0])
        return (
            f"average the log-odds of being above each cut, divide by {fit.temperature:.4g} and "
            f"add ({shifts}). If there is only one, its answer stands"
        )

    def head_words(self) -> tuple[str, str]:
        cuts = "at each cut between the grades"
        return f"ridge regression {cuts}", f"the sum of the cross-entropies {cuts}"

    def figures(self, run: "RunView", level: "Level") -> Iterator[Drawing]:
        from oscc_tl.report.figures import scores as drawn
        from oscc_tl.report.style import figure_names

        part, names, curves = level.part, figure_names(self.classes), []
        caption = "From the lowest grade. Colours and percentages are shares of each true grade."
        figure = drawn.confusion_figure(level, names)
        yield Drawing(f"{level.prefix}confusion", "Confusion matrix", caption, figure, "top")
        for cut, own in enumerate(level.scores["at_least"].values()):
            if run.for_paper and own["auroc"] is not None:
                above, name = _above(part.answers)[:, cut], f"≥ {names[cut + 1]}"
                curves.append(drawn.curve_of(name, own, part.labels > cut, above, part.units))
        caption = "Each grade or higher against those below. A band is the 95% interval."
        roc = drawn.roc_figure(curves, level.figure_title)
        yield Drawing(f"{level.prefix}roc", "ROC curve at each cut", caption, roc, "top")

    def tables(self, run: "RunView", level: "Level") -> Iterator["Table"]:
        from oscc_tl.report.tables.scores import INTERVALS, confusion_table, score_cell
        from oscc_tl.report.tables.table import Table

        cuts = level.scores["at_least"].items()
        rows = [[f"{name} or higher", score_cell(own, "auroc")] for name, own in cuts]
        yield Table("cuts", f"Each cut, on {level.sample}", ["Cut", "AUROC"], rows, INTERVALS)
        yield from filter(None, [confusion_table(run, level)])

    def notes(self, run: "RunView", level: "Level") -> list[tuple[str, str]]:
        told = "In quadratic kappa, two grades off costs four times as much as one; 0 is chance."
        return [("table", told), ("top", f"The order is {' < '.join(self.classes)}. {told}")]

    def own_methods(self, run: "RunView", cite: "Citations") -> list[str]:
        return [
            f"Grades were ordered ({' < '.join(self.classes)}), and called from the expected grade "
            "by cuts that gave the calls the mean and spread of the true grades in the same data.",
            f"Agreement was Cohen's kappa with quadratic weights ({cite('cohen1968')}), and "
            "discrimination the AUROC at each cut.",
        ]
