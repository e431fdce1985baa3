"""What is fitted after training, to turn a head's logits into answers and decisions."""

from typing import Any, Self

import numpy as np
from pydantic import BaseModel

from oscc_tl.tasks.clinical.model import Clinical
from oscc_tl.terminal.flags import AggregateName


class PictureRule(BaseModel):
    """For a model of single tiles: a large picture's logits are slope × its pooled ones + bias."""

    aggregate: AggregateName
    slope: float = 1.0
    bias: list[float] | None = None


class Calibration(BaseModel):
    """Fitted on `count` rows of `split`, or of all the "folds"."""

    # The groups' part is of the same split as the rest, and does not repeat it.
    split: str = "none"
    count: int = 0
    # The training rows among them, each scored by a probe that had not seen its group.
    rehearsed: int = 0
    # Answers come from logits / temperature + shift.
    temperature: float = 1.0
    shift: list[float] | None = None
    # The classes' shares that the probabilities follow, and their shares in the run's own data.
    prevalence: list[float] | None = None
    cohort: list[float] | None = None
    # The class is predicted whose probability is the highest multiple of its cut-off.
    cutoffs: list[float] | None = None
    # The positive class is called at or above this probability, to reach the wanted sensitivity.
    threshold: float | None = None
    # The conformal score that the wanted share of rows stay within. None with too few.
    conformal_quantile: float | None = None
    # Quantiles of how ill the healthy rows looked, from which `top` allows for a group's size.
    healthy: list[float] | None = None
    # The mean odds of disease from which `worst` calls many rows ill.
    odds_cutoff: float | None = None
    # Whatever else a kind fits, as JSON.
    more: dict[str, Any] = {}
    # Where `adapt` has fitted one. Otherwise tiles are joined as a patient's files are.
    for_pictures: PictureRule | None = None
    # The same again for the pooled rows of a patient, or other group.
    groups: "Calibration | None" = None
    # With clinical columns, all the above is of the joint logits, which this makes.
    clinical: Clinical | None = None
    # The same again for each part alone: "image" and "clinical".
    alone: dict[str, "Calibration"] = {}

    def anonymous(self) -> Self:
        """For a file that is sent."""
        changes = {"clinical": self.clinical and self.clinical.anonymous()}
        return self.model_copy(update=changes | {"groups": self.groups and self.groups.anonymous()})

    def natural(self, logits: np.ndarray) -> np.ndarray:
        """On the scale of a task's likelihood: calibrated, but without any prevalence."""
        return logits / self.temperature + np.array(self.shift or 0) - np.log(self.cutoffs or 1)

    @property
    def of_image(self) -> "Calibration":
        """The one that applies to the head's own logits."""
        return self.alone.get("image", self)
