"""All that depends on the kind of answer. Nothing outside `targets/` asks which kind it has.

*Truth* is what is known of a row, *logits* are the head's outputs, and *answers* are what the
saved model gives. Each is an array with a row for each case. The column `label` holds a case's
class or, for other kinds, its stratum: what splits keep balanced.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np
import pandas as pd

from oscc_tl.data.listing import Listing
from oscc_tl.data.sheet import Answer
from oscc_tl.data.sources import AroundSheet, list_labelled
from oscc_tl.settings import Settings
from oscc_tl.stats.aggregation import group_means
from oscc_tl.targets.calibration import Calibration
from oscc_tl.targets.clinical.columns import refuse_the_answer
from oscc_tl.terminal.errors import UserError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from oscc_tl.report.methods.references import Citations
    from oscc_tl.report.run_view import Level, RunView
    from oscc_tl.report.tables.table import Table
    from oscc_tl.runs.predictions import Predictions
    from oscc_tl.stats.outcomes.linear import Loss

Metrics = dict[str, Any]
# Pairs of positions, to fit on and to score, that keep groups whole.
Folds = list[tuple[np.ndarray, np.ndarray]]


class Resampled(Protocol):
    """Scores with their draws over groups. Those of the same rows are paired."""

    observed: dict[str, Any]

    def interval(self, name: str) -> np.ndarray: ...
    def difference(self, other: Any, name: str) -> tuple[float, float, float]: ...
    def difference_p(self, other: Any, name: str) -> float: ...


class Scaled(NamedTuple):
    """Logits are a ridge's outputs @ mix + bias, and then have this loss."""

    mix: np.ndarray
    bias: np.ndarray
    loss: float


class Linear(NamedTuple):
    """A probe on standardised vectors, with the logits of the rows that its folds score."""

    kernel: np.ndarray
    bias: np.ndarray
    strength: float
    rehearsed_logits: np.ndarray


class Refit(NamedTuple):
    """A part of a calibration that `adapt` can fit by itself, and judge by each row's loss."""

    name: str
    fitted: Callable[[Calibration, "Predictions"], Calibration]
    losses: Callable[["Predictions"], np.ndarray]
    # Whether it changes answers, and not only decisions. Its losses are then log-likelihoods.
    moves_answers: bool = False


class Drawing(NamedTuple):
    # The stem of its files.
    name: str
    title: str
    caption: str
    figure: "Figure | None"
    # Of the report: "top", "scores", "calibration" or "decisions".
    section: str = "scores"


