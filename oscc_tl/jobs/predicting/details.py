"""Each image's own files: its Grad-CAM or, for a large one, its maps and tiles."""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from oscc_tl.inference.overlays import attention_overlay
from oscc_tl.inference.trained_run import Scores, TrainedRun
from oscc_tl.jobs.predicting.scoring import Observer, Tiles
from oscc_tl.jobs.predicting.sources import Source
from oscc_tl.jobs.predicting.verdicts import verdict_table
from oscc_tl.report.maps import write_geojson, write_heatmap
from oscc_tl.storage.files import atomic
from oscc_tl.storage.tables import write_table


class Details(Observer):
    def __init__(self, run: TrainedRun, folder: Path, embeddings: bool, explain: bool) -> None:
        self._run, self._folder, self._explain = run, folder, explain
        self.wants_tile_features = embeddings

    def batch(self, names: list[str], images: np.ndarray, scores: Scores) -> None:
        if not self._explain:
            return
        for name, image, attention in zip(names, images, scores.attention, strict=True):
            side_by_side = np.hstack([image, attention_overlay(image, attention)])
            with atomic(self._folder / f"{name}.gradcam.png") as partial:
                Image.fromarray(side_by_side).save(partial)

    def tiles(self, source: Source, tiles: Tiles) -> None:
        start = self._folder / source.name
        places = pd.DataFrame(tiles.boxes, columns=["x", "y", "width", "height"])
        verdicts = verdict_table(tiles.predictions, tiles.novelty)
        write_table(Path(f"{start}.tiles.csv"), places.join(verdicts))
        write_geojson(Path(f"{start}.geojson"), tiles.boxes, tiles.predictions)
        heatmap, unfamiliar = Path(f"{start}.heatmap.png"), sum(tiles.novelty > 1)
        write_heatmap(heatmap, tiles.overview, tiles.boxes, tiles.predictions, unfamiliar)
        if tiles.features is not None:
            with atomic(Path(f"{start}.embeddings.npy")) as partial:
                np.save(partial, tiles.features)
