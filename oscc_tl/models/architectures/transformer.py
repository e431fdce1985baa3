"""The vision transformer (Dosovitskiy et al., 2021), whose depth is its number of blocks.

The first saved models gave these layers no arguments, so the defaults must stay DINOv2-small's.
"""

import math
from dataclasses import dataclass
from typing import Any, Literal

import keras
from keras import layers, ops

from oscc_tl.transforms.base import Tensor, saved_in_models

Pooling = Literal["class", "class and patches"]


@dataclass(frozen=True)
class Transformer:
    width: int
    depth: int
    heads: int
    patch: int
    # The MLP's inner width. SwiGLU's first layer is twice as wide, with the gate first.
    hidden: int
    mlp: Literal["gelu", "swiglu"] = "gelu"
    registers: int = 0
    layer_scale: bool = True
    attention_bias: bool = True
    epsilon: float = 1e-6
    # The vector: the class token, or that and the mean of the patches' tokens.
    pooling: Pooling = "class"
    # The share of the image's side that is cropped from each edge.
    margin: float = 0.0

    def build(self, size: int) -> keras.Model:
        x = images = keras.Input((size, size, 3))
        if self.margin:
            x = layers.Cropping2D(round(size * self.margin), name="crop")(x)
        x = PatchTokens(self.width, self.patch, self.registers, name="tokens")(x)
        options = {name: getattr(self, name) for name in TransformerBlock.options}
        for number in range(self.depth):
            x = TransformerBlock(**options, name=f"block{number}")(x)
        x = layers.LayerNormalization(epsilon=self.epsilon, name="norm")(x)
        return keras.Model(images, TokenGrid(self.registers, self.pooling, name="grid")(x))


class _WithOptions(layers.Layer):
    options: tuple[str, ...]

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {name: getattr(self, name) for name in self.options}


