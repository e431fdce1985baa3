"""Chooses how to fit the probe, by how well each way does on groups that it has not seen."""

from dataclasses import dataclass
from functools import cache, lru_cache, partial

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from oscc_tl.process.parallel import on_each_core
from oscc_tl.tasks.task import Folds, Scaled, Task
from oscc_tl.training.stain_penalty import Differences, shrunk_products

# The penalty for each image, on vectors whose mean squared length is 1. Below the first, float32
# has too few digits for the system.
STRENGTHS = (1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2, 1e-1, 1.0)
# The last layer's share of that length. It suits new patients, and earlier depths fine textures.
LAST_SHARES = (0.15, 0.5, 0.85)
# Where the search starts, and what a set gets whose groups are too few to search on.
USUAL_STRENGTH = 3e-3


@dataclass(frozen=True)
class Trial:
    strength: float
    last_share: float
    scaled: Scaled
    # Of the rows that the folds score, in the folds' order.
    logits: np.ndarray


def emphasis_of(last_share: float, last_width: int, width: int) -> np.ndarray:
    """A factor for each standardised feature."""
    each = last_share / last_width, (1 - last_share) / max(width - last_width, 1)
    return np.sqrt(np.repeat(each, (last_width, width - last_width))).astype("float32")


@dataclass(frozen=True)
class _System:
    """One fold's products with its `known` rows: their own, and each version of the others'."""

    known: np.ndarray
    among: np.ndarray
    across: np.ndarray

    @classmethod
    def of(
        cls, products: np.ndarray, owners: np.ndarray, known: np.ndarray, scored: np.ndarray
    ) -> "_System":
        """The last of the `products` are of differences, whose rows are the `owners`."""
        first_move = len(products) - len(owners)
        seen = first_move + np.flatnonzero(np.isin(owners, known))
        products = shrunk_products(products, seen, known)
        # The 1 stands for the intercept.
        among, across = products[known] + 1, products[scored] + 1
        if not len(owners):
            return cls(known, among, across[None])
        if not len(unseen := first_move + np.flatnonzero(np.isin(owners, scored))):
            return cls(known, among, np.stack([across, across]))
        # Few rows were restained, so the others borrow a move that the fit has not seen.
        own = dict(zip(owners[unseen - first_move], unseen, strict=True))
        chosen = [own.get(row, unseen[n % len(unseen)]) for n, row in enumerate(scored)]
        return cls(known, among, np.stack([across, across + products[chosen]]))

    def solved(self, y: np.ndarray, task: Task, strength: float) -> np.ndarray:
        wanted, weights = task.ridge_targets(y[self.known])
        penalised, rows = self.among.copy(), len(self.known)
        penalised.flat[:: rows + 1] += strength * rows / weights
        factor = cho_factor(penalised.T, overwrite_a=True, check_finite=False)
        return self.across @ cho_solve(factor, wanted.reshape(rows, -1), check_finite=False)


def best_trial(
    x: np.ndarray,
    y: np.ndarray,
    differences: Differences,
    folds: Folds,
    task: Task,
    last_width: int,
) -> Trial:
    """Steps to a neighbouring strength or share for as long as the loss falls.

    With `differences`, that is the loss of the held-out rows both as they are and restained.
    """
    shares = LAST_SHARES if last_width < x.shape[1] else (1.0,)
    place = STRENGTHS.index(USUAL_STRENGTH), len(shares) // 2
    if not folds:
        nothing = np.zeros((0, task.width), "float32")
        return Trial(USUAL_STRENGTH, shares[place[1]], task.ridge_loss(nothing, y[:0]), nothing)
    # These products serve every fold and trial. The differences follow the rows.
    parts = np.hsplit(np.vstack([x, differences.vectors]), [last_width])
    last, earlier = (part @ part.T / max(part.shape[1], 1) for part in parts)
    labels = np.concatenate([y[scored] for _, scored in folds])

    @lru_cache(1)
    def systems(share: float) -> list[_System]:
        products = share * last + (1 - share) * earlier
        return on_each_core(lambda fold: _System.of(products, differences.rows, *fold), folds)

    @cache
    def outputs(place: tuple[int, int]) -> np.ndarray:
        """Versions × scored rows × width."""
        solved = partial(_System.solved, y=y, task=task, strength=STRENGTHS[place[0]])
        return np.concatenate(on_each_core(solved, systems(shares[place[1]])), axis=1)

    @cache
    def loss(place: tuple[int, int]) -> float:
        versions = outputs(place)
        truth = np.concatenate([labels] * len(versions))
        return task.ridge_loss(np.concatenate(versions), truth).loss

    def walk(place: tuple[int, int], step: tuple[int, int]) -> tuple[int, int]:
        ahead = place[0] + step[0], place[1] + step[1]
        inside = 0 <= ahead[0] < len(STRENGTHS) and 0 <= ahead[1] < len(shares)
        return walk(ahead, step) if inside and loss(place) > loss(ahead) else place

    for step in ((-1, 0), (1, 0), (0, -1), (0, 1)):
        place = walk(place, step)
    scaled = task.ridge_loss(plain := outputs(place)[0], labels)
    logits = (plain @ scaled.mix + scaled.bias).astype("float32")
    return Trial(STRENGTHS[place[0]], shares[place[1]], scaled, logits)
