"""From embeddings to answers and tile scores. Every command that gives an answer asks this."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from oscc_tl.embeddings.store import Embeddings
from oscc_tl.predictor.ensemble import Member, ensemble_logits, mean_answers
from oscc_tl.predictor.pooling import mean_of, pool_embeddings, pool_logits, tile_weights
from oscc_tl.predictor.scorer import Scorer
from oscc_tl.runs.record import RunRecord
from oscc_tl.tasks.calibration import Calibration
from oscc_tl.tasks.predictions import Predictions


@dataclass
class Scores:
    """A row for each case, or for each tile."""

    # Before the run's `calibration`.
    logits: np.ndarray
    # As the saved model gives them, from one embedding a row.
    answers: np.ndarray
    # The last layer's. Those of folds that have networks of their own stand side by side.
    features: np.ndarray
    # Above 1, a row is out of distribution.
    novelty: np.ndarray


class Predictor:
    """`train` makes one of the model that it has fitted. `TrainedRun` opens a saved one."""

    def __init__(
        self, record: RunRecord, members: Sequence[Member], calibration: Calibration
    ) -> None:
        self.record, self.task, self.calibration = record, record.task, calibration
        # The first give the answers, and the second the features. They differ only where one
        # fold answers for a case that it held out.
        self.members = self._describing = list(members)

    @property
    def attends(self) -> bool:
        return any(member.scorer.attends for member in self.members)

    @property
    def networks(self) -> dict[int, Scorer]:
        """By `network_id`, one scorer for each encoder. Their embeddings stand side by side."""
        found: dict[int, Scorer] = {}
        for member in [*self._describing, *self.members]:
            found.setdefault(member.network_id, member.scorer)
        return found

    def _columns(self) -> dict[Member, slice]:
        """Each member's part of an embedding."""
        spans, start = {}, 0
        for key, scorer in self.networks.items():
            spans[key] = slice(start, start := start + scorer.width)
        return {member: spans[member.network_id] for member in [*self._describing, *self.members]}

    def pools_logits(self, case: Embeddings) -> bool:
        """Whether it is a large picture before a model of single tiles."""
        return case.is_cut and not self.record.data.learned_from_bags

    def score(self, cases: Iterable[Embeddings]) -> Scores:
        """A row for each case, of which there must be one. They are read one at a time."""
        columns, colour, by_tile = self._columns(), [], {}
        rows: dict[Member, list[np.ndarray]] = {member: [] for member in columns}
        for position, case in enumerate(cases):
            for member, own in columns.items():
                rows[member].append(pool_embeddings(member.scorer, case.vectors[:, own]))
            colour.append(mean_of(case.colour))
            if self.pools_logits(case):
                tiles = self.score_tiles(case)
                logits = pool_logits(self.task, tiles.logits, self.calibration)
                by_tile[position] = logits, np.median(tiles.novelty)
        scores = self._scores({m: np.array(own) for m, own in rows.items()}, np.array(colour))
        for position, found in by_tile.items():
            scores.logits[position], scores.novelty[position] = found
        return scores

    def score_tiles(self, case: Embeddings) -> Scores:
        """A row for each tile, as if it stood alone."""
        rows = {member: case.vectors[:, own] for member, own in self._columns().items()}
        return self._scores(rows, case.colour)

    def predictions(self, scores: Scores) -> Predictions:
        """Of the image alone, without any clinical columns."""
        return Predictions.of_tiles(self.task, scores.logits, self.calibration)

    def tile_weights(self, case: Embeddings) -> np.ndarray:
        """Each tile's share of the attention or, without any, of the evidence for the answer."""
        direction = None if self.attends else self.task.direction(self.score([case]).logits)[0]
        columns = self._columns()
        each = [
            tile_weights(m.scorer, case.vectors[:, columns[m]], direction) for m in self.members
        ]
        return np.array(each, np.float64).mean(axis=0)

    def head_inputs(self, case: Embeddings) -> list[np.ndarray]:
        """What each member's head reads: one row or, where logits are pooled, one for each tile."""
        columns = self._columns()
        each = [(member.scorer, case.vectors[:, columns[member]]) for member in self.members]
        if self.pools_logits(case):
            return [vectors for _, vectors in each]
        return [pool_embeddings(scorer, vectors)[None] for scorer, vectors in each]

    def means(self, case: Embeddings) -> np.ndarray:
        """For the baselines: the mean embedding, as each of the run's models reads it."""
        mean, columns = mean_of(case.vectors), self._columns()
        return np.array([mean[columns[member]] for member in self._describing])

    def _scores(self, rows: dict[Member, np.ndarray], colour: np.ndarray) -> Scores:
        features = {member: own[:, : member.scorer.feature_width] for member, own in rows.items()}
        logits = [member.scorer.logits(rows[member]) for member in self.members]
        calibrations = [member.calibration for member in self.members]
        return Scores(
            ensemble_logits(self.task, logits, calibrations),
            mean_answers(self.task, logits, calibrations),
            np.hstack([*{m.network_id or m: features[m] for m in self._describing}.values()]),
            np.mean([m.detector.novelty(features[m], colour) for m in self.members], axis=0),
        )
