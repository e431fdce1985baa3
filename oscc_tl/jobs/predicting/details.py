"""Each case's own files: its Grad-CAM and, for a large one, its maps and tiles."""

from collections import Counter
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image

from oscc_tl.data.bags import read_bag
from oscc_tl.jobs.outlines import write_outlines
from oscc_tl.jobs.predicting.scoring import Scored
from oscc_tl.jobs.predicting.verdicts import verdict_table, without_tissue_verdicts
from oscc_tl.messages.events import announce_once
from oscc_tl.messages.notices import notice
from oscc_tl.predictor.grad_cam import BATCH, overlay
from oscc_tl.report import map_pictures
from oscc_tl.report.geojson import write_tile_geojson
from oscc_tl.report.wording.base import wording_of
from oscc_tl.runs.tile_maps import TileMap
from oscc_tl.storage.files import atomic
from oscc_tl.storage.tables import write_table


class Details:
    def __init__(self, folder: Path, embeddings: bool, explain: bool) -> None:
        self._folder, self._embeddings, self._explain = folder, embeddings, explain

    def __call__(self, scored: Scored) -> None:
        case, start, tiles = scored.case, str(self._folder / scored.source.name), scored.tile_map
        if scored.outlined:
            write_outlines(start, scored.outlined, scored.run.task.classes)
        if case and self._explain and scored.run.explains:
            _write_grad_cams(start, scored)
        if tiles is None:
            return
        if case is None:
            if self._explain:
                _write_tiles_of_bag(start, scored, tiles)
            return
        if self._embeddings:
            with atomic(Path(f"{start}.embeddings.npy")) as partial:
                np.save(partial, scored.tile_scores.features)
        _write_tiles(start, scored, tiles)
        with case.open() as scene:
            map_pictures.write_heatmap(Path(f"{start}.heatmap.png"), scene, tiles, _legend(scored))
            map_pictures.write_gallery(Path(f"{start}.gallery.png"), scene, tiles)


def _write_tiles(start: str, scored: Scored, tiles: TileMap) -> None:
    table = tiles.table()
    if scored.is_summary:
        each = scored.run.predictions(scored.tile_scores)
        table = table.join(verdict_table(each, scored.tile_scores.novelty))
    write_table(Path(f"{start}.tiles.csv"), table.assign(path=scored.source.path))
    write_tile_geojson(Path(f"{start}.geojson"), table, tiles.calls, scored.run.task.call_names)


def _write_tiles_of_bag(start: str, scored: Scored, tiles: TileMap) -> None:
    bag = read_bag(scored.source.path)
    if bag.positions and bag.tile_side:
        # As QuPath counts, and so as the tiles of the slide itself are written.
        corners = bag.positions.counted_from("scanned area")
        tiles.boxes = np.hstack([corners, np.full_like(corners, bag.tile_side)])
        _write_tiles(start, scored, tiles)
        if not bag.knows_margin:
            announce_once(notice("bags_without_margin"))
        return
    table = tiles.table().rename_axis("tile").reset_index()
    if bag.coords is not None:
        table[[f"x_{bag.unit}", f"y_{bag.unit}"]] = bag.coords
    write_table(Path(f"{start}.tiles.csv"), table)


def _legend(scored: Scored) -> map_pictures.Legend:
    task = scored.run.task
    answer = scored.run.predictions(scored.scores).table()
    answer = without_tissue_verdicts(answer, task, np.array([scored.is_summary])).iloc[0]
    call = answer["predicted"]
    lines = [call if isinstance(call, str) else f"{call:.4g}"]
    if call and "confidence" in answer:
        lines[0] += f", at a probability of {answer['confidence']:.2f}"
    if scored.run.calibration.clinical:
        lines[0] += ", from the image alone"
    if scored.is_summary and (unlike := scored.tile_scores.novelty > 1).any():
        lines.append(f"{unlike.sum():,} of {len(unlike):,} tiles are unlike the training data")
    by_class = scored.is_summary and wording_of(task).maps_classes
    return map_pictures.Legend(
        lines, wording_of(task).tile_score, task.call_names if by_class else []
    )


def _write_grad_cams(start: str, scored: Scored) -> None:
    """In a run that pools, each tile's map is for the answer of its whole case."""
    case = scored.case
    assert case
    logits = (scored.tile_scores if scored.is_summary else scored.scores).logits
    logits = np.broadcast_to(logits, (len(scored.embeddings.vectors), logits.shape[1]))
    tiles = zip(case.tiles(Counter()), logits, strict=True)
    while batch := list(islice(tiles, BATCH)):
        images = np.array([pixels for (_, pixels), _ in batch])
        cells = scored.run.grad_cam(images, np.array([row for _, row in batch]))
        for (((x, y, *_), pixels), _), values in zip(batch, cells, strict=True):
            place = f".x{x}_y{y}" if case.is_cut else ""
            with atomic(Path(f"{start}{place}.gradcam.png")) as partial:
                Image.fromarray(np.hstack([pixels, overlay(pixels, values)])).save(partial)
