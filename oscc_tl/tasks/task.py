"""A task is a kind of answer: its labels, the head's width, its loss and its link.

*Truth* is what is known of a row, *logits* are the head's outputs, and *answers* are what the
saved model gives. Each is an array with a row for each case. The column `label` holds a case's
class or, in other tasks, its stratum: what splits keep balanced.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np
import pandas as pd

from oscc_tl.data.listing import Listing
from oscc_tl.data.sheet import Answer
from oscc_tl.data.sources import AroundSheet, list_labelled
from oscc_tl.messages.notices import Notice
from oscc_tl.settings import Settings
from oscc_tl.stats.outcomes.linear import Loss
from oscc_tl.tasks.calibration import Calibration
from oscc_tl.tasks.clinical.columns import refuse_the_answer

# Pairs of positions, to fit on and to score, that keep groups whole.
Folds = list[tuple[np.ndarray, np.ndarray]]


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
    out_of_fold_logits: np.ndarray


@dataclass
class Task(ABC):
    settings: Settings
    # The values of `label`, in order.
    classes: list[str]
    positive_class: str | None = None
    # What the kind settled on seeing the data, as JSON. It is kept in run.json.
    state: dict[str, Any] = field(default_factory=dict)
    # Whether the rows are another set's than the model's own.
    external: bool = False

    # Its folder in tasks/, and its modules in report/wording/ and report/tasks/.
    name: ClassVar[str]
    # The settings whose default is another for this task.
    defaults: ClassVar[Mapping[str, Any]] = {}
    # Whether the probe comes from `ridge_targets` and `ridge_loss`, or else from `own_probe`.
    by_ridge: ClassVar[bool] = True
    # Whether epochs train on the cross-entropy that --loss names, or else on `loss`.
    by_cross_entropy: ClassVar[bool] = False
    # Whether the head answers for each patch. A case's answer then measures what it drew.
    by_patch: ClassVar[bool] = False
    # The simpler rules that it can be compared with.
    baseline_names: ClassVar[tuple[str, ...]] = ("majority", "colour", "probe")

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

    def listed_beside(
        self, settings: Settings, frame: pd.DataFrame | None, around_sheet: AroundSheet
    ) -> Listing:
        """The same for another set, on which this task's run is to be scored."""
        return self.listed(settings, frame, around_sheet)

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

    def check(self, rows: pd.DataFrame) -> list[Notice]:
        """Warnings about one model's split. Refuses one that nothing can be learnt from."""
        return []

    def check_external(self, settings: Settings, rows: pd.DataFrame) -> None:  # noqa: B027
        """Refuses another set whose truth is not like the run's."""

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
    def likelihood(self, truth: np.ndarray) -> Loss:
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

    @property
    def healthy_logits(self) -> np.ndarray:
        """For each logit, whether it speaks for the lack of disease."""
        return np.zeros(self.width, bool)

    def contrasts(self, logits: np.ndarray) -> np.ndarray:
        """The logits without any part that the answers ignore."""
        return logits

    def direction(self, logits: np.ndarray) -> np.ndarray:
        """For each row, the mix of its logits that a map of the evidence explains."""
        return np.full(logits.shape, 1 / self.width, "float32")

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

    def calls(self, answers: np.ndarray, calibration: Calibration) -> np.ndarray:
        """The best guess for each row, as a number."""
        return answers[:, 0]

    @abstractmethod
    def columns(self, answers: np.ndarray, calibration: Calibration) -> dict[str, Any]:
        """The columns that tell the answers in every table, `predicted` first."""


T = TypeVar("T", bound=Task)


@dataclass(frozen=True)
class TaskPart(Generic[T]):
    """A task's calibrator, metrics, wording or pages."""

    task: T


def part_for(task: Task, module: str, suffix: str) -> Any:
    """Imported on first use, since statistics and figures are slow to load."""
    return getattr(import_module(module.format(task.name)), task.name.title() + suffix)(task)
