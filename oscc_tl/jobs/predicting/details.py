"""Each case's own files: its Grad-CAM and, for a large one, its maps and tiles."""

from collections import Counter
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from oscc_tl.data.bags import read_bag
from oscc_tl.jobs.predicting.scoring import Scored
from oscc_tl.jobs.predicting.verdicts import verdict_table
from oscc_tl.messages.events import announce_once
from oscc_tl.messages.notices import notice
from oscc_tl.predictor.grad_cam import BATCH, overlay
from oscc_tl.report import maps
from oscc_tl.storage.files import atomic
from oscc_tl.storage.tables import write_table

_OVERVIEW_SIDE = 2000


class Details:
    def __init__(self, folder: Path, embeddings: bool, explain: bool) -> None:
        self._folder, self._embeddings, self._explain = folder, embeddings, explain

    def __call__(self, scored: Scored) -> None:
        case, start = scored.case, str(self._folder / scored.source.name)
        if case is None:
            if self._explain:
                _write_weights_of_bag(start, scored)
            return
        if self._explain and scored.run.explains:
            _write_grad_cams(start, scored)
        if not case.is_cut:
            return
        if self._embeddings:
            with atomic(Path(f"{start}.embeddings.npy")) as partial:
                np.save(partial, scored.tile_scores.features)
        with case.source.open() as scene:
            thumbnail, boxes = scene.thumbnail(_OVERVIEW_SIDE), scored.embeddings.boxes
            overview = maps.Overview(thumbnail, scene.size[0], scene.microns_per_pixel)
            assert boxes is not None
            if scored.is_summary:
                _write_answers(start, scored, boxes, overview)
                return
            weights = scored.run.tile_weights(scored.embeddings)
            title, microns = _title(scored), scene.microns_per_pixel
            maps.write_attention_map(
                Path(f"{start}.attention.png"), overview, boxes, weights, title
            )
            maps.write_attention_gallery(
                Path(f"{start}.gallery.png"), scene.read, boxes, weights, microns
            )
            _write_weights(start, scored, boxes, weights)


def _write_places(path: str, scored: Scored, boxes: np.ndarray, more: pd.DataFrame) -> None:
    places = pd.DataFrame(boxes, columns=["x", "y", "width", "height"])
    write_table(Path(path), places.join(more).assign(path=scored.source.path))


def _write_answers(start: str, scored: Scored, boxes: np.ndarray, overview: maps.Overview) -> None:
    each, novelty = scored.run.predictions(scored.tile_scores), scored.tile_scores.novelty
    _write_places(f"{start}.tiles.csv", scored, boxes, verdict_table(each, novelty))
    maps.write_geojson(Path(f"{start}.geojson"), boxes, each)
    maps.write_heatmap(Path(f"{start}.heatmap.png"), overview, boxes, each, sum(novelty > 1))


def _write_weights(start: str, scored: Scored, boxes: np.ndarray, weights: np.ndarray) -> None:
    _write_places(f"{start}.attention.csv", scored, boxes, pd.DataFrame({"attention": weights}))
    maps.write_attention_geojson(Path(f"{start}.geojson"), boxes, weights)


def _write_weights_of_bag(start: str, scored: Scored) -> None:
    bag, weights = read_bag(scored.source.path), scored.run.tile_weights(scored.embeddings)
    if bag.positions and bag.tile_side:
        # As QuPath counts, and so as the tiles of the slide itself are written.
        corners = bag.positions.counted_from("scanned area")
        boxes = np.hstack([corners, np.full_like(corners, bag.tile_side)])
        _write_weights(start, scored, boxes, weights)
        if not bag.knows_margin:
            announce_once(notice("bags_without_margin"))
        return
    table = pd.DataFrame({"tile": range(len(bag.features)), "attention": weights})
    if bag.coords is not None:
        table[[f"x_{bag.unit}", f"y_{bag.unit}"]] = bag.coords
    write_table(Path(f"{start}.attention.csv"), table)


def _title(scored: Scored) -> str:
    answer = scored.run.predictions(scored.scores).table().iloc[0]
    call = answer["predicted"]
    title = call if isinstance(call, str) else f"{call:.4g}"
    title += f", {answer['confidence']:.0%}" if "confidence" in answer else ""
    if scored.run.attends:
        return title
    return f"{title}. This model averages its tiles; shown is each one's evidence"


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
