"""The map of a large picture or bag: its tiles' scores, and the regions and shares in them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

# A tile with this score or more is marked.
MARKED_FROM = 0.5
# So many regions are listed. Where few tiles are marked, the highest of the others are shown too.
MOST_REGIONS, TILES_SHOWN_ANYWAY = 6, 3
TILES, SHARE, AREA = "tiles", "share_", "area_mm2_"


@dataclass
class TileMap:
    """A row for each tile of one case."""

    # From 0 to 1, on one scale for all cases. It is higher where a tile speaks for disease.
    scores: np.ndarray
    # The number of its class or grade, where the task has those.
    calls: np.ndarray | None
    # Left, top, width and height in full-resolution pixels, where they are known.
    boxes: np.ndarray | None
    # Its share of the attention, where the model has any.
    attention: np.ndarray | None = None
    microns_per_pixel: float | None = None

    def table(self) -> pd.DataFrame:
        """NAME.tiles.csv."""
        table = pd.DataFrame({"score": self.scores})
        if self.boxes is not None:
            x, y, width, height = self.boxes.T
            places = {"x": x, "y": y, "width": width, "height": height, "side": width}
            table = pd.DataFrame(places).join(table)
        return table if self.attention is None else table.assign(attention=self.attention)

    @property
    def areas(self) -> np.ndarray | None:
        """In mm². The last row and column step back over others, and count only what they add."""
        if self.boxes is None or not self.microns_per_pixel:
            return None
        corners, sides = self.boxes[:, :2], self.boxes[:, 2:]
        own = np.where(corners % sides, corners % sides, sides).prod(axis=1, dtype=np.float64)
        return own * (self.microns_per_pixel / 1000) ** 2

    def regions(self) -> pd.DataFrame:
        """Marked tiles that touch are one region. Each has its box, and its highest tile."""
        assert self.boxes is not None
        order = np.argsort(-self.scores, kind="stable")
        tiles = order[: max(np.sum(self.scores >= MARKED_FROM), TILES_SHOWN_ANYWAY)]
        corners, sides = np.hsplit(self.boxes[tiles], 2)
        pairs = KDTree(corners / sides[0]).query_pairs(1.01, np.inf, output_type="ndarray")
        marked = self.scores[tiles] >= MARKED_FROM
        pairs = pairs[marked[pairs[:, 0]] == marked[pairs[:, 1]]]
        touching = coo_array((np.ones(len(pairs)), pairs.T), (len(tiles),) * 2)
        numbers, areas, rows = connected_components(touching, directed=False)[1], self.areas, []
        for rank, number in enumerate(pd.unique(numbers)[:MOST_REGIONS], 1):
            own = numbers == number
            start, end = corners[own].min(axis=0), (corners + sides)[own].max(axis=0)
            row = dict(zip(("x", "y", "width", "height"), (*start, *(end - start)), strict=True))
            row |= {"score": self.scores[tiles[own][0]], "marked": marked[own][0], TILES: own.sum()}
            row |= {} if areas is None else {"area_mm2": areas[tiles[own]].sum()}
            rows.append({"rank": rank, **row, "top_tile": tiles[own][0]})
        return pd.DataFrame(rows)


def tile_counts(
    classes: Sequence[str], maps: Sequence[TileMap | None], calls: np.ndarray
) -> pd.DataFrame:
    """For each case: its tiles, and the share and area that were called each class.

    A case without a map is one tile, and has one of the `calls`.
    """
    rows = []
    for own, call in zip(maps, calls, strict=True):
        row: dict[str, float] = {TILES: len(own.scores) if own else 1}
        if classes:
            called = [call] if own is None or own.calls is None else own.calls
            shares = np.bincount(called, minlength=len(classes)) / len(called)
            row |= {SHARE + name: share for name, share in zip(classes, shares, strict=True)}
            if own and (areas := own.areas) is not None:
                sums = np.bincount(called, areas, len(classes))
                row |= {AREA + name: area for name, area in zip(classes, sums, strict=True)}
        rows.append(row)
    return pd.DataFrame(rows)


def counts_of_groups(classes: Sequence[str], rows: pd.DataFrame, units: np.ndarray) -> pd.DataFrame:
    """The `tile_counts` of each unit, from those among its rows' columns, if there are any."""
    if not (classes and {TILES, SHARE + classes[0]} <= set(rows)):
        return pd.DataFrame()
    shares, areas = ([prefix + name for name in classes] for prefix in (SHARE, AREA))
    counts = rows.filter([TILES, *shares, *areas]).apply(pd.to_numeric, errors="coerce")
    counts[shares] = counts[shares].mul(counts[TILES], axis=0)
    sums = counts.groupby(units).sum(min_count=1)
    return sums.assign(**sums[shares].div(sums[TILES], axis=0))
