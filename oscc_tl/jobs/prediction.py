"""`predict`: scores small images whole, and large ones tile by tile."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from oscc_tl.console import warn
from oscc_tl.errors import UserError, some_of
from oscc_tl.files import atomic
from oscc_tl.images.reading import is_slide
from oscc_tl.images.slides import open_scene
from oscc_tl.images.tiling import Tiler, covering
from oscc_tl.images.tissue import TissueRule
from oscc_tl.inference.overlays import attention_overlay
from oscc_tl.inference.tiling import Scale
from oscc_tl.inference.trained_run import Scores, TrainedRun
from oscc_tl.parallel import map_in_threads
from oscc_tl.runs.arrays import write_arrays
from oscc_tl.runs.predictions import set_names
from oscc_tl.stats.conformal import conformal_sets
from oscc_tl.tables import write_table


def _file_names(paths: Sequence[Path]) -> dict[Path, str]:
    """A name for each image's own outputs. Namesakes from different folders get a number."""
    uses = Counter(path.name.casefold() for path in paths)
    return {
        path: path.name if uses[path.name.casefold()] == 1 else f"{path.name}.{number}"
        for number, path in enumerate(paths, 1)
    }


class Prediction:
    """Collects a row for each image, and writes each image's own files into `details`."""

    def __init__(
        self,
        run: TrainedRun,
        paths: Sequence[Path],
        details: Path,
        scale: Scale,
        microns_per_pixel: float | None,
        embeddings: bool,
        explain: bool,
    ) -> None:
        self._run, self._paths, self._details = run, paths, details
        self._scale, self._microns_per_pixel = scale, microns_per_pixel
        self._embeddings, self._explain = embeddings, explain
        self._names = _file_names(paths)
        self._large: dict[Path, tuple[int, int]] = {}
        self._scale_assumed = False
        self._tables: list[pd.DataFrame] = []
        self._features: dict[str, np.ndarray] = {}
        self.failures: dict[Path, str] = {}

    def run(self) -> None:
        small = [path for path in self._paths if not is_slide(path)]
        # Slides are opened first, so that a missing scale stops the command before any work.
        for path in sorted(set(self._paths) - set(small)):
            small += [path] if self._whole_image(path) else []
        read = map_in_threads(self._whole_image, small, "Predicting")
        for paths, images, scores in self._run.score_stream(filter(None, read)):
            table = self._table(scores.probabilities, scores.novelty)
            self._tables.append(table.assign(path=[str(path) for path in paths], tiles=1))
            self._write_overlays([self._names[path] for path in paths], images, scores)
            if self._embeddings:
                self._features.update(zip(map(str, paths), scores.features, strict=True))
        if self._scale_assumed:
            warn(
                "Large photographs were tiled as if their pixels were the size of the training "
                "images' pixels. If they are not, pass --tile-size or --microns-per-pixel."
            )
        for path, tile in sorted(self._large.items()):
            try:
                self._score_tiles(path, tile)
            except UserError as error:
                self.failures[path] = str(error)

    def write(self, out: Path) -> pd.DataFrame:
        """Write the table in the order of the images, and return it."""
        if not self._tables:
            raise UserError(
                f"No image could be scored. {some_of(list(self.failures.values()), 5, ' ')}"
            )
        table = pd.concat(self._tables).set_index("path")
        table = table.loc[[str(path) for path in self._paths if path not in self.failures]]
        table = table.reset_index().fillna({"conformal_set": ""})
        write_table(out, table)
        if self.failures:
            failed = pd.DataFrame(sorted(self.failures.items()), columns=["path", "reason"])
            write_table(self._details / "failed.csv", failed.astype(str))
        if self._embeddings:
            features = np.array([self._features[path] for path in table["path"]])
            arrays = {"path": table["path"].to_numpy(str), "features": features}
            write_arrays(self._details / "embeddings.npz", arrays)
        return table

    def _whole_image(self, path: Path) -> tuple[Path, np.ndarray] | None:
        """The image at the model's size. A large or broken one is set aside instead."""
        try:
            scene = open_scene(path, self._microns_per_pixel)
        except UserError as error:
            self.failures[path] = str(error)
            return None
        with scene:
            tile = self._scale.tile_for(path, scene)
            if tile is None:
                return path, scene.read(0, 0, *scene.size, self._run.record.model.image_size)
            self._scale_assumed |= self._scale.is_assumed(scene)
        self._large[path] = tile
        return None

    def _score_tiles(self, path: Path, tile: tuple[int, int]) -> None:
        from oscc_tl.report.maps import Overview, write_geojson, write_heatmap

        record, name = self._run.record, self._names[path]
        parts, features = [], []
        with open_scene(path, self._microns_per_pixel) as scene:
            tiler = Tiler(scene, TissueRule.parse(record.data.tissue_rule), name)
            thumbnail = tiler.thumbnail
            overview = Overview(thumbnail, scene.size[0], scene.microns_per_pixel)
            tiles = tiler.cut(covering(scene.size, tile), record.model.image_size)
            for found, images, scores in self._run.score_stream(tiles):
                parts.append((np.array(found), scores.probabilities, scores.novelty))
                features += [scores.features] if self._embeddings else []
                self._write_overlays([f"{name}.x{x}_y{y}" for x, y, *_ in found], images, scores)
        if not parts:
            raise tiler.why_empty(path)

        boxes, probabilities, novelty = map(np.concatenate, zip(*parts, strict=True))
        places = pd.DataFrame(boxes, columns=["x", "y", "width", "height"])
        write_table(
            self._details / f"{name}.tiles.csv", places.join(self._table(probabilities, novelty))
        )
        write_geojson(self._details / f"{name}.geojson", record.classes, boxes, probabilities)
        heatmap = self._details / f"{name}.heatmap.png"
        write_heatmap(heatmap, record, overview, boxes, probabilities, sum(novelty > 1))
        # Conformal sets were fitted on single tiles and say nothing of their mean.
        pooled = self._table(
            probabilities.mean(0, keepdims=True), np.median(novelty, keepdims=True)
        )
        pooled = pooled.drop(columns="conformal_set", errors="ignore")
        self._tables.append(pooled.assign(path=str(path), tiles=len(boxes)))
        if features:
            self._features[str(path)] = np.concatenate(features).mean(axis=0)
            with atomic(self._details / f"{name}.embeddings.npy") as partial:
                np.save(partial, np.concatenate(features))

    def _table(self, probabilities: np.ndarray, novelty: np.ndarray) -> pd.DataFrame:
        classes, quantile = self._run.record.classes, self._run.calibration.conformal_quantile
        columns = {
            "predicted": np.array(classes)[probabilities.argmax(axis=1)],
            "confidence": probabilities.max(axis=1),
            **{f"p_{name}": column for name, column in zip(classes, probabilities.T, strict=True)},
            "novelty": novelty.round(3),
            "unfamiliar": novelty > 1,
        }
        if quantile is not None:
            columns["conformal_set"] = set_names(conformal_sets(probabilities, quantile), classes)
        return pd.DataFrame(columns)

    def _write_overlays(self, names: list[str], images: np.ndarray, scores: Scores) -> None:
        if not self._explain:
            return
        for name, image, attention in zip(names, images, scores.attention, strict=True):
            side_by_side = np.hstack([image, attention_overlay(image, attention)])
            with atomic(self._details / f"{name}.gradcam.png") as partial:
                Image.fromarray(side_by_side).save(partial)
