"""Runs a network's layers, and keeps what lies between them."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import keras
import numpy as np
from keras import ops
from keras.tree import flatten

from oscc_tl.engine.cpu_kernels import with_fast_kernels
from oscc_tl.engine.functions import compiled, full_batches, gradient, to_numpy
from oscc_tl.engine.hardware import current_hardware
from oscc_tl.models.attention import padded
from oscc_tl.models.classifier import EightViews, MeanOfViews, fixed_transforms_in, through
from oscc_tl.transforms.base import Tensor

# A multiple of the usual batch sizes, so that only the last batch of a long list is padded.
IMAGES_AT_ONCE = 128


@dataclass
class Outputs:
    # Before the temperature.
    logits: np.ndarray
    # The feature map's average over positions.
    features: np.ndarray
    # Grad-CAM (Selvaraju et al., 2017) for the top class, a value for each cell of the map.
    # In a bag, a weight for each tile.
    attention: np.ndarray
    # Each channel's mean, then each channel's SD.
    colour: np.ndarray

    @classmethod
    def joined(cls, parts: list["Outputs"]) -> "Outputs":
        return cls(*map(np.concatenate, zip(*(vars(p).values() for p in parts), strict=True)))


def colour_of(images: np.ndarray) -> np.ndarray:
    return np.array([np.ravel(cv2.meanStdDev(image)) for image in images], "float32")


class Scorer:
    def __init__(
        self,
        model: keras.Model,
        eight_views: bool = False,
        batch_size: int = 32,
        heads: Sequence[keras.Model] = (),
    ) -> None:
        """`model` is a classifier, or the frozen part that the `heads` share."""
        backbone = model.get_layer("backbone")
        # Whether the feature map has positions for Grad-CAM to tell apart.
        self.explains = backbone.outputs[0].shape[1] > 1
        self._before = [*fixed_transforms_in(model), model.get_layer("scaling")]
        self._backbone = with_fast_kernels(backbone)
        self._heads = heads or [model.get_layer("head")]
        eight_views = eight_views or any(layer.name == "views" for layer in model.layers)
        self._views = (EightViews(), MeanOfViews()) if eight_views else None
        self.batch_size = current_hardware().inference_batch(batch_size, 8 if eight_views else 1)
        variables = [variable for part in (model, *heads) for variable in part.variables]
        self._run = compiled(self._forward, variables)

    def _forward(self, images: Tensor) -> list[list[Tensor]]:
        x = through(self._before, images)
        outputs = flatten(self._backbone(self._views[0](x) if self._views else x))
        over_views = self._views[1] if self._views else ops.convert_to_tensor
        features = over_views(ops.mean(outputs[0], axis=(1, 2)))
        unturned = [output[: images.shape[0]] for output in outputs]
        each = [over_views(_through_head(head, *outputs)) for head in self._heads]
        return [
            [logits, features, _grad_cam(head, logits, *unturned)]
            for head, logits in zip(self._heads, each, strict=True)
        ]

    def by_each_head(self, images: np.ndarray) -> list[Outputs]:
        batches = full_batches(np.arange(len(images)), self.batch_size)
        started = [self._run(images[batch]) for batch, _ in batches]
        colour = colour_of(images)
        joined = keras.tree.map_structure(
            lambda *parts: np.concatenate(parts)[: len(images)], *to_numpy(started)
        )
        return [Outputs(logits, features, cells, colour) for logits, features, cells in joined]

    def __call__(self, images: np.ndarray) -> Outputs:
        return self.by_each_head(images)[0]


def _through_head(head: keras.Model, *outputs: Tensor) -> Tensor:
    return head(list(outputs) if len(outputs) > 1 else outputs[0])


def _contrast(logits: Tensor) -> Tensor:
    """Softmax ignores what all logits share, so the top class is explained against the rest."""
    classes = logits.shape[-1]
    return ops.one_hot(ops.argmax(logits, axis=-1), classes) - 1 / classes


def _grad_cam(head: keras.Model, logits: Tensor, feature_map: Tensor, *summary: Tensor) -> Tensor:
    contrast = _contrast(logits)
    slopes = gradient(lambda x: ops.sum(_through_head(head, x, *summary) * contrast), feature_map)
    weights = ops.mean(slopes, axis=(1, 2), keepdims=True)
    return ops.relu(ops.sum(feature_map * weights, axis=-1))


class BagScorer:
    """As `Scorer`, for bags × tiles × width. A bag is scored on all of its tiles."""

    explains = True

    def __init__(self, classifier: keras.Model) -> None:
        self._pool = classifier.get_layer("backbone").get_layer("attention")
        self._head = classifier.get_layer("head")
        # Where every tile has the same weight, the map shows each tile's evidence instead.
        self.attends = self._pool.attends
        self._run = compiled(self._forward, classifier.variables)

    def _forward(self, bags: Tensor) -> list[Tensor]:
        weights = self._pool.weights_of(bags)
        pooled = self._pool.pooled(bags, weights)
        logits = self._head(pooled)
        if not self.attends:
            slopes = gradient(lambda x: ops.sum(self._head(x) * _contrast(logits)), pooled)
            tiles = ops.where(weights > 0, bags - pooled[:, 0], 0)
            weights *= ops.relu(ops.sum(tiles * slopes[:, 0], axis=-1, keepdims=True)) + 1e-12
            weights /= ops.sum(weights, axis=1, keepdims=True)
        return [logits, pooled[:, 0, 0], weights]

    def by_each_head(self, bags: np.ndarray) -> list[Outputs]:
        tiles = bags.shape[1]
        # A few lengths serve all bags, so that few programs are compiled.
        length = max(256, 1 << (tiles - 1).bit_length())
        logits, features, weights = to_numpy(self._run(padded(list(bags), length)))
        return [Outputs(logits, features, weights[:, :tiles], np.zeros((len(bags), 6), "float32"))]
