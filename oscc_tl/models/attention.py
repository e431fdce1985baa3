"""Gated attention (Ilse et al., 2018): a backbone from a bag of tile vectors to one vector."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from oscc_tl.engine.functions import to_numpy
from oscc_tl.models.heads import Standardise
from oscc_tl.transforms.base import Tensor, saved_in_models

HIDDEN_WIDTH = 128
# Fills a batch's shorter bags. Zeros could be a real tile's vector.
PADDING = -1e30


def padded(bags: Sequence[np.ndarray], length: int) -> np.ndarray:
    batch = np.full((len(bags), length, bags[0].shape[1]), PADDING, "float32")
    for rows, bag in zip(batch, bags, strict=True):
        rows[: len(bag)] = bag
    return batch


def without_padding(bags: Tensor) -> tuple[Tensor, Tensor]:
    real = bags[:, :, :1] > PADDING / 2
    return ops.where(real, bags, 0.0), real


@saved_in_models
class GatedAttention(layers.Layer):
    """The tiles' weighted mean, as a feature map of one cell. It starts as their plain mean."""

    depth_added = 2

    def __init__(self, learns: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs | {"autocast": False})
        self.learns = learns

    def build(self, shape: tuple[int, ...]) -> None:
        if self.learns:
            self.standardise = Standardise()
            self.content_and_gate = layers.Dense(2 * HIDDEN_WIDTH)
            self.score = layers.Dense(1, use_bias=False, kernel_initializer="zeros")
            self.standardise.build(shape)
            self.content_and_gate.build(shape)
            self.score.build((*shape[:2], HIDDEN_WIDTH))

    @property
    def attends(self) -> bool:
        """Whether tiles differ in weight."""
        return self.learns and bool(to_numpy(self.score.kernel).any())

    def adapt(self, tiles: np.ndarray) -> None:
        """Take each feature's centre and spread from a sample of training tiles."""
        if self.learns:
            variance = tiles.var(axis=0)
            spread = np.sqrt(variance + 1e-3 * (variance.mean() or 1))
            self.standardise.set_weights([tiles.mean(axis=0), spread])

    def weights_of(self, bags: Tensor) -> Tensor:
        """Bags × tiles × 1. Each bag's add up to 1."""
        tiles, real = without_padding(bags)
        scores = 0.0
        if self.learns:
            hidden = self.content_and_gate(self.standardise(tiles))
            gated = ops.tanh(hidden[:, :, :HIDDEN_WIDTH]) * ops.sigmoid(hidden[:, :, HIDDEN_WIDTH:])
            scores = ops.cast(self.score(gated), "float32")
        return ops.expand_dims(ops.softmax(ops.where(real, scores, PADDING)[:, :, 0]), -1)

    def pooled(self, bags: Tensor, weights: Tensor) -> Tensor:
        mean = ops.sum(without_padding(bags)[0] * weights, axis=1)
        return ops.reshape(mean, (-1, 1, 1, bags.shape[-1]))

    def call(self, bags: Tensor) -> Tensor:
        return self.pooled(bags, self.weights_of(bags))

    def compute_output_spec(self, bags: Tensor) -> Tensor:
        return keras.KerasTensor((bags.shape[0], 1, 1, bags.shape[-1]), "float32")

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"learns": self.learns}


def build(width: int, learns: bool) -> keras.Model:
    bags = keras.Input((None, width))
    return keras.Model(bags, GatedAttention(learns, name="attention")(bags), name="backbone")
