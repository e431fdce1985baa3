"""Classification: unordered classes, by softmax and cross-entropy."""

from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import log_softmax

from oscc_tl.data.listing import Listing
from oscc_tl.messages.errors import UserError
from oscc_tl.messages.events import announce
from oscc_tl.messages.notices import Notice, notice
from oscc_tl.settings import Settings
from oscc_tl.stats.calibration import fit_temperature, probabilities_of
from oscc_tl.stats.conformal import conformal_sets
from oscc_tl.stats.outcomes.linear import Loss, class_loss
from oscc_tl.storage.owners import owners_of
from oscc_tl.tasks.calibration import Calibration
from oscc_tl.tasks.cells import numbers_among
from oscc_tl.tasks.classification import folders, names
from oscc_tl.tasks.classification.probabilities import balanced, scaled
from oscc_tl.tasks.task import Scaled, Task

# For a probe whose groups are too few to fit one on.
USUAL_TEMPERATURE = 0.2
MOST_NUMBERED = 10


class Classification(Task):
    name, by_cross_entropy = "classification", True

    @classmethod
    def read(cls, listing: Listing, settings: Settings) -> None:
        holders = owners_of(listing.table).groupby(listing.table["label"]).nunique()
        numbers = numbers_among(holders.index.to_series())
        measured = len(holders) > MOST_NUMBERED or (len(holders) > 2 and (numbers % 1 > 0).any())
        if not (listing.labels_from_table and measured and numbers.notna().all()):
            return
        told = notice("numbers_as_classes", count=len(holders))
        if holders.median() < 2:
            raise UserError(str(told))
        announce(told)

    @classmethod
    def ask_of_new(cls, listing: Listing, settings: Settings) -> None:
        if not listing.labels_from_table:
            folders.ask_of_folders(listing, settings.relabel)

    @classmethod
    def of(cls, settings: Settings, classes: list[str], rows: pd.DataFrame) -> Self:
        task = cls(settings, classes, names.choose_positive_class(classes, settings.positive_class))
        if settings.prevalence is not None:
            task.mix_at(settings.prevalence, [1.0] * len(classes))
        return task

    @cached_property
    def positive(self) -> int | None:
        return None if self.positive_class is None else self.classes.index(self.positive_class)

    @cached_property
    def healthy(self) -> int | None:
        return self.state.get("healthy", names.healthy_number(self.classes, self.positive_class))

    @cached_property
    def healthy_logits(self) -> np.ndarray:
        """The healthy class or, among kinds of tissue, all but the tumours."""
        if self.healthy is None and self.are_tissues:
            return np.array(names.beside_tumour(self.classes))
        return np.arange(self.width) == self.healthy

    @cached_property
    def are_tissues(self) -> bool:
        """Whether the classes are kinds of tissue, such as stroma, and so no diagnoses."""
        return names.are_tissues(self.classes)

    def contrasts(self, logits: np.ndarray) -> np.ndarray:
        return logits - logits.mean(axis=1, keepdims=True)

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

    def check(self, rows: pd.DataFrame) -> list[Notice]:
        if not self.recalls:
            return []
        return [notice("no_positive_class")]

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
    def answer_names(self) -> list[str]:
        return self.classes

    def likelihood(self, truth: np.ndarray) -> Loss:
        return class_loss(truth, self.ridge_targets(truth)[1])

    @staticmethod
    def answers(logits: Any, calibration: Calibration, ops: Any = np) -> Any:
        if ops is np:
            return probabilities_of(scaled(logits, calibration))
        shift = np.array(calibration.shift or 0, "float32")
        return ops.softmax(logits / calibration.temperature + shift)

    def logits_of(self, answers: Any, ops: Any = np) -> Any:
        return ops.log(ops.maximum(answers, 1e-30))

    def calls(self, answers: np.ndarray, calibration: Calibration) -> np.ndarray:
        return balanced(answers, calibration).argmax(axis=1)

    def columns(self, answers: np.ndarray, calibration: Calibration) -> dict[str, Any]:
        classes, calls = np.array(self.classes), self.calls(answers, calibration)
        sets = conformal_sets(balanced(answers, calibration), calibration.conformal_quantile)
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

    def mix_at(self, prevalence: float, cohort: list[float]) -> np.ndarray:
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
