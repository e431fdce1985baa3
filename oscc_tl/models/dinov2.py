"""DINOv2-small (Oquab et al., 2023): a vision transformer whose depth is its twelve blocks."""

import math
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from oscc_tl.transforms.base import Tensor, saved_in_models

WIDTH, HEADS, BLOCKS, PATCH = 384, 6, 12, 14


@saved_in_models
class PatchTokens(layers.Layer):
    """A class token and a token for each patch, with their positions added."""

    depth_added = 0

    def build(self, shape: tuple[int, ...]) -> None:
        # "same" pads an image that is no whole number of patches, rather than drop its edge.
        self.projection = layers.Conv2D(WIDTH, PATCH, PATCH, "same", dtype=self.dtype_policy)
        self.projection.build(shape)
        self.side = -(-shape[1] // PATCH)
        start = keras.initializers.TruncatedNormal(stddev=0.02)
        # The class token and its position are only ever added, so row 0 holds their sum.
        self.positions = self.add_weight(
            name="positions", shape=(1 + self.side**2, WIDTH), initializer=start
        )

    def call(self, images: Tensor) -> Tensor:
        patches = ops.reshape(self.projection(images), (-1, self.side**2, WIDTH))
        return ops.pad(patches, ((0, 0), (1, 0), (0, 0))) + self.positions

    def compute_output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return shape[0], 1 + self.side**2, WIDTH


@saved_in_models
class TransformerBlock(layers.Layer):
    depth_added = 1

    def build(self, shape: tuple[int, ...]) -> None:
        def built(layer: layers.Layer, width: int = WIDTH) -> layers.Layer:
            layer.build((*shape[:2], width))
            return layer

        policy = self.dtype_policy
        self.attention_norm = built(layers.LayerNormalization(epsilon=1e-6, dtype=policy))
        self.query_key_value = built(layers.Dense(3 * WIDTH, dtype=policy))
        self.attention_out = built(layers.Dense(WIDTH, dtype=policy))
        self.mlp_norm = built(layers.LayerNormalization(epsilon=1e-6, dtype=policy))
        self.mlp_in = built(layers.Dense(4 * WIDTH, dtype=policy))
        self.mlp_out = built(layers.Dense(WIDTH, dtype=policy), 4 * WIDTH)
        self.branch_scales = self.add_weight(name="scales", shape=(2, WIDTH), initializer="ones")

    def _attend(self, x: Tensor) -> Tensor:
        tokens, head_width = x.shape[1], WIDTH // HEADS
        query, key, value = (
            ops.transpose(ops.reshape(part, (-1, tokens, HEADS, head_width)), (0, 2, 1, 3))
            for part in ops.split(self.query_key_value(x), 3, axis=-1)
        )
        scores = ops.matmul(query * head_width**-0.5, ops.swapaxes(key, 2, 3))
        shares = ops.cast(ops.softmax(ops.cast(scores, "float32")), value.dtype)
        mixed = ops.transpose(ops.matmul(shares, value), (0, 2, 1, 3))
        return self.attention_out(ops.reshape(mixed, (-1, tokens, WIDTH)))

    def call(self, x: Tensor) -> Tensor:
        x = x + self.branch_scales[0] * self._attend(self.attention_norm(x))
        # TensorFlow's CPU kernel for GELU is four times slower in half precision.
        hidden = ops.gelu(ops.cast(self.mlp_in(self.mlp_norm(x)), "float32"), approximate=False)
        return x + self.branch_scales[1] * self.mlp_out(hidden)

    def compute_output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return shape


@saved_in_models
class TokenGrid(layers.Layer):
    """The patch tokens as a feature map, each with the class token beside it."""

    def call(self, tokens: Tensor) -> Tensor:
        whole = ops.tile(tokens[:, :1], (1, tokens.shape[1] - 1, 1))
        cells = ops.concatenate([whole, tokens[:, 1:]], axis=-1)
        return ops.reshape(cells, (-1, *self.compute_output_shape(tokens.shape)[1:]))

    def compute_output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        side = math.isqrt(shape[1] - 1)
        return shape[0], side, side, 2 * WIDTH


def build(size: int) -> keras.Model:
    images = keras.Input((size, size, 3))
    x = PatchTokens(name="tokens")(images)
    for number in range(BLOCKS):
        x = TransformerBlock(name=f"block{number}")(x)
    x = layers.LayerNormalization(epsilon=1e-6, name="norm")(x)
    return keras.Model(images, TokenGrid(name="grid")(x))


def _positions(tensors: Mapping[str, np.ndarray], side: int) -> np.ndarray:
    import cv2

    stored = tensors["embeddings.position_embeddings"][0]
    grid = stored[1:].reshape(math.isqrt(len(stored) - 1), -1, WIDTH)
    # OpenCV's cubic filter is PyTorch's bicubic.
    planes = [
        cv2.resize(grid[..., channel], (side, side), interpolation=cv2.INTER_CUBIC).ravel()
        for channel in range(WIDTH)
    ]
    return np.vstack([stored[:1] + tensors["embeddings.cls_token"][0], np.stack(planes, axis=1)])


def load_tensors(model: keras.Model, stored: Mapping[str, np.ndarray]) -> None:
    tensors = {name: tensor.astype("float32") for name, tensor in stored.items()}

    def load(layer: Any, *names: str) -> None:
        weight, bias = (
            np.concatenate([tensors[f"{name}.{part}"] for name in names])
            for part in ("weight", "bias")
        )
        layer.set_weights([weight.transpose(2, 3, 1, 0) if weight.ndim == 4 else weight.T, bias])

    tokens = model.get_layer("tokens")
    load(tokens.projection, "embeddings.patch_embeddings.projection")
    tokens.positions.assign(_positions(tensors, tokens.side))
    for number in range(BLOCKS):
        block, source = model.get_layer(f"block{number}"), f"encoder.layer.{number}"
        parts = (f"{source}.attention.attention.{part}" for part in ("query", "key", "value"))
        load(block.query_key_value, *parts)
        load(block.attention_norm, f"{source}.norm1")
        load(block.attention_out, f"{source}.attention.output.dense")
        load(block.mlp_norm, f"{source}.norm2")
        load(block.mlp_in, f"{source}.mlp.fc1")
        load(block.mlp_out, f"{source}.mlp.fc2")
        scales = [tensors[f"{source}.layer_scale{branch}.lambda1"] for branch in (1, 2)]
        block.branch_scales.assign(np.stack(scales))
    load(model.get_layer("norm"), "layernorm")
