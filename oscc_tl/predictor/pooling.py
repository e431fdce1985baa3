"""From a case's many tiles to one answer, for every command.

A model that learned from whole bags pools the tiles' embeddings, by their mean or by attention,
and may add the logits of a lesion head: multiple-instance learning. One that learned from single
tiles pools their logits instead, by the rule with which its task's `Calibrator` joins a patient's
files.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from oscc_tl.embeddings.store import Embeddings
from oscc_tl.models.lesion_head import LESION_PART
from oscc_tl.predictor.scorer import Scorer
from oscc_tl.tasks.calibration import Calibration, PictureRule
from oscc_tl.tasks.calibrator import calibrator_of
from oscc_tl.tasks.predictions import Predictions
from oscc_tl.tasks.task import Task


def mean_of(rows: np.ndarray) -> np.ndarray:
    return rows[0] if len(rows) == 1 else rows.mean(axis=0, dtype="float64").astype("float32")


def needs_tiles(scorer: Scorer) -> bool:
    """Whether a case's logits depend on more than the mean of its tiles."""
    return scorer.attends or scorer.lesion is not None


def pool_embeddings(scorer: Scorer, vectors: np.ndarray) -> np.ndarray:
    """The one vector that the head reads, from a row for each tile."""
    return scorer.attention(vectors) @ vectors if scorer.attends else mean_of(vectors)


def pool_cases(scorer: Scorer, cases: Iterable[Embeddings]) -> np.ndarray:
    """A row for each case."""
    rows = [pool_embeddings(scorer, case.vectors) for case in cases]
    return np.array(rows, "float32").reshape(len(rows), scorer.width)


def case_logits(scorer: Scorer, vectors: np.ndarray) -> np.ndarray:
    """Of a model that learned from bags, before any calibration."""
    return scorer.logits(pool_embeddings(scorer, vectors)[None])[0] + scorer.lesion_logits(vectors)


def pool_logits(task: Task, logits: np.ndarray, calibration: Calibration) -> np.ndarray:
    """By the rule that joins a patient's files, unless `adapt` has fitted one for pictures."""
    rule = calibration.for_pictures or PictureRule(aggregate=task.settings.aggregate)
    task = replace(task, settings=task.settings.model_copy(update={"aggregate": rule.aggregate}))
    pooled = calibrator_of(task).summed_up(Predictions.of_tiles(task, logits, calibration))
    return rule.slope * pooled + np.array(rule.bias or 0)


def tile_logits(scorer: Scorer, vectors: np.ndarray, lesion_share: float) -> np.ndarray:
    """For each tile, the logits that its case would get if a part of it were such tiles.

    The part is a tenth where the lesion head decides, and the whole where the mean does. The probe
    learned from means, so beside a lesion head its word on single tiles would only add noise.
    """
    logits = scorer.logits(vectors)
    if scorer.lesion is None:
        return logits
    rest = (1 - LESION_PART) * lesion_share
    return (1 - rest) * logits + rest * logits.mean(axis=0) + scorer.lesion.tile_logits(vectors)
