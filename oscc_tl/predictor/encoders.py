"""Opens a frozen network: a model by its name, a run's, or the one that made some bags."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from oscc_tl.embeddings.encoder import Encoder
from oscc_tl.embeddings.precision import planned_precision
from oscc_tl.embeddings.store import Encodes
from oscc_tl.engine.distribution import pick_devices
from oscc_tl.engine.quantisation import Ranges
from oscc_tl.images.source import short_digest
from oscc_tl.messages.errors import UserError
from oscc_tl.messages.events import announce
from oscc_tl.messages.notices import notice
from oscc_tl.models.network import build_network, planned_for_tiles
from oscc_tl.predictor.loading import Loader
from oscc_tl.predictor.scorer import Scorer
from oscc_tl.recipes import resolve_settings
from oscc_tl.runs.folder import model_folders
from oscc_tl.runs.names import HEAD, RANGES, RECORD
from oscc_tl.runs.record import read_finished_record


def open_encoder(
    model: str | Path,
    *,
    weights: str | None = None,
    image_size: int | None = None,
    batch_size: int = 32,
    precision: str = "float32",
    devices: int = 1,
    on_cluster: bool = False,
    recognise_model: bool = True,
) -> Encoder:
    """Its vectors are the ones that `predict --embeddings` gives: the last layer's."""
    source: dict[str, Any]
    if (Path(model) / RECORD).is_file():
        if weights or image_size:
            raise UserError(f"{model} is a run, which has its own weights and image size.")
        source = {"model": str(Path(model).resolve())}
        scorer, fitted_in = _of_run(Path(model).resolve())
        precision = fitted_in if precision == "auto" else precision
    else:
        flags = {"model": str(model), "weights": weights, "image_size": image_size}
        fixed = {"data": "demo", "pooling": "last", "recognise_model": recognise_model}
        asked = resolve_settings("probe", None, flags | fixed)[1]
        settings = planned_for_tiles(asked)
        if settings.weights == "none" and weights != "none":
            raise UserError(
                f"{model} has no published weights. Give another model, or a run of it."
            )
        source = {name: getattr(settings, name) for name in flags}
        scorer = Scorer(build_network(settings, 2), [], None)
    assert scorer.network
    if not on_cluster:
        pick_devices(devices)
    source["precision"] = precision = planned_precision(precision, scorer.network, on_cluster)
    encoder = Encoder(
        scorer.network,
        batch_size,
        scorer.fixed,
        precision,
        depths=False,
        source=source,
        devices=devices,
    )
    encoder.ranges = scorer.ranges if precision == "int8" else {}
    return encoder


def _of_run(run: Path) -> tuple[Scorer, str]:
    record = read_finished_record(run)
    first, *others = model_folders(run, record)
    if record.data.bags:
        raise UserError(f"{run} was trained on bags, so it has no network for pixels.")
    if others and not (first / HEAD).exists():
        raise UserError(
            f"Each fold of {run} has a network of its own. Give one, such as {first}, or a run "
            "trained with --final-fit."
        )
    return Loader(record).scorer(first), record.training.arithmetic


def source_of_bags(attributes: Mapping[str, Any]) -> dict[str, Any]:
    if "encoder_source" not in attributes:
        raise UserError(
            "The run's bags were not all made by one oscc-tl embed, so it cannot make a bag of "
            "a new image. Give HDF5 files from the tool that made the run's."
        )
    return json.loads(str(attributes["encoder_source"]))


def encoder_of_bags(attributes: Mapping[str, Any], ranges: Ranges) -> Encoder:
    source = source_of_bags(attributes)
    # Bags from before we recorded the reading took a model's folder by its files alone.
    encoder = open_encoder(**source, recognise_model="pixel_reading" in attributes)
    encoder.ranges = ranges
    if encoder.precision == "int8" and not ranges:
        raise UserError(
            f"The run's bags were made in int8, and {RANGES} was not beside them when it was "
            "trained. Make bags of the new images with oscc-tl embed, in the same --out."
        )
    if encoder.record.weights.sha256 != attributes.get("weights_sha256"):
        raise UserError(f"The weights of {encoder.record.name} are not those of the run's bags.")
    if encoder.key_in(source.get("precision", "float32")) != attributes.get("encoder_key"):
        announce(notice("encoder_changed", model=encoder.source["model"]))
    return encoder


class SideBySide:
    """Several networks as one, for folds that each have their own."""

    def __init__(self, encoders: Sequence[Encodes]) -> None:
        self._encoders, self.width = encoders, sum(encoder.width for encoder in encoders)
        self.batch_size, self.image_size = encoders[0].batch_size, encoders[0].image_size

    @property
    def key(self) -> str:
        return short_digest(" ".join(encoder.key for encoder in self._encoders))

    def __call__(self, images: np.ndarray) -> np.ndarray:
        return np.hstack([encoder(images) for encoder in self._encoders])
