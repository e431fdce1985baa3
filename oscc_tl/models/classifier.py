"""The model that is saved: uint8 RGB in, calibrated probabilities out."""

from typing import Any

import keras
from keras import layers, ops

from oscc_tl.models.network import Network
from oscc_tl.settings import Settings
from oscc_tl.transforms.base import Tensor, saved_in_models
from oscc_tl.transforms.median import Median
from oscc_tl.transforms.reinhard import Reinhard
from oscc_tl.transforms.scaling import Scaling


@saved_in_models
class EightViews(layers.Layer):
    """Stacks the batch in all its flips and turns, the unchanged one first."""

    def call(self, images: Tensor) -> Tensor:
        x = ops.concatenate([images, ops.flip(images, axis=2)], axis=0)
        x = ops.concatenate([x, ops.flip(x, axis=1)], axis=0)
        return ops.concatenate([x, ops.transpose(x, (0, 2, 1, 3))], axis=0)


@saved_in_models
class MeanOfViews(layers.Layer):
    def call(self, values: Tensor) -> Tensor:
        return ops.mean(ops.reshape(values, (8, -1, values.shape[-1])), axis=0)

    def compute_output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return shape


@saved_in_models
class CalibratedSoftmax(layers.Layer):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.temperature = self.add_weight(
            name="temperature", shape=(), initializer="ones", trainable=False
        )

    def call(self, logits: Tensor) -> Tensor:
        return ops.softmax(logits / self.temperature)


def fixed_transforms(settings: Settings) -> list[layers.Layer]:
    """The transforms that every image gets, in training and ever after."""
    steps: list[layers.Layer] = []
    if settings.stain != "none":
        steps.append(Reinhard(guarded=settings.stain == "reinhard", name="reinhard"))
    if settings.median:
        steps.append(Median(name="median"))
    return steps


def through(steps: list[layers.Layer], images: Tensor) -> Tensor:
    for step in steps:
        images = step(images)
    return images


def assemble(network: Network, fixed: list[layers.Layer], test_views: int) -> keras.Model:
    size = network.record.image_size
    images = keras.Input((size, size, 3), dtype="uint8", name="image")
    steps = [*fixed, Scaling(network.record.scaling, name="scaling")]
    if test_views == 8:
        steps += [EightViews(name="views"), network.backbone, network.head, MeanOfViews()]
    else:
        steps += [network.backbone, network.head]
    steps.append(CalibratedSoftmax(name="probabilities"))
    return keras.Model(images, through(steps, images), name="classifier")
