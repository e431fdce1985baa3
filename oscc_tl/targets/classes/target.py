"""Classes as a `Target`."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from scipy.special import log_softmax

from oscc_tl.data.listing import Listing
from oscc_tl.settings import Settings
from oscc_tl.stats.aggregation import allowance, group_means, top_means
from oscc_tl.stats.bootstrap import DIFFERENCE_WORDS, Bootstrap
from oscc_tl.stats.calibration import fit_temperature, probabilities_of
from oscc_tl.stats.conformal import conformal_sets
from oscc_tl.stats.mcnemar import cochran_q
from oscc_tl.stats.outcomes.linear import Loss, class_loss
from oscc_tl.storage.owners import owners_of
from oscc_tl.targets.calibration import Calibration
from oscc_tl.targets.cells import numbers_among
from oscc_tl.targets.classes import comparing, fitting, folders, names, refits, scores, words
from oscc_tl.targets.target import Drawing, Metrics, Refit, Scaled, Target
from oscc_tl.terminal.console import warn
from oscc_tl.terminal.errors import UserError

if TYPE_CHECKING:
    from oscc_tl.report.methods.references import Citations
    from oscc_tl.report.run_view import Level, RunView
    from oscc_tl.report.tables.table import Table
    from oscc_tl.runs.predictions import Predictions

# For a probe whose groups are too few to fit one on.
USUAL_TEMPERATURE = 0.2
MOST_NUMBERED = 10


class Classes(Target):
    label_title, output_words = "Class", "calibrated probabilities"
    tiles_recipe = "take each class's geometric mean over the tiles, and divide by their sum"
    by_cross_entropy, difference_words = True, DIFFERENCE_WORDS

    @classmethod
    def read(cls, listing: Listing, settings: Settings) -> None:
        holders = owners_of(listing.table).groupby(listing.table["label"]).nunique()
        numbers = numbers_among(holders.index.to_series())
        measured = len(holders) > MOST_NUMBERED or (len(holders) > 2 and (numbers % 1 > 0).any())
        if not (listing.labels_from_table and measured and numbers.notna().all()):
            return
        told = (
            f"The labels are {len(holders):,} numbers, read as unrelated classes. For a "
            "measurement give --number-column, for survival --time-column and --event-column, "
            "and for an ordered scale --grades."
        )
        if holders.median() < 2:
            raise UserError(told)
        warn(told)

    @classmethod
    def ask_of_new(cls, listing: Listing, settings: Settings) -> None:
        if not listing.labels_from_table:
            folders.ask_of_folders(listing, settings.relabel)

    @classmethod
    def of(cls, settings: Settings, classes: list[str], rows: pd.DataFrame) -> Self:
        target = cls(
            settings, classes, names.choose_positive_class(classes, settings.positive_class)
        )
        if settings.prevalence is not None:
            target._mix(settings.prevalence, [1.0] * len(classes))
        return target

    @cached_property
    def positive(self) -> int | None:
        return None if self.positive_class is None else self.classes.index(self.positive_class)

    @cached_property
    def healthy(self) -> int | None:
        return self.state.get("healthy", names.healthy_number(self.classes, self.positive_class))

    @property
    def at_risk(self) -> int | None:
        """Of two classes, the one whose probability is drawn, even if neither is the disease."""
        return self.positive if self.positive_class or self.width != 2 else 1

    @property
    def recalls(self) -> dict[str, int]:
        """Two classes of which neither is the disease each have a score of their own."""
        unsettled = self.width == 2 and not self.positive_class
        return {f"recall_{name}": n for n, name in enumerate(self.classes) if unsettled}

    def truth(self, rows: pd.DataFrame) -> np.ndarray:
        return pd.Index(self.classes).get_indexer(rows["label"])

    def plan_lines(self, rows: pd.DataFrame) -> dict[str, str]:
        sizes = ", ".join(f"{name} {sum(rows['label'] == name):,}" for name in self.classes)
        if self.width > 2 and all(map(str.isdigit, self.classes)):
            sizes += "; if they have an order, give it with --grades"
        return {"Classes": sizes + f"; positive: {self.positive_class}" * bool(self.positive_class)}

    def check(self, rows: pd.DataFrame) -> list[str]:
        if not self.recalls:
            return []
        return [
            "The names of the classes do not say which is the disease, so each one's recall is "
            "given by name. For a sensitivity and its threshold, pass --positive-class."
        ]

    @property
    def width(self) -> int:
        return len(self.classes)

    def ridge_targets(self, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        sizes, weights = np.bincount(truth), np.ones(len(truth))
        if self.settings.class_weights == "balanced":
            weights = len(truth) / (np.count_nonzero(sizes) * sizes[truth])
        one_hot = np.eye(self.width, dtype="float32")[truth]
        return one_hot - np.float32(1 / self.width), weights.astype("float32")

    def ridge_loss(self, outputs: np.ndarray, truth: np.ndarray) -> Scaled:
        """The log loss. Accuracy is too coarse: on a small set most trials tie."""
        weights = self.ridge_targets(truth)[1]
        temperature = fit_temperature(outputs, truth, weights) if len(truth) else USUAL_TEMPERATURE
        loss = -log_softmax(outputs / temperature, axis=1)[np.arange(len(truth)), truth] @ weights
        return Scaled(np.eye(self.width) / temperature, np.zeros(self.width), float(loss))

    def loss(self, truth: Any, logits: Any, real: Any, ops: Any) -> Any:
        """Against hard labels, as validation counts it. Only numpy is asked for."""
        return -real * log_softmax(logits, axis=1)[np.arange(len(truth)), truth]

    def direction(self, logits: np.ndarray) -> np.ndarray:
        """Softmax ignores what all logits share, so the top one is explained against the rest."""
        return np.eye(self.width, dtype="float32")[logits.argmax(axis=1)] - 1 / self.width

    @property
    def mapped(self) -> tuple[int, str] | None:
        return None if self.at_risk is None else (self.at_risk, "Probability of {}")

    @property
    def answer_names(self) -> list[str]:
        return self.classes

    def likelihood(self, truth: np.ndarray) -> Loss:
        return class_loss(truth, self.ridge_targets(truth)[1])

    @staticmethod
    def answers(logits: Any, calibration: Calibration, ops: Any = np) -> Any:
        if ops is np:
            return probabilities_of(fitting.scaled(logits, calibration))
        shift = np.array(calibration.shift or 0, "float32")
        return ops.softmax(logits / calibration.temperature + shift)

    def logits_of(self, answers: Any, ops: Any = np) -> Any:
        return ops.log(ops.maximum(answers, 1e-30))

    def calls(self, answers: np.ndarray, calibration: Calibration) -> np.ndarray:
        return fitting.even(answers, calibration).argmax(axis=1)

    def columns(self, answers: np.ndarray, calibration: Calibration) -> dict[str, Any]:
        classes, calls = np.array(self.classes), self.calls(answers, calibration)
        sets = conformal_sets(fitting.even(answers, calibration), calibration.conformal_quantile)
        columns = {
            "predicted": classes[calls],
            "confidence": answers[np.arange(len(calls)), calls],
            **{f"p_{name}": answers[:, number] for number, name in enumerate(self.classes)},
            "conformal_set": ["|".join(classes[members]) for members in sets],
        }
        if self.positive is None:
            return columns
        if (threshold := calibration.threshold) is None:
            return columns | {"call_at_threshold": "", "threshold": np.nan}
        sick = answers[:, self.positive].astype(np.float64) >= threshold
        called = classes[np.where(sick, self.positive, 1 - self.positive)]
        return columns | {"call_at_threshold": called, "threshold": threshold}

    def shares(self, part: "Predictions", units: np.ndarray) -> dict[str, np.ndarray]:
        shares = group_means(np.eye(self.width)[part.calls], units)
        return {f"share_{name}": shares[:, number] for number, name in enumerate(self.classes)}

    def pooled(self, part: "Predictions", units: np.ndarray) -> np.ndarray:
        even = part.each(fitting.even, part.answers)
        if self.settings.aggregate != "top":
            return self.logits_of(group_means(even, units))
        logits = self.logits_of(top_means(even, units, self.healthy))
        fitted_by = part.calibrated_by[np.unique(units, return_index=True)[1]]
        for number, fit in enumerate(part.calibrations):
            if fit.healthy and (own := fitted_by == number).any():
                logits[own, self.healthy] += allowance(
                    np.array(fit.healthy), np.bincount(units)[own]
                )
        return logits

    def summed_up(self, tiles: "Predictions") -> np.ndarray:
        fit = tiles.calibrations[0]
        logs = super().summed_up(tiles) + np.log(fit.cutoffs or 1)
        return (logs - np.array(fit.shift or 0)) * fit.temperature

    def pooled_baseline(self, baseline: np.ndarray, units: np.ndarray) -> np.ndarray:
        """A rule without probabilities gives a group the class that it gives most of its rows."""
        if baseline.ndim == 2:
            return group_means(baseline, units)
        return group_means(np.eye(self.width)[baseline], units).argmax(axis=1)

    def calibrate(self, part: "Predictions", cohort: pd.DataFrame) -> Calibration:
        return fitting.calibrated(self, part, cohort, of_groups=False)

    def calibrate_groups(self, groups: "Predictions", cohort: pd.DataFrame) -> Calibration:
        return fitting.calibrated(self, groups, cohort, of_groups=True)

    def lent(self, calibration: Calibration) -> Calibration:
        """The rows' prevalence and threshold, and nothing else."""
        shift = calibration.cutoffs and np.log(calibration.cutoffs).tolist()
        plain = {"temperature": 1.0, "shift": shift, "conformal_quantile": None}
        return calibration.model_copy(update=plain)

    def for_summary(self, calibration: Calibration) -> Calibration:
        threshold, groups = calibration.threshold, calibration.groups
        if groups and groups.threshold is not None and self.positive is not None:
            at = np.where(np.arange(2) == self.positive, groups.threshold, 1 - groups.threshold)
            logits = (self.logits_of(at[None]) - np.array(groups.shift or 0)) * groups.temperature
            threshold = float(self.answers(logits, self.lent(calibration))[0, self.positive])
        return calibration.model_copy(update={"threshold": threshold, "conformal_quantile": None})

    def of_folds(self, pooled: "Predictions") -> Calibration:
        fit = Calibration()
        for name in ("prevalence", "cohort", "cutoffs"):
            if all(each := [getattr(fold, name) for fold in pooled.calibrations]):
                setattr(fit, name, np.mean(each, axis=0).tolist())
        even = pooled.each(fitting.even, pooled.answers)
        return fitting.decided(self, fit, pooled.labels, pooled.answers, even)

    def _mix(self, prevalence: float, cohort: list[float]) -> np.ndarray:
        """Among more classes, the diseases share the prevalence as they do in the cohort."""
        if not 0 < prevalence < 1:
            raise UserError(
                f"--prevalence is a share between 0 and 1, such as 0.05: not {prevalence}."
            )
        if self.healthy is None:
            cure = "Pass --positive-class to train" if self.width == 2 else "Leave it out"
            raise UserError(
                "--prevalence is the share of cases that are not healthy, and the names of the "
                f"classes do not say which one is. {cure}."
            )
        ill = np.where(np.arange(self.width) == self.healthy, 0, cohort)
        return np.where(ill, prevalence * ill / ill.sum(), 1 - prevalence)

    def at_prevalence(self, calibration: Calibration, prevalence: float) -> Calibration:
        if calibration.cohort is None:
            raise UserError(
                "--prevalence needs a run whose probabilities are risks. This one was made by "
                "0.2 or earlier, or with --no-risks. Train it again."
            )
        return fitting.moved(calibration, self._mix(prevalence, calibration.cohort), self.positive)

    def refits(self) -> list[Refit]:
        return [refits.PREVALENCE, *[refits.THRESHOLD] * (self.positive is not None), refits.SETS]

    @property
    def titles(self) -> dict[str, str]:
        return words.titles(self)

    @property
    def key_scores(self) -> list[str]:
        own = self.recalls or ("recall", "specificity")
        return ["balanced_accuracy", "accuracy", *own, "auroc", "ece"]

    def resampled(self, part: "Predictions") -> Bootstrap:
        return scores.resampled(self, scores.tally_of(self, part))

    def overall(self, part: "Predictions", intervals: bool = True) -> Metrics:
        tally = scores.tally_of(self, part)
        return scores.overall(self, tally, scores.resampled(self, tally) if intervals else None)

    def scores(self, part: "Predictions") -> Metrics:
        return scores.all_scores(self, part)

    def adapted_scores(self, scores: Metrics) -> dict[str, str]:
        return words.adapted_scores(scores)

    def mistakes(self, part: "Predictions") -> np.ndarray:
        wrong, sure = np.flatnonzero(~part.right), part.each(fitting.even, part.answers).max(axis=1)
        return wrong[np.argsort(-sure[wrong], kind="stable")]

    def compared(self) -> dict[str, str]:
        shared = ("accuracy", "balanced_accuracy", "auroc", "ece", *self.recalls)
        own = {} if self.recalls else {"sensitivity": "recall", "specificity": "specificity"}
        return {key: key for key in shared} | own

    @property
    def tested(self) -> str:
        return "auroc"

    def paired_tests(self, a: "Predictions", b: "Predictions") -> Metrics:
        return comparing.paired_tests(a, b, self.at_risk)

    def joint_test(self, parts: Sequence["Predictions"]) -> Metrics:
        return cochran_q(np.column_stack([part.right for part in parts]))

    def curve(self, part: "Predictions") -> Metrics:
        return comparing.curve(part, self.at_risk)

    def summary(self, scores: Metrics, leading: bool) -> list[str]:
        return words.summary(self, scores, leading)

    def rules(self, calibration: Calibration, noun: str) -> list[str]:
        return words.rules(self, calibration, noun)

    def meaning(self) -> str:
        return words.risk_note(self)

    def pooling_recipe(self, calibration: Calibration) -> str:
        return words.pooling_recipe(self, calibration)

    def warnings(self, scores: Metrics, noun: str, split: str, leading: bool) -> list[str]:
        doubts = words.doubts(self, scores, noun, split) if leading else []
        return doubts + words.calibration_warnings(scores, noun, split)

    def captions(self, part: "Predictions") -> list[str]:
        rows = zip(
            part.rows["label"], *part.table()[["predicted", "confidence"]].T.values, strict=True
        )
        return [f"{truth} called {call}, at {sure:.1%}" for truth, call, sure in rows]

    # The report's libraries are slow to load, so its parts are imported when it is made.

    def notes(self, run: "RunView", level: "Level") -> Iterable[tuple[str, str]]:
        from oscc_tl.targets.classes.pages import notes

        return notes(self, run, level)

    def tables(self, run: "RunView", level: "Level") -> Iterable["Table"]:
        from oscc_tl.targets.classes.tables import level_tables

        return level_tables(run, level, words.call_rule(self, level.scores.get("cutoffs")))

    def figures(self, run: "RunView", level: "Level") -> Iterable[Drawing]:
        from oscc_tl.targets.classes.pages import drawings

        return drawings(self, run, level)

    def head_words(self) -> tuple[str, str]:
        weighted = "class-weighted " * (self.settings.class_weights == "balanced")
        return f"{weighted}ridge regression", f"the {weighted}cross-entropy"

    def methods(self, run: "RunView", cite: "Citations") -> list[str]:
        from oscc_tl.targets.classes.pages import methods

        return methods(self, run, cite)
