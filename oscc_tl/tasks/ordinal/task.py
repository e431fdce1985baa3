"""Ordinal classification: grades. The head has a logit for being above each cut between them."""

from typing import Any, Self

import numpy as np
import pandas as pd

from oscc_tl.data.labels import natural_order
from oscc_tl.data.listing import Listing
from oscc_tl.messages.errors import UserError, some_of
from oscc_tl.settings import Settings
from oscc_tl.stats.outcomes.linear import Loss, above_cuts, fit_linear, grade_loss
from oscc_tl.storage.names import identity
from oscc_tl.tasks.calibration import Calibration
from oscc_tl.tasks.outcome.task import Outcome, scaled
from oscc_tl.tasks.task import Scaled

# Log-odds for a tenth more of a ridge's output, at even odds, are 0.4.
_LOGIT_SLOPE = 4.0
# A difference of two probabilities in float32 is noise below this.
_LEAST = 1e-6


def expected_grades(answers: np.ndarray) -> np.ndarray:
    return answers @ np.arange(answers.shape[1])


def chances_above(answers: np.ndarray) -> np.ndarray:
    """Rows × cuts: the probability of a higher grade."""
    return answers[:, :0:-1].astype(np.float64).cumsum(axis=1)[:, ::-1]


class Ordinal(Outcome):
    name, noun = "ordinal", "grades"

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

    def calls(self, answers: np.ndarray, calibration: Calibration) -> np.ndarray:
        return np.searchsorted(calibration.more["cuts"], expected_grades(answers))

    def columns(self, answers: np.ndarray, calibration: Calibration) -> dict[str, Any]:
        return {
            "predicted": np.take(self.classes, self.calls(answers, calibration)),
            "expected_grade": expected_grades(answers),
            **{f"p_{name}": answers[:, number] for number, name in enumerate(self.classes)},
        }
