"""The Keras export: a plain model, whose last layer carries what `predict` needs beside it."""

from pathlib import Path

import keras
import numpy as np

from oscc_tl.embeddings.encoder import Encoder
from oscc_tl.embeddings.precision import frozen_precision
from oscc_tl.messages.errors import UserError
from oscc_tl.models.classifier import fixed_transforms_in
from oscc_tl.models.heads import build_head
from oscc_tl.models.network import Network
from oscc_tl.predictor.ensemble import Member
from oscc_tl.predictor.loading import load_model
from oscc_tl.predictor.out_of_distribution import OutOfDistributionDetector
from oscc_tl.predictor.scorer import Scorer
from oscc_tl.runs.calibration import at_prevalence
from oscc_tl.runs.exported import LAYER, read_export
from oscc_tl.tasks.calibration import Calibration


class ExportFile:
    """Takes the file apart into what a run's folder gives."""

    def __init__(self, path: Path) -> None:
        self._path, self._about = path, read_export(path)
        self._model, self._record = load_model(path), self._about.record
        self._encoder = self._model.get_layer(LAYER).encoder

    def calibration(self, aggregate: str | None, prevalence: float | None) -> Calibration:
        if not (fit := self._about.calibrations.get(aggregate or self._record.settings.aggregate)):
            raise UserError(f"{self._path} has no thresholds for that --aggregate. Leave it out.")
        return at_prevalence(self._record, fit, prevalence)

    def members(self, prevalence: float | None) -> list[Member]:
        members = []
        for fold, stored in enumerate(self._about.members):
            scorer = self._scorer(fold)
            if self._record.training.lesion_share is not None:
                scorer.lesion = self._model_of(fold).get_layer("lesion").as_head()
            scorer.ranges = {name: np.array(v, "float32") for name, v in stored.ranges.items()}
            familiar = OutOfDistributionDetector(
                **{name: np.array(v) for name, v in stored.familiar.items()}
            )
            calibration = at_prevalence(self._record, stored.calibration, prevalence)
            members.append(Member(scorer, familiar, calibration))
        return members

    def _model_of(self, fold: int) -> keras.Model:
        """By the names that `one_model` gives the parts of several folds."""
        named = {layer.name: layer for layer in self._model.layers}
        return named.get(f"fold_{fold}", self._model)

    def _scorer(self, fold: int) -> Scorer:
        record, named = self._record, {layer.name: layer for layer in self._model.layers}
        model = self._model_of(fold)
        head = named[name] if (name := f"head_{fold}") in named else model.get_layer("head")
        own = Network(model.get_layer("backbone"), head, record.model)
        if record.data.bags:
            return Scorer(None, [], own)
        if self._encoder is None:
            return Scorer(own, fixed_transforms_in(model), None)
        # Grad-CAM needs the same head on a whole feature map.
        backbone = self._encoder.get_layer("backbone")
        for_pixels = build_head(record.settings, backbone, record.task.width)
        for_pixels.set_weights(head.get_weights())
        network = Network(backbone, for_pixels, record.model)
        return Scorer(network, fixed_transforms_in(self._encoder), own)

    def encoder_of_bags(self, scorer: Scorer) -> Encoder:
        if not self._about.encoder:
            raise UserError(
                f"{self._path} does not hold the encoder of its bags, so it cannot make a bag of "
                "a new image. Give HDF5 files from the tool and the encoder that its card names."
            )
        network = Network(self._encoder.get_layer("backbone"), scorer.head, self._about.encoder)
        precision = frozen_precision(self._about.encoder_precision)
        fixed, batch_size = fixed_transforms_in(self._encoder), self._record.settings.batch_size
        encoder = Encoder(network, batch_size, fixed, precision, depths=False)
        encoder.ranges = scorer.ranges
        return encoder
