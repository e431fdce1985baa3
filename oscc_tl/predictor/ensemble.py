"""A run answers with the mean of its members: one model, or an ensemble of its folds' models."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oscc_tl.predictor.out_of_distribution import OutOfDistributionDetector
from oscc_tl.predictor.scorer import Scorer
from oscc_tl.tasks.calibration import Calibration
from oscc_tl.tasks.task import Task


@dataclass(eq=False)
class Member:
    scorer: Scorer
    detector: OutOfDistributionDetector
    calibration: Calibration

    @property
    def network_id(self) -> int:
        """The same for members whose embeddings are the same."""
        return id(self.scorer.network.backbone) if self.scorer.network else 0


def mean_answers(
    task: Task, logits: Sequence[np.ndarray], calibrations: Sequence[Calibration]
) -> np.ndarray:
    """Each member's logits go through its own calibration."""
    each = zip(logits, calibrations, strict=True)
    return np.mean([task.answers(own, fit.of_image) for own, fit in each], axis=0)


def ensemble_logits(
    task: Task, logits: Sequence[np.ndarray], calibrations: Sequence[Calibration]
) -> np.ndarray:
    """Those that give the `mean_answers` under the run's calibration."""
    if len(logits) == 1:
        return logits[0]
    return task.logits_of(mean_answers(task, logits, calibrations))
