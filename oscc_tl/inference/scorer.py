"""Runs a saved classifier's layers, and keeps what lies between them."""

from dataclasses import dataclass

import cv2
import keras
import numpy as np
from keras import ops

from oscc_tl.engine.functions import compiled, full_batches, gradient, to_numpy
from oscc_tl.engine.hardware import current_hardware
from oscc_tl.models.classifier import EightViews, MeanOfViews, through
from oscc_tl.transforms.base import Tensor

# A multiple of every batch size, so that only the last batch of a long list is padded.
IMAGES_AT_ONCE = 128


@dataclass
class Outputs:
    # Before the temperature.
    logits: np.ndarray
    # The feature map's average over positions.
    features: np.ndarray
    # Grad-CAM (Selvaraju et al., 2017) for the top class, a value for each cell of the map.
    attention: np.ndarray
    # Each channel's mean, then each channel's SD.
    colour: np.ndarray

    @classmethod
    def joined(cls, parts: list["Outputs"]) -> "Outputs":
        return cls(*map(np.concatenate, zip(*(vars(p).values() for p in parts), strict=True)))


class Scorer:
    def __init__(self, classifier: keras.Model, eight_views: bool = False) -> None:
        self.classifier = classifier
        names = [layer.name for layer in classifier.layers]
        self._before = classifier.layers[1 : names.index("scaling") + 1]
        self._backbone, self._head = map(classifier.get_layer, ("backbone", "head"))
        self._views = (EightViews(), MeanOfViews()) if eight_views or "views" in names else None
        self.batch_size = current_hardware().inference_batch(32, 8 if self._views else 1)
        self._run = compiled(self._forward, classifier.variables)

    @property
    def explains(self) -> bool:
        """Whether the feature map has positions for Grad-CAM to tell apart."""
        return self._backbone.output.shape[1] > 1

    def _forward(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        x = through(self._before, images)
        feature_map = self._backbone(self._views[0](x) if self._views else x)
        logits, features = self._head(feature_map), ops.mean(feature_map, axis=(1, 2))
        if self._views:
            logits, features = self._views[1](logits), self._views[1](features)
            feature_map = feature_map[: images.shape[0]]
        # Softmax ignores what all logits share, so the top class is explained against the rest.
        classes = logits.shape[-1]
        contrast = ops.one_hot(ops.argmax(logits, axis=-1), classes) - 1 / classes
        slopes = gradient(lambda cells: ops.sum(self._head(cells) * contrast), feature_map)
        weights = ops.mean(slopes, axis=(1, 2), keepdims=True)
        return logits, features, ops.relu(ops.sum(feature_map * weights, axis=-1))

    def __call__(self, images: np.ndarray) -> Outputs:
        batches = full_batches(np.arange(len(images)), self.batch_size)
        started = [self._run(images[batch]) for batch, _ in batches]
        colour = np.array([np.ravel(cv2.meanStdDev(image)) for image in images], "float32")
        logits, features, attention = (
            np.concatenate(parts)[: len(images)] for parts in zip(*to_numpy(started), strict=True)
        )
        return Outputs(logits, features, attention, colour)
