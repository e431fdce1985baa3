"""Outlines one picture. Only one batch of its patches' vectors is held at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from oscc_tl.embeddings.store import Embeddings, colour_of
from oscc_tl.images.source import Case
from oscc_tl.images.tissue_tiles import TissueTiles
from oscc_tl.messages.errors import UserError
from oscc_tl.predictor.predictor import Predictor
from oscc_tl.runs.tile_maps import AREA, TILES, TileMap
from oscc_tl.tasks.segmentation.class_map import Blending, ClassMap

# From tiles to tiles × rows × columns × features.
PatchVectors = Callable[[np.ndarray], np.ndarray]
# A tile's patches take megabytes.
TILES_AT_ONCE = 16


@dataclass
class Outlined:
    case: Case
    drawn: ClassMap
    # One row: the mean of all the patches.
    mean: Embeddings
    # Each tile's score is its share of the first class.
    tiles: TileMap

    @property
    def unit(self) -> float:
        """A pixel's area in those of the run's tiles, in which files can be added up."""
        assert self.case.extent
        return self.case.tiling.zoom(self.case.extent, self.case.source.path) ** -2

    @property
    def areas(self) -> np.ndarray:
        return self.drawn.areas * self.unit

    def columns(self, classes: list[str]) -> dict[str, float]:
        """Without a scale, there are no areas."""
        columns: dict[str, float] = {}
        if microns := self.tiles.microns_per_pixel:
            areas = self.drawn.areas * (microns / 1000) ** 2
            columns = {AREA + c: float(f"{a:.6g}") for c, a in zip(classes, areas, strict=True)}
        return columns | {TILES: len(self.tiles.scores)}


def outline(predictor: Predictor, vectors_of: PatchVectors, case: Case) -> Outlined:
    boxes, scores, colours, total = [], [], [], np.zeros(1)
    with case.open() as scene:
        tissue = TissueTiles(case, scene)
        blending, tiles = Blending(tissue.grid, predictor.task.width), tissue.read(tissue.boxes)
        while batch := list(islice(tiles, TILES_AT_ONCE)):
            vectors = vectors_of(np.stack([tile.pixels for tile in batch]))
            total = total + vectors.mean(axis=(1, 2)).sum(axis=0)
            for tile, answers in zip(batch, predictor.patch_answers(vectors), strict=True):
                blending.add(tile, answers)
                boxes.append(tile.box)
                colours.append(colour_of(tile.pixels))
                is_first = answers.argmax(axis=-1) == 0
                scores.append((is_first * tile.tissue_by_patch(len(answers))).mean())
    if not boxes:
        raise tissue.tiler.why_empty(Path(case.source.path))
    drawn = blending.finished()
    if not drawn.areas.any():
        raise UserError(f"{case.source.path} shows no tissue to outline.")
    vector, colour = (total / len(boxes)).astype("float32"), np.mean(colours, axis=0)
    mean = Embeddings(vector[None], None, colour[None], tissue.tiler.dropped, is_cut=True)
    microns = case.extent.microns_per_pixel if case.extent else None
    return Outlined(
        case, drawn, mean, TileMap(np.array(scores), None, np.array(boxes), None, microns)
    )
