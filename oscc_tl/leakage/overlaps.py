"""Finding warped copies and overlapping fields without comparing all pairs.

Each picture's strongest descriptors are sorted into cells. Near neighbours within a cell vote
for a pair of pictures, and only the pairs with most votes get the geometric check.
"""

import functools
import math

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.cluster import KMeans
from threadpoolctl import threadpool_limits

from oscc_tl.leakage.keypoints import FEATURES, MIRROR, Match, features_of, match
from oscc_tl.process.parallel import map_in_threads
from oscc_tl.storage.row_store import RowStore

_INDEXED = 100
_NEIGHBOURS = 2
_MIN_VOTES = 3
_CANDIDATES = 12
_TURN_BINS = 12
_MAX_CELL = 4096
# A keypoint that stands in one place in this many pictures, and in this share, was drawn there.
_MARKED_PICTURES, _MARKED_SHARE = 5, 0.005


class OverlapSearch:
    """`add` every picture, from any thread, and then call `matches`."""

    def __init__(self, count: int) -> None:
        self._features = RowStore((FEATURES.itemsize,))
        self._counts = np.zeros(count, np.int32)
        self._descriptors = np.zeros((count * _INDEXED, 128), np.uint8)
        self._angles = np.zeros(count * _INDEXED, np.float32)
        self._places = np.zeros(count * _INDEXED, np.int32)
        self._mirrored = np.zeros(count * _INDEXED, bool)

    def add(self, row: int, image: Image.Image) -> None:
        features = features_of(image)
        self._features.put(row, features.reshape(1).view(np.uint8))
        self._counts[row] = count = min(_INDEXED, int(features["count"]))
        descriptors = features["descriptors"][:count]
        # Of a descriptor and its mirror image, the index holds the one that leans one way.
        leaning = descriptors.reshape(-1, 16, 8).astype(int)
        mirrored = leaning[:, :8, 5:].sum((1, 2)) < leaning[:, 8:, 1:4].sum((1, 2))
        place = slice(row * _INDEXED, row * _INDEXED + count)
        self._descriptors[place] = np.where(mirrored[:, None], descriptors[:, MIRROR], descriptors)
        self._angles[place] = features["angles"][:count]
        self._mirrored[place] = mirrored
        x, y = features["points"][:count].T.round().astype(np.int32)
        turn = (features["angles"][:count] / (2 * np.pi) * _TURN_BINS + 0.5).astype(np.int32)
        self._places[place] = (y * 512 + x) * _TURN_BINS + turn % _TURN_BINS

    def matches(self, rows: np.ndarray) -> dict[tuple[int, int], Match]:
        """The pairs of positions in `rows`, the lower first, that share tissue.

        They depend on the order of the pictures in `rows`, and not on their row numbers.
        """

        def check(candidate: list[int]) -> Match | None:
            both = self._features.take(rows[candidate[:2]]).view(FEATURES).ravel()
            return match(both[0], both[1], bool(candidate[2]))

        with threadpool_limits(1):  # Our own threads fill the cores.
            candidates = self._shortlist(rows)
            checked = map_in_threads(check, candidates, "checking_geometry")
            found = [(c, result) for c, result in zip(candidates, checked, strict=True) if result]
        found.sort(key=lambda item: item[1].inliers)
        return {(a, b): result for (a, b, _), result in found}

    def _shortlist(self, rows: np.ndarray) -> list[list[int]]:
        """Two positions, and whether one is mirrored, for each pair worth checking."""
        slots = np.arange(_INDEXED)
        used = (rows[:, None] * _INDEXED + slots)[slots < self._counts[rows, None]]
        used = self._without_marks(used, len(rows))
        if len(used) < 2:
            return []
        position = np.zeros(len(self._counts), np.int64)
        position[rows] = np.arange(len(rows))
        vote = functools.partial(self._votes, position)
        ballots = np.concatenate(list(map_in_threads(vote, self._cells(used), "voting")))
        # A vote counts for its bin and the next, so that a turn on a bin's edge is not halved.
        following = ballots - ballots % _TURN_BINS + (ballots + 1) % _TURN_BINS
        keys, votes = np.unique(np.concatenate([ballots, following]), return_counts=True)
        keys, votes = keys[votes >= _MIN_VOTES] // _TURN_BINS, votes[votes >= _MIN_VOTES]
        keys = pd.unique(keys[np.argsort(-votes, kind="stable")])
        pairs = np.column_stack(np.divmod(keys // 2, len(self._counts)))
        ranks = pd.Series(pairs.ravel()).groupby(pairs.ravel()).cumcount().to_numpy()
        wanted = ranks.reshape(-1, 2).min(1) < _CANDIDATES
        return np.column_stack([pairs, keys % 2])[wanted].tolist()

    def _without_marks(self, used: np.ndarray, pictures: int) -> np.ndarray:
        """A scale bar or a date on every picture would take all the votes."""
        _, place, counts = np.unique(self._places[used], return_inverse=True, return_counts=True)
        marked, owners = (
            counts[place] >= _MARKED_PICTURES + _MARKED_SHARE * pictures,
            used // _INDEXED,
        )
        # Of a picture with many close copies, nearly every keypoint recurs.
        has_copies = np.bincount(owners, marked) > 0.6 * np.bincount(owners)
        return used[~marked | has_copies[owners]]

    def _cells(self, used: np.ndarray) -> list[np.ndarray]:
        """The descriptors in groups of similar ones, by k-means on a sample."""
        count = min(len(used) // _MAX_CELL * 4 + 1, math.isqrt(len(used)))
        rng = np.random.default_rng(0)
        sample = rng.choice(used, min(len(used), 30 * count), replace=False)
        k_means = KMeans(count, init="random", n_init=1, max_iter=6, random_state=0)
        k_means.fit(_unit(self._descriptors[sample].astype(np.float32)))
        centres = _unit(k_means.cluster_centers_)

        def cell_of(start: int) -> np.ndarray:
            block = self._descriptors[used[start : start + 2048]].astype(np.float32)
            return (block @ centres.T).argmax(1)

        cell = np.concatenate(list(map_in_threads(cell_of, range(0, len(used), 2048), "indexing")))
        ends = np.cumsum(np.bincount(cell))
        return [
            members[start : start + _MAX_CELL]
            for members in np.split(used[np.argsort(cell, kind="stable")], ends[:-1])
            for start in range(0, len(members), _MAX_CELL)
        ]

    def _votes(self, position: np.ndarray, members: np.ndarray) -> np.ndarray:
        """A number for each near pair of descriptors: their pictures, mirroring and turn."""
        vectors = _unit(self._descriptors[members].astype(np.float32))
        similarity = vectors @ vectors.T
        owners, everyone = members // _INDEXED, np.arange(len(members))
        similarity[owners[:, None] == owners] = -1
        neighbours = []
        for _ in range(_NEIGHBOURS):
            nearest = similarity.argmax(1)
            real = similarity[everyone, nearest] > 0
            neighbours.append(np.sort([everyone[real], nearest[real]], axis=0))
            similarity[everyone, nearest] = -1
        low, high = np.hstack(neighbours)
        a, b = (members[i] for i in np.divmod(np.unique(low * len(members) + high), len(members)))
        mirrored = self._mirrored[a] != self._mirrored[b]
        turn = self._angles[b] - np.where(mirrored, -self._angles[a], self._angles[a])
        bins = np.floor(turn / (2 * np.pi) * _TURN_BINS).astype(int) % _TURN_BINS
        pair = position[a // _INDEXED] * len(position) + position[b // _INDEXED]
        return (pair * 2 + mirrored) * _TURN_BINS + bins


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-6)
