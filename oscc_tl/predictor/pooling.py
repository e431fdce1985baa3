"""From a case's many tiles to one answer, for every command.

A model that learned from whole bags pools the tiles' embeddings, by their mean or by attention:
multiple-instance learning. One that learned from single tiles pools their logits instead, by
the rule with which its task's `Calibrator` joins a patient's files.
"""

from collections.abc import Iterable

import numpy as np

from oscc_tl.embeddings.store import Embeddings
from oscc_tl.predictor.scorer import Scorer
from oscc_tl.tasks.calibration import Calibration
from oscc_tl.tasks.calibrator import calibrator_of
from oscc_tl.tasks.predictions import Predictions
from oscc_tl.tasks.task import Task


def mean_of(rows: np.ndarray) -> np.ndarray:
    return rows[0] if len(rows) == 1 else rows.mean(axis=0, dtype="float64").astype("float32")


def needs_tiles(scorer: Scorer) -> bool:
    """Whether `pool_embeddings` reads more than the mean, which is all that `train` else keeps."""
    return scorer.attends


def pool_embeddings(scorer: Scorer, vectors: np.ndarray) -> np.ndarray:
    """The one vector that the head reads, from a row for each tile."""
    return scorer.attention(vectors) @ vectors if scorer.attends else mean_of(vectors)


def pool_cases(scorer: Scorer, cases: Iterable[Embeddings]) -> np.ndarray:
    """A row for each case."""
    rows = [pool_embeddings(scorer, case.vectors) for case in cases]
    return np.array(rows, "float32").reshape(len(rows), scorer.width)


def pool_logits(task: Task, logits: np.ndarray, calibration: Calibration) -> np.ndarray:
    """By the rule that joins a patient's files, which --aggregate chooses."""
    tiles = Predictions.of_tiles(task, logits, calibration)
    return calibrator_of(task).summed_up(tiles)


def tile_weights(scorer: Scorer, vectors: np.ndarray, direction: np.ndarray | None) -> np.ndarray:
    """What a map shows: each tile's share of the attention, or of the pull in a `direction`."""
    if direction is None:
        even = np.full(len(vectors), 1 / len(vectors), "float32")
        return scorer.attention(vectors) if scorer.attends else even
    pull = scorer.logits(vectors) @ direction
    above = np.maximum(pull - pull.mean(), 0) + 1e-12
    return above / above.sum()
