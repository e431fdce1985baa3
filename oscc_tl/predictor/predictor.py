"""From embeddings to answers and tile scores. Every command that gives an answer asks this."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from oscc_tl.embeddings.store import Embeddings
from oscc_tl.predictor.ensemble import Member, ensemble_logits, mean_answers
from oscc_tl.predictor.pooling import mean_of, pool_embeddings, pool_logits, tile_logits
from oscc_tl.predictor.scorer import Scorer
from oscc_tl.runs.record import RunRecord
from oscc_tl.runs.tile_maps import MARKED_FROM, TileMap
from oscc_tl.tasks.calibration import Calibration
from oscc_tl.tasks.calibrator import calibrator_of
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
        lesions = []
        for position, case in enumerate(cases):
            for member, own in columns.items():
                rows[member].append(pool_embeddings(member.scorer, case.vectors[:, own]))
            lesions.append([m.scorer.lesion_logits(x) for m, x in self._parts(case)])
            colour.append(mean_of(case.colour))
            if self.pools_logits(case):
                tiles = self.score_tiles(case)
                logits = pool_logits(self.task, tiles.logits, self.calibration)
                by_tile[position] = logits, np.median(tiles.novelty)
        pooled = {member: np.array(own) for member, own in rows.items()}
        scores = self._scores(pooled, np.array(colour), np.swapaxes(lesions, 0, 1))
        for position, found in by_tile.items():
            scores.logits[position], scores.novelty[position] = found
        return scores

    def score_tiles(self, case: Embeddings) -> Scores:
        """A row for each tile, as the head alone sees it."""
        rows = {member: case.vectors[:, own] for member, own in self._columns().items()}
        return self._scores(rows, case.colour, np.zeros((len(self.members), 1), "float32"))

    def patch_answers(self, vectors: np.ndarray) -> np.ndarray:
        """Of a model that outlines: the answers in place of each vector, in any array of them."""
        patches = Embeddings.without_pixels(vectors.reshape(-1, vectors.shape[-1]))
        logits = [member.scorer.logits(own) for member, own in self._parts(patches)]
        answers = mean_answers(self.task, logits, [member.calibration for member in self.members])
        return answers.reshape(*vectors.shape[:-1], -1)

    def predictions(self, scores: Scores) -> Predictions:
        """Of the image alone, without any clinical columns."""
        return Predictions.of_tiles(self.task, scores.logits, self.calibration)

    def tile_map(self, case: Embeddings, logits: np.ndarray) -> TileMap:
        """The one map of a case, to which `score` gave these `logits`.

        A model of bags was never told of single tiles. So a score is the chance that the case has
        the finding, times the chance that this tile shows it, and a healthy case's map is quiet.
        """
        calibrator, fit = calibrator_of(self.task), self.calibration.of_image
        whole = fit.natural(logits.astype(np.float64))
        if not self.record.data.learned_from_bags:
            tiles = self.predictions(self.score_tiles(case))
            chances = calibrator.tile_chances(fit.natural(tiles.logits.astype(np.float64)), whole)
            calls = tiles.calls if self.task.call_names else None
            return TileMap(chances.mean(axis=1), calls, case.boxes)
        parts = self._parts(case)
        share = self.record.training.lesion_share or 0
        each = [m.calibration.of_image.natural(tile_logits(m.scorer, x, share)) for m, x in parts]
        own = np.array(each, np.float64).mean(axis=0)
        chances, attention = calibrator.tile_chances(own, whole), None
        if self.task.call_names:
            chances *= calibrator.tile_chances(whole[None], whole)
        if self.attends:
            weights = [m.scorer.attention(x) for m, x in parts if m.scorer.attends]
            attention = np.array(weights, np.float64).mean(axis=0)
            # The head has learned nothing of the tiles that attention passes over.
            chances *= (attention / attention.max())[:, None]
        calls = calibrator.tile_calls(own, chances >= MARKED_FROM)
        return TileMap(chances.mean(axis=1), calls, case.boxes, attention)

    def _parts(self, case: Embeddings) -> list[tuple[Member, np.ndarray]]:
        """Each member, with the tiles' vectors that it reads."""
        columns = self._columns()
        return [(member, case.vectors[:, columns[member]]) for member in self.members]

    def member_logits(self, case: Embeddings) -> np.ndarray:
        """Members × rows × logits, for the rows of `head_inputs`."""
        each = zip(self._parts(case), self.head_inputs(case), strict=True)
        return np.array([m.scorer.logits(x) + m.scorer.lesion_logits(own) for (m, own), x in each])

    def head_inputs(self, case: Embeddings) -> list[np.ndarray]:
        """What each member's head reads: one row or, where logits are pooled, one for each tile."""
        if self.pools_logits(case):
            return [vectors for _, vectors in self._parts(case)]
        return [pool_embeddings(m.scorer, vectors)[None] for m, vectors in self._parts(case)]

    def means(self, case: Embeddings) -> np.ndarray:
        """For the baselines: the mean embedding, as each of the run's models reads it."""
        mean, columns = mean_of(case.vectors), self._columns()
        return np.array([mean[columns[member]] for member in self._describing])

    def _scores(
        self, rows: dict[Member, np.ndarray], colour: np.ndarray, lesions: np.ndarray
    ) -> Scores:
        """`lesions` has what each member adds to its head's logits."""
        features = {member: own[:, : member.scorer.feature_width] for member, own in rows.items()}
        logits = [
            m.scorer.logits(rows[m]) + own for m, own in zip(self.members, lesions, strict=True)
        ]
        calibrations = [member.calibration for member in self.members]
        return Scores(
            ensemble_logits(self.task, logits, calibrations),
            mean_answers(self.task, logits, calibrations),
            np.hstack([*{m.network_id or m: features[m] for m in self._describing}.values()]),
            np.mean([m.detector.novelty(features[m], colour) for m in self.members], axis=0),
        )