@saved_in_models
class PatchTokens(_WithOptions):
    """A class token, the registers and a token for each patch, with their positions added."""

    depth_added = 0
    options = ("width", "patch", "registers")

    def __init__(
        self, width: int = 384, patch: int = 14, registers: int = 0, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.width, self.patch, self.registers = width, patch, registers

    def build(self, shape: tuple[int, ...]) -> None:
        # "same" pads an image that is no whole number of patches, rather than drop its edge.
        self.projection = layers.Conv2D(
            self.width, self.patch, self.patch, "same", dtype=self.dtype_policy
        )
        self.projection.build(shape)
        self.side = -(-shape[1] // self.patch)
        # A leading token and its position are only ever added, so its row holds their sum.
        self.positions = self.add_weight(
            name="positions",
            shape=(1 + self.registers + self.side**2, self.width),
            initializer=keras.initializers.TruncatedNormal(stddev=0.02),
        )

    def call(self, images: Tensor) -> Tensor:
        patches = ops.reshape(self.projection(images), (-1, self.side**2, self.width))
        return ops.pad(patches, ((0, 0), (1 + self.registers, 0), (0, 0))) + self.positions

    def compute_output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return shape[0], *self.positions.shape


@saved_in_models
class TransformerBlock(_WithOptions):
    depth_added = 1
    options = ("heads", "hidden", "mlp", "layer_scale", "attention_bias", "epsilon")

    def __init__(
        self,
        heads: int = 6,
        hidden: int = 1536,
        mlp: str = "gelu",
        layer_scale: bool = True,
        attention_bias: bool = True,
        epsilon: float = 1e-6,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.heads, self.hidden, self.mlp, self.epsilon = heads, hidden, mlp, epsilon
        self.layer_scale, self.attention_bias = layer_scale, attention_bias
        # The residual stream stays in float32. In 16 bits its outliers would swallow the updates.
        self.autocast = False

    def build(self, shape: tuple[int, ...]) -> None:
        width, policy = shape[-1], self.dtype_policy

        def built(layer: layers.Layer, inputs: int = width) -> layers.Layer:
            layer.build((None, inputs))
            return layer

        self.attention_norm = built(layers.LayerNormalization(epsilon=self.epsilon, dtype=policy))
        self.query_key_value = built(
            layers.Dense(3 * width, use_bias=self.attention_bias, dtype=policy)
        )
        self.attention_out = built(layers.Dense(width, dtype=policy))
        self.mlp_norm = built(layers.LayerNormalization(epsilon=self.epsilon, dtype=policy))
        self.mlp_in = built(layers.Dense(self.hidden * (1 + (self.mlp == "swiglu")), dtype=policy))
        self.mlp_out = built(layers.Dense(width, dtype=policy), self.hidden)
        if self.layer_scale:
            self.branch_scales = self.add_weight(
                name="scales", shape=(2, width), initializer="ones"
            )

    def _normalise(self, x: Tensor, layer: layers.Layer) -> Tensor:
        """What `layer` computes, in fewer passes over the tokens."""
        x = ops.cast(x, "float32")
        x = x - ops.mean(x, axis=-1, keepdims=True)
        x = x * ops.rsqrt(ops.mean(ops.square(x), axis=-1, keepdims=True) + self.epsilon)
        return x * ops.cast(layer.gamma, "float32") + ops.cast(layer.beta, "float32")

    def _attend(self, x: Tensor, tokens: int) -> Tensor:
        width = x.shape[-1]
        head_width = width // self.heads
        parts = ops.reshape(self.query_key_value(x), (-1, tokens, 3, self.heads, head_width))
        query, key, value = ops.unstack(ops.transpose(parts, (2, 0, 3, 1, 4)), 3)
        scores = ops.matmul(query * head_width**-0.5, ops.swapaxes(key, 2, 3))
        shares = ops.cast(ops.softmax(ops.cast(scores, "float32")), value.dtype)
        return ops.reshape(ops.transpose(ops.matmul(shares, value), (0, 2, 1, 3)), (-1, width))

    def _widen(self, x: Tensor) -> Tensor:
        # TensorFlow's CPU kernel for GELU is four times slower in half precision.
        hidden = ops.cast(self.mlp_in(x), "float32")
        if self.mlp == "gelu":
            return ops.gelu(hidden, approximate=False)
        gate, value = ops.split(hidden, 2, axis=-1)
        return gate * ops.sigmoid(gate) * value

    def _project(self, x: Tensor, layer: layers.Dense, branch: int) -> Tensor:
        if not self.layer_scale:
            return ops.cast(layer(x), "float32")
        # The kernel has fewer rows to scale than a batch has tokens.
        scale, half = self.branch_scales[branch], self.compute_dtype
        product = ops.matmul(ops.cast(x, half), ops.cast(layer.kernel * scale, half))
        return ops.cast(product, "float32") + ops.cast(layer.bias * scale, "float32")

    def call(self, x: Tensor) -> Tensor:
        _, tokens, width = x.shape
        # With one row a token, each matrix product fuses with its bias.
        x = ops.reshape(ops.cast(x, "float32"), (-1, width))
        attended = self._attend(self._normalise(x, self.attention_norm), tokens)
        x = x + self._project(attended, self.attention_out, 0)
        x = x + self._project(self._widen(self._normalise(x, self.mlp_norm)), self.mlp_out, 1)
        return ops.reshape(x, (-1, tokens, width))

    def compute_output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return shape


@saved_in_models
class TokenGrid(_WithOptions):
    """The patches' tokens as a feature map whose mean is the vector that `pooling` names."""

    options = ("registers", "pooling")

    def __init__(
        self, registers: int = 0, pooling: Pooling = "class and patches", **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.registers, self.pooling = registers, pooling

    def call(self, tokens: Tensor) -> Tensor:
        whole, patches = tokens[:, :1], tokens[:, 1 + self.registers :]
        if self.pooling == "class":
            # How each patch differs from their mean adds nothing to the vector, and maps it.
            cells = patches + (whole - ops.mean(patches, axis=1, keepdims=True))
        else:
            cells = ops.concatenate([ops.tile(whole, (1, patches.shape[1], 1)), patches], axis=-1)
        return ops.reshape(cells, (-1, *self.compute_output_shape(tokens.shape)[1:]))

    def compute_output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        side = math.isqrt(shape[1] - 1 - self.registers)
        return shape[0], side, side, shape[2] * (1 if self.pooling == "class" else 2)
