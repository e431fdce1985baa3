"""The training bags' tiles as the lesion head's fit reads them, in memory of a fixed size."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from sklearn.utils.extmath import randomized_svd

from oscc_tl.data.dataset import evenly_spaced
from oscc_tl.models.lesion_head import BACKGROUND_SHARE
from oscc_tl.process.parallel import one_blas_thread
from oscc_tl.storage.row_store import RowStore
from oscc_tl.training.linear_probe import standardise
from oscc_tl.training.stain_penalty import shrinking

# The principal components that are kept, each divided by this power of its variance. A lesion is
# rare, so it lies in directions of little variance.
DIRECTIONS, WHITENING = 256, 0.25
# They are found from so many tiles, of so many bags.
SAMPLE_TILES, SAMPLE_BAGS = 6000, 200
# The fit holds so many tiles, but never fewer of one bag than the second.
WORKING_TILES, FEWEST_OF_A_BAG = 50_000, 16


@dataclass(frozen=True)
class WorkingSet:
    """Tiles less their background, bag after bag."""

    vectors: np.ndarray
    # The log of each one's share of its bag. One may stand for many that were left out.
    log_shares: np.ndarray
    sizes: np.ndarray
    # Whether each is among the most suspicious of its file.
    suspicious: np.ndarray

    @property
    def owners(self) -> np.ndarray:
        """Each one's bag."""
        return np.arange(len(self.sizes)).repeat(self.sizes)

    def pooled(self, kernel: np.ndarray) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
        """Bags × columns of log-mean-exp, and the way from their gradient to the kernel's."""
        starts = np.cumsum(self.sizes) - self.sizes
        scores = self.vectors @ kernel.astype("float32") + self.log_shares[:, None]
        highest = np.maximum.reduceat(scores, starts)
        # The floor keeps out subnormal numbers, on which a processor is many times slower.
        powers = np.exp(np.maximum(scores - highest.repeat(self.sizes, axis=0), -40))
        sums = np.add.reduceat(powers, starts)

        def gradient_of(pull: np.ndarray) -> np.ndarray:
            each = powers * (pull / sums).astype("float32").repeat(self.sizes, axis=0)
            return (each.T @ self.vectors).T

        return highest + np.log(sums), gradient_of


class ReducedTiles:
    """Every tile of the `rows`, as (vector − centre) @ projection, in a scratch file."""

    def __init__(
        self, read: Callable[[int], np.ndarray], rows: np.ndarray, differences: np.ndarray | None
    ) -> None:
        """`differences` are what restaining does to vectors. The projection shrinks them."""
        with one_blas_thread():
            self.centre, self.projection = _projection(read, rows, differences)
        self._store = RowStore(self.projection.shape[1:], "float32")
        self._starts, means, offset = [0], [], self.centre @ self.projection
        for row in rows:
            reduced = read(row) @ self.projection - offset
            self._store.put(self._starts[-1], reduced)
            self._starts.append(self._starts[-1] + len(reduced))
            means.append(reduced.mean(axis=0))
        self.means, sizes = np.array(means), np.diff(self._starts)
        # Small bags leave their room to the large ones.
        limits = np.unique(sizes)
        fitting = [most for most in limits if np.minimum(sizes, most).sum() <= WORKING_TILES]
        self._most = max(*fitting, WORKING_TILES // len(rows), FEWEST_OF_A_BAG)
        self.all_fit, self.usual_size = self._most >= sizes.max(), float(np.median(sizes))

    def of(self, position: int) -> np.ndarray:
        return self._store.span(*self._starts[position : position + 2])

    def working_set(self, bags: np.ndarray, kernel: np.ndarray) -> WorkingSet:
        """`bags` numbers each row's bag, in which every file weighs the same."""
        files, vectors, shares = np.bincount(bags), [], []
        order, kernel = np.argsort(bags, kind="stable"), kernel.reshape(len(kernel), -1)
        for position in order:
            tiles = self.of(position) - np.float32(BACKGROUND_SHARE) * self.means[position]
            chosen, own = _most_suspicious(tiles, kernel, self._most)
            vectors.append(tiles[chosen])
            shares.append(own / files[bags[position]])
        sizes = np.bincount(bags[order], list(map(len, vectors))).astype(int)
        log_shares = np.log(np.concatenate(shares), dtype="float32")
        first = np.concatenate([np.arange(len(own)) <= len(own) // 4 for own in vectors])
        return WorkingSet(np.concatenate(vectors), log_shares, sizes, first)


def _most_suspicious(
    tiles: np.ndarray, kernel: np.ndarray, most: int
) -> tuple[np.ndarray, np.ndarray]:
    """At most so many tiles, the worst first, and their shares of the bag. Half are a sample."""
    if started := kernel.any():
        scores = tiles @ kernel[:, kernel.any(axis=0)].astype("float32")
        suspicion = (scores - scores.max(axis=0)).max(axis=1)
    else:
        suspicion = np.linalg.norm(tiles, axis=1)
    order = np.argsort(-suspicion, kind="stable")
    if len(tiles) <= most:
        return order, np.full(len(tiles), 1 / len(tiles))
    top, rest = np.split(order, [most // 2])
    sample = evenly_spaced(np.sort(rest), most - len(top))
    # At first the most unusual tiles count for half, or a rare lesion would give no gradient.
    of_top = 1 / len(tiles) if started else 1 / most
    shares = of_top, (1 - of_top * len(top)) / len(sample)
    return np.concatenate([top, sample]), np.repeat(shares, [len(top), len(sample)])


def _projection(
    read: Callable[[int], np.ndarray], rows: np.ndarray, differences: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Before the shrinking, tiles less their background get a mean squared length of 1."""
    rows, samples, means = evenly_spaced(rows, SAMPLE_BAGS), [], []
    for bag in map(read, rows):
        samples.append(evenly_spaced(bag, SAMPLE_TILES // len(rows)))
        means.append(bag.mean(axis=0))
    x = np.concatenate(samples, dtype="float32")
    centre, spread = standardise(x)
    x -= BACKGROUND_SHARE * ((means - centre) / spread).repeat(list(map(len, samples)), axis=0)
    _, lengths, axes = randomized_svd(x, min(DIRECTIONS, *x.shape), n_iter=2, random_state=0)
    variances = lengths**2 / len(x)
    # A direction that barely varies holds rounding error, which must not be magnified.
    scales = (variances + 1e-4 * variances.mean() + 1e-12) ** -WHITENING
    scales /= np.sqrt(variances @ scales**2) or 1
    projection = np.ascontiguousarray(axes.T * scales / spread[:, None], "float32")
    if differences is None:
        return centre, projection
    # A stain moves a slide's background with its tiles, so only the rest reaches the scores.
    return centre, shrinking((1 - BACKGROUND_SHARE) * differences @ projection)(projection)
