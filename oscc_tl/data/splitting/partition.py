"""Dealing whole groups into parts, so that each part gets its share of every class."""

import itertools

import numpy as np

# In a class with fewer, single images are placed with as much care as groups.
_MANY_SINGLES = 30
_SWAP_CANDIDATES = 40


class _Misfit:
    """How far the class counts of a part are from what that part should hold."""

    def __init__(self, totals: np.ndarray, fractions: np.ndarray, first_trains: bool) -> None:
        self.totals = totals
        self.fractions = fractions
        # A class that training barely sees is worse than any uneven split.
        self.floors = np.zeros(len(fractions))
        self.floors[0] = min(0.3, 0.75 * fractions[0]) if first_trains else 0

    def __call__(self, counts: np.ndarray, part: int | np.ndarray) -> np.ndarray:
        fraction, floor = self.fractions[part, None], self.floors[part, None]
        shares = counts / self.totals
        size = counts.sum(-1, keepdims=True) / self.totals.sum()
        uneven = ((shares - fraction) ** 2 + (size - fraction) ** 2) / fraction
        starved = np.maximum(floor - shares, 0)
        return (uneven + 0.5 * (counts < 1e-9) + 1e3 * starved).mean(-1) + 1e4 * (size[..., 0] == 0)


def partition(
    units: np.ndarray, fractions: np.ndarray, rng: np.random.Generator, first_trains: bool
) -> np.ndarray:
    """The part of each unit. `units` counts each unit's images of each class."""
    misfit = _Misfit(units.sum(0), fractions, first_trains)
    single = units.sum(1) == 1
    single &= units[single].sum(0)[units.argmax(1)] >= _MANY_SINGLES
    # Single images can fill any gap afterwards, so the groups count on an even spread of them.
    reserve = np.outer(fractions, units[single].sum(0))
    groups = units[~single]
    tries = 8 if len(groups) <= 30 else 1
    attempts = [_place_groups(groups, reserve, misfit, rng) for _ in range(tries)]
    parts = np.empty(len(units), int)
    parts[~single], counts = min(
        attempts, key=lambda attempt: misfit(attempt[1], np.arange(len(fractions))).sum()
    )
    gaps = np.outer(fractions, misfit.totals) - (counts - reserve)
    parts[single] = _place_singles(units[single].argmax(1), gaps, rng)
    return parts


def _place_groups(
    groups: np.ndarray, reserve: np.ndarray, misfit: _Misfit, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    counts = reserve.copy()
    parts = np.empty(len(groups), int)
    dealt = np.zeros_like(counts)
    # Large groups first, each to the part that has had least of its classes so far.
    for group in np.argsort(-groups.sum(1) * rng.uniform(0.3, 1, len(groups))):
        shares = groups[group] / misfit.totals
        parts[group] = part = np.argmin((dealt + shares / 2) @ shares / misfit.fractions)
        dealt[part] += shares
        counts[part] += groups[group]
    for _ in range(30):
        pairs = itertools.combinations(range(len(counts)), 2)
        if not sum(_trade(groups, parts, counts, a, b, misfit, rng) for a, b in pairs):
            break
    return parts, counts


def _trade(
    groups: np.ndarray,
    parts: np.ndarray,
    counts: np.ndarray,
    a: int,
    b: int,
    misfit: _Misfit,
    rng: np.random.Generator,
) -> bool:
    """Make the best move or swap between two parts, if one helps."""
    in_a, in_b = (rng.permutation(np.flatnonzero(parts == p))[:_SWAP_CANDIDATES] for p in (a, b))
    nothing = np.zeros((1, groups.shape[1]))
    moved = np.vstack([groups[in_a], nothing])[:, None] - np.vstack([groups[in_b], nothing])
    costs = misfit(counts[a] - moved, a) + misfit(counts[b] + moved, b)
    i, j = np.unravel_index(costs.argmin(), costs.shape)
    if costs[i, j] > costs[-1, -1] - 1e-6:
        return False
    parts[in_a[i : i + 1]], parts[in_b[j : j + 1]] = b, a
    counts[a] -= moved[i, j]
    counts[b] += moved[i, j]
    return True


def _place_singles(classes: np.ndarray, gaps: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    parts = np.empty(len(classes), int)
    # Rounding is carried from class to class, so that the parts' totals come out right too.
    owed = np.zeros(len(gaps))
    for column in np.unique(classes):
        rows = rng.permutation(np.flatnonzero(classes == column))
        wanted = np.maximum(gaps[:, column], 0)
        wanted *= len(rows) / wanted.sum()
        sizes = np.floor(wanted + 1e-9).astype(int)
        claims = wanted - sizes + owed
        sizes[np.argsort(-claims, kind="stable")[: len(rows) - sizes.sum()]] += 1
        owed += wanted - sizes
        parts[rows] = np.repeat(np.arange(len(gaps)), sizes)
    return parts
