"""The patches that a probe for outlines learns from: a sample, whose size does not grow."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from oscc_tl.images.grid import Grid
from oscc_tl.images.tiling import Box
from oscc_tl.images.tissue_tiles import Tile, TissueTiles
from oscc_tl.tasks.segmentation.task import MOST_PATCHES
from oscc_tl.training.stain_penalty import Differences

# Of a whole set, and of one picture.
MOST_TILES, MOST_TILES_EACH = 1600, 128
# A patch's truth is read at so many points each way.
_POINTS = 4


@dataclass
class PatchSample:
    """A row for each patch."""

    vectors: np.ndarray
    # The area of each class that it stands for, where a picture's patches add up to 1.
    truth: np.ndarray
    # Its picture's row in the set.
    owners: np.ndarray
    restained: Differences


@dataclass
class ChosenPatches:
    """Of one picture."""

    tiles: list[Tile]
    # For each patch: its tile, its number in that, and its truth.
    tile: np.ndarray
    place: np.ndarray
    truth: np.ndarray


def _shares(truth: np.ndarray, grid: Grid, box: Box, side: int, classes: int) -> np.ndarray:
    """Patches × classes. What is not used adds to none."""
    steps = (np.arange(side * _POINTS) + 0.5) / (side * _POINTS)
    points = grid.at(truth, box[0] + steps * box[2], box[1] + steps * box[3])
    by_patch = points.reshape(side, _POINTS, side, _POINTS).swapaxes(1, 2).reshape(side**2, -1)
    return (by_patch[..., None] == np.arange(classes)).mean(axis=1)


def _some_tiles(
    tissue: TissueTiles, held: np.ndarray, most: int, random: np.random.Generator
) -> tuple[list[Tile], Sequence[float]]:
    """Alike of each class, so that a small tumour is not missed; and how many each stands for.

    `held` is boxes × classes. A box goes with the rarest class that it holds.
    """
    rarity = np.where(held, held.sum(axis=0), np.inf)
    kinds = np.where(held.any(axis=1), rarity.argmin(axis=1), -1)
    # The smallest first, so that the others can take up what it leaves.
    strata = sorted(
        (np.flatnonzero(kinds == kind) for kind in np.unique(kinds[kinds >= 0])), key=len
    )
    weights: dict[Box, float] = {}
    for done, own in enumerate(strata):
        chosen = random.permutation(own)[: max((most - len(weights)) // (len(strata) - done), 1)]
        weights |= {tissue.boxes[number]: len(own) / len(chosen) for number in chosen}
    # Every picture needs a tile, for its colour and its mean vector.
    tiles = list(tissue.read([*weights])) or list(islice(tissue.read(tissue.boxes), 1))
    return tiles, [weights.get(tile.box, 1.0) for tile in tiles]


def choose_patches(
    tissue: TissueTiles, truth: np.ndarray, classes: int, side: int, pictures: int, seed: int
) -> ChosenPatches:
    """One of so many `pictures`' part of the sample. A tile is `side` patches across."""
    random, grid = np.random.default_rng(seed), tissue.grid
    held = np.array([_shares(truth, grid, box, side, classes).any(axis=0) for box in tissue.boxes])
    tiles, weights = _some_tiles(tissue, held, min(MOST_TILES // pictures, MOST_TILES_EACH), random)
    shares = np.concatenate([_shares(truth, grid, tile.box, side, classes) for tile in tiles])
    is_tissue = np.concatenate([tile.tissue_by_patch(side).ravel() for tile in tiles]) > 0.5
    areas = np.repeat(weights, side**2) * is_tissue * (shares.sum(axis=1) > 0.5)
    kinds = np.where(areas, shares.argmax(axis=1), -1)
    present, sampled = np.unique(kinds[kinds >= 0]), np.zeros(len(areas))
    for kind in present:
        own = np.flatnonzero(kinds == kind)
        chosen = random.permutation(own)[: max(MOST_PATCHES // pictures // len(present), 1)]
        sampled[chosen] = areas[chosen] * areas[own].sum() / areas[chosen].sum() / areas.sum()
    rows = np.flatnonzero(sampled)
    found = shares[rows] * (sampled[rows] / shares[rows].sum(axis=1))[:, None]
    return ChosenPatches(tiles, rows // side**2, rows % side**2, found)
