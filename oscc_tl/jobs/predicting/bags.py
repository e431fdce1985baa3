"""Scores bags with a run on bags. A slide is first made into one, as `embed` made the run's."""

import json
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from oscc_tl.data.bags import Bag, is_bag, read_bag
from oscc_tl.features.encoder import Encoder
from oscc_tl.images.tiling import Tiling
from oscc_tl.inference.trained_run import TrainedRun
from oscc_tl.jobs import encoders
from oscc_tl.jobs.bagging import embed_scene
from oscc_tl.jobs.predicting.scoring import Result
from oscc_tl.jobs.predicting.sources import Source
from oscc_tl.report import maps
from oscc_tl.storage.tables import write_table
from oscc_tl.terminal.console import progress
from oscc_tl.terminal.errors import UserError


class BagScoring:
    """Stands where `ImageScoring` does."""

    def __init__(self, run: TrainedRun, folder: Path | None = None, explain: bool = False) -> None:
        """A slide's attention goes into `folder`, and with `explain` a bag's does too."""
        assert run.record.data.bags
        self._run, self._trained_on = run, run.record.data.bags
        self._folder, self._explain = folder, explain
        self.failures: dict[Source, str] = {}
        self.warnings: list[str] = []

    def results(self, sources: Sequence[Source]) -> Iterator[Result]:
        """A source that cannot be scored goes into `failures`."""
        with progress("Scoring", len(sources)) as advance:
            for source in sources:
                try:
                    yield self._bag(source) if is_bag(source.path) else self._slide(source)
                except UserError as error:
                    self.failures[source] = str(error)
                advance(1)

    def _score(self, source: Source, vectors: np.ndarray) -> tuple[Result, np.ndarray]:
        scores = self._run.score(vectors[None])
        probabilities = scores.probabilities[0]
        calls = len(vectors) * (np.arange(len(probabilities)) == self._call(probabilities))
        result = Result(
            source, scores.logits[0], probabilities, scores.novelty[0], calls, scores.features[0]
        )
        # Where no fold agrees with their mean, none explains it, and the weights are even.
        weights = scores.attention[0, :, 0].astype(np.float64) + 1e-30
        return result, weights / weights.sum()

    def _call(self, probabilities: np.ndarray) -> int:
        return self._run.target.calls(probabilities[None], self._run.calibration)[0]

    def _check(self, path: str, bag: Bag) -> None:
        trained, width = self._trained_on, bag.features.shape[1]
        if width != trained.width:
            raise UserError(f"{path} has vectors {width} wide, and the run's are {trained.width}.")
        for name in ("encoder", "weights_sha256", "microns_per_pixel", "patch_size"):
            ours, theirs = trained.attributes.get(name), bag.attributes.get(name)
            if None in (ours, theirs) or ours == theirs:
                continue
            if name in ("encoder", "weights_sha256"):
                raise UserError(f"The {name} of {path} is {theirs}, and the run's is {ours}.")
            self._warn(f"Some bags have the {name} {theirs}, and the run's have {ours}.")

    def _warn(self, warning: str) -> None:
        self.warnings += [warning] * (warning not in self.warnings)

    def _bag(self, source: Source) -> Result:
        bag = read_bag(source.path)
        self._check(source.path, bag)
        result, weights = self._score(source, bag.features)
        if self._explain and bag.coords is not None and bag.unit == "px" and bag.tile_side:
            sides = np.full_like(bag.coords, bag.tile_side)
            self._write_tiles(source, np.hstack([bag.coords, sides]), weights)
        elif self._explain and self._folder:
            table = pd.DataFrame({"tile": range(len(weights)), "attention": weights})
            if bag.coords is not None:
                table[[f"x_{bag.unit}", f"y_{bag.unit}"]] = bag.coords
            write_table(self._folder / f"{source.name}.attention.csv", table)
        return result

    @cached_property
    def _encoder(self) -> Encoder:
        attributes = self._trained_on.attributes
        if "encoder_source" not in attributes:
            raise UserError(
                "The run's bags were not all made by one oscc-tl embed, so it cannot make a bag of "
                "a new image. Give HDF5 files from the tool that made the run's."
            )
        encoder = encoders.open_encoder(**json.loads(str(attributes["encoder_source"])))
        if encoder.record.weights.sha256 != attributes.get("weights_sha256"):
            raise UserError(
                f"The weights of {encoder.record.name} are not those of the run's bags."
            )
        if encoder.key != attributes.get("encoder_key"):
            self._warn(
                f"The encoder {encoder.source['model']} is not exactly as it was when it made the "
                "run's bags. Unless only a library was upgraded, embed and train again."
            )
        return encoder

    def _slide(self, source: Source) -> Result:
        with source.open() as scene:
            encoder, tiling = self._encoder, Tiling.from_attributes(self._trained_on.attributes)
            found = embed_scene(scene, Path(source.path), encoder, tiling)
            result, weights = self._score(source, found.vectors)
            if self._folder:
                start, microns = self._folder / source.name, scene.microns_per_pixel
                overview = maps.Overview(found.thumbnail, scene.size[0], microns)
                maps.write_attention_map(
                    Path(f"{start}.attention.png"),
                    overview,
                    found.boxes,
                    weights,
                    self._title(result),
                )
                maps.write_attention_gallery(
                    Path(f"{start}.gallery.png"), scene.read, found.boxes, weights, microns
                )
                self._write_tiles(source, found.boxes, weights)
        return result

    def _title(self, result: Result) -> str:
        call = self._call(result.probabilities)
        title = f"{self._run.record.classes[call]}, {result.probabilities[call]:.0%}"
        if self._run.attends:
            return title
        return f"{title}. This model averages its tiles; shown is each one's evidence"

    def _write_tiles(self, source: Source, boxes: np.ndarray, weights: np.ndarray) -> None:
        assert self._folder
        table = pd.DataFrame(boxes, columns=["x", "y", "width", "height"]).assign(attention=weights)
        write_table(self._folder / f"{source.name}.attention.csv", table)
        maps.write_attention_geojson(self._folder / f"{source.name}.geojson", boxes, weights)