@dataclass
class Target(ABC):
    settings: Settings
    # The values of `label`, in order.
    classes: list[str]
    positive_class: str | None = None
    # What the kind settled on seeing the data, as JSON. It is kept in run.json.
    state: dict[str, Any] = field(default_factory=dict)
    # Whether the rows are another set's than the model's own.
    external: bool = False

    # The settings whose default is another for this kind.
    defaults: ClassVar[Mapping[str, Any]] = {}
    # What the column `label` holds, and what the saved model gives.
    label_title: ClassVar[str] = "Outcome"
    output_words: ClassVar[str] = "the answers"
    # How a user of the exported model gets a photograph's answer from those of its tiles.
    tiles_recipe: ClassVar[str] = "average their answers, which comes close to oscc-tl predict"
    # Whether the probe comes from `ridge_targets` and `ridge_loss`, or else from `own_probe`.
    by_ridge: ClassVar[bool] = True
    # Whether epochs train on the cross-entropy that --loss names, or else on `loss`.
    by_cross_entropy: ClassVar[bool] = False
    # The simpler rules that it can be compared with.
    baseline_names: ClassVar[tuple[str, ...]] = ("majority", "colour", "probe")
    # How `resampled` gives a difference its interval, with {} for the plural of its units.
    difference_words: ClassVar[str]

    # Reading

    @classmethod
    def settled(cls, settings: Settings) -> Settings:
        """With this kind's defaults. Refuses a setting that has no meaning for it."""
        return settings

    @classmethod
    def answer(cls, settings: Settings) -> Answer | None:
        """The columns that hold the truth, unless `label` does."""
        return None

    @classmethod
    def asked_columns(cls, settings: Settings) -> list[str]:
        """The user's names for them."""
        return [name for _, name in answer.asked] if (answer := cls.answer(settings)) else []

    @classmethod
    def truth_columns(cls, settings: Settings) -> list[str]:
        return [*answer.columns] if (answer := cls.answer(settings)) else ["label"]

    @classmethod
    def listed(
        cls, settings: Settings, frame: pd.DataFrame | None, around_sheet: AroundSheet = nullcontext
    ) -> Listing:
        """The files of a run, with their truth. A `frame` stands for `settings.data`."""
        listing = list_labelled(settings, frame, cls.answer(settings), around_sheet)
        refuse_the_answer(settings, cls.asked_columns(settings))
        cls.read(listing, settings)
        listing.table = listing.table.reset_index(drop=True)
        return listing

    @classmethod
    @abstractmethod
    def read(cls, listing: Listing, settings: Settings) -> None:
        """Check the cells as the user wrote them, and leave them as `truth` reads them."""

    @classmethod
    @abstractmethod
    def of(cls, settings: Settings, classes: list[str], rows: pd.DataFrame) -> Self:
        """For a new run on these rows."""

    @classmethod  # noqa: B027
    def ask_of_new(cls, listing: Listing, settings: Settings) -> None:
        """Stops a new run whose labels may not mean what they were read as."""

    def fitted_on(self, rows: pd.DataFrame) -> Self:
        """For a model that may learn from these rows, and from no others."""
        return self

    def in_unit_of(self, fit: Calibration) -> Self:
        """As it was for the one model that has this calibration."""
        own = {name: fit.more[name] for name in self.state if name in fit.more}
        return replace(self, state=self.state | own) if own else self

    @abstractmethod
    def truth(self, rows: pd.DataFrame) -> np.ndarray: ...

    @abstractmethod
    def plan_lines(self, rows: pd.DataFrame) -> dict[str, str]:
        """What the plan prints of the outcome, by heading."""

    def check(self, rows: pd.DataFrame) -> list[str]:
        """Warnings about one model's split. Refuses one that nothing can be learnt from."""
        return []

    def check_external(self, settings: Settings, rows: pd.DataFrame) -> None:  # noqa: B027
        """Refuses another set whose truth is not like the run's."""

    # The head

    @property
    @abstractmethod
    def width(self) -> int:
        """The number of logits."""

    def ridge_targets(self, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What the probe regresses on, rows × width, and each row's weight."""
        raise NotImplementedError

    def ridge_loss(self, outputs: np.ndarray, truth: np.ndarray) -> Scaled:
        """From the ridge's out-of-fold outputs, of which there may be none."""
        raise NotImplementedError

    @abstractmethod
    def likelihood(self, truth: np.ndarray) -> "Loss":
        """The loss of logits for these rows, with its gradient, to fit a few weights by."""

    def own_probe(
        self, x: np.ndarray, truth: np.ndarray, units: np.ndarray, folds: Folds
    ) -> Linear:
        """For a kind that ridge regression does not suit. Rows have a mean squared length of 1."""
        raise NotImplementedError

    def loss(self, truth: Any, logits: Any, real: Any, ops: Any) -> Any:
        """Each row's loss in training. `real` is 0 where a batch is padded, and else 1.

        `ops` is keras.ops, or numpy: use what they share.
        """
        raise NotImplementedError

    def direction(self, logits: np.ndarray) -> np.ndarray:
        """For each row, the mix of its logits that a map of the evidence explains."""
        return np.full(logits.shape, 1 / self.width, "float32")

    # Answers

    @property
    def answer_names(self) -> list[str]:
        return ["predicted"]

    @staticmethod
    @abstractmethod
    def answers(logits: Any, calibration: Calibration, ops: Any = np) -> Any:
        """With keras.ops as `ops`, this is the saved model's last layer."""

    @abstractmethod
    def logits_of(self, answers: Any, ops: Any = np) -> Any:
        """Those that give these answers under the calibration of `of_folds`."""

    @property
    def call_names(self) -> list[str]:
        """What `calls` counts through, if the answers are the probabilities of these names."""
        return self.answer_names if len(self.answer_names) > 1 else []

    @property
    def mapped(self) -> tuple[int, str] | None:
        """The answer that colours a map, and a title with {} for its name. Else the call does."""
        return None if self.call_names else (0, "{}")

    def calls(self, answers: np.ndarray, calibration: Calibration) -> np.ndarray:
        """The best guess for each row, as a number."""
        return answers[:, 0]

    @abstractmethod
    def columns(self, answers: np.ndarray, calibration: Calibration) -> dict[str, Any]:
        """The columns that tell the answers in every table, `predicted` first."""

    def shares(self, part: "Predictions", units: np.ndarray) -> dict[str, np.ndarray]:
        """More columns for groups.csv, on how a group's rows differ."""
        return {}

    def pooled(self, part: "Predictions", units: np.ndarray) -> np.ndarray:
        """Each group's logits, from its rows."""
        return group_means(part.logits, units)

    def summed_up(self, tiles: "Predictions") -> np.ndarray:
        """One case's logits, from one model's answers for its tiles."""
        return self.pooled(tiles, np.zeros(len(tiles.rows), int))[0]

    def pooled_baseline(self, baseline: np.ndarray, units: np.ndarray) -> np.ndarray:
        return group_means(baseline, units)

    @abstractmethod
    def calibrate(self, part: "Predictions", cohort: pd.DataFrame) -> Calibration:
        """From the logits of rows that the model did not train on, of which there may be none.

        `cohort` has all rows but the test's.
        """

    def calibrate_groups(self, groups: "Predictions", cohort: pd.DataFrame) -> Calibration:
        """As `calibrate`, with a row for each group in both."""
        return self.calibrate(groups, cohort)

    def lent(self, calibration: Calibration) -> Calibration:
        """For groups, from a model that was fitted on none."""
        return calibration

    def for_summary(self, calibration: Calibration) -> Calibration:
        """For a group's only row, which sums up many tiles: its answers, a group's decisions."""
        return calibration

    @abstractmethod
    def of_folds(self, pooled: "Predictions") -> Calibration:
        """The decisions for the mean of the folds' answers, which it must leave as they are."""

    def at_prevalence(self, calibration: Calibration, prevalence: float) -> Calibration:
        raise UserError("--prevalence is for classes, and this run has none. Leave it out.")

    def refits(self) -> list[Refit]:
        """In the order to try them."""
        return []

    # Scores

    @property
    @abstractmethod
    def titles(self) -> Mapping[str, str]:
        """Each score's title, by its key in metrics.json. The first one leads every summary."""

    @property
    def key_scores(self) -> list[str]:
        """The few that subgroups and comparisons show, with the leading one first."""
        return list(self.titles)[:6]

    @abstractmethod
    def resampled(self, part: "Predictions") -> Resampled: ...

    @abstractmethod
    def overall(self, part: "Predictions", intervals: bool = True) -> Metrics:
        """Each of `titles`, its entry in "intervals" and, if it is NaN, in "undefined"."""

    def scores(self, part: "Predictions") -> Metrics:
        """`overall`, and what only a whole split gets, with "baselines"."""
        return self.overall(part) | {"baselines": {}}

    def adapted_scores(self, scores: Metrics) -> dict[str, str]:
        """By title and as text: those of `scores`, beyond the key ones, that `adapt` may move."""
        return {}

    def mistakes(self, part: "Predictions") -> np.ndarray:
        """The positions of the rows that are worth a second look, the worst first."""
        return np.zeros(0, int)

    # Comparisons of runs

    def compared(self) -> dict[str, str]:
        """The key of each score that is compared, by its column in runs.csv."""
        return {key: key for key in self.key_scores}

    @property
    def tested(self) -> str:
        """The column whose difference leads, with its p."""
        return self.key_scores[0]

    def paired_tests(self, a: "Predictions", b: "Predictions") -> Metrics:
        """More columns for pairs.csv, from two runs' answers for the same rows."""
        return {}

    def joint_test(self, parts: Sequence["Predictions"]) -> Metrics | None:
        return None

    def curve(self, part: "Predictions") -> Metrics | None:
        """A ROC curve."""
        return None

    # Words and pictures

    @abstractmethod
    def summary(self, scores: Metrics, leading: bool) -> list[str]:
        """Lines for a terminal and a model card. A second level needs only a few."""

    def rules(self, calibration: Calibration, noun: str) -> list[str]:
        """Sentences on how the columns follow from the saved model's answers."""
        return []

    def meaning(self) -> str:
        """How to read the answers."""
        return ""

    def pooling_recipe(self, calibration: Calibration) -> str:
        """How a user of the exported model gets a group's answer from those of its rows."""
        return "average the answers"

    def warnings(self, scores: Metrics, noun: str, split: str, leading: bool) -> list[str]:
        """What one level's scores give reason to doubt."""
        return []

    def captions(self, part: "Predictions") -> list[str]:
        """What went wrong with each of these mistakes."""
        truths = part.rows[self.truth_columns(self.settings)].agg(", ".join, axis=1)
        pairs = zip(truths, part.table()["predicted"], strict=True)
        return [f"{truth}, predicted {call}" for truth, call in pairs]

    def notes(self, run: "RunView", level: "Level") -> Iterable[tuple[str, str]]:
        """Paragraphs of the report, each with its section. "table" is under the scores."""
        return ()

    def tables(self, run: "RunView", level: "Level") -> Iterable["Table"]:
        return ()

    def figures(self, run: "RunView", level: "Level") -> Iterable[Drawing]:
        return ()

    def head_words(self) -> tuple[str, str]:
        """For the Methods: the probe's kind of regression, and what training minimised."""
        return "ridge regression", "the loss"

    def methods(self, run: "RunView", cite: "Citations") -> Sequence[str]:
        """Sentences on the calibration and the statistics."""
        return ()
