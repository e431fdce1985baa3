"""Layers that steer TensorFlow on a CPU to oneDNN's fast kernels.

They stand in for a model's own layers and share their weights, so no saved model names them.
"""

import math
from functools import partial
from typing import Any

import keras
from keras import layers, ops

from oscc_tl.engine import winograd
from oscc_tl.engine.hardware import current_hardware

SMALL_MAP = 8
# Winograd's transforms repay from so many channels, and from so many for each pixel of a side.
MANY_CHANNELS, CHANNELS_TO_SIDE = 128, 4


class _StandIn(layers.Layer):
    def __init__(self, layer: Any) -> None:
        super().__init__(autocast=False, dtype="float32")
        self.layer = layer
        self.built = True

    def compute_output_spec(self, inputs: Any, training: bool | None = None) -> Any:
        return self.layer.compute_output_spec(inputs)


class FusedNormalisation(_StandIn):
    """Keras spells batch normalisation out as a dozen float32 passes over the tensor.

    XLA fuses those, but on a CPU its convolutions lose more than that gains.
    """

    @staticmethod
    def suits(layer: Any, shape: tuple[int, ...]) -> bool:
        plain = type(layer) is layers.BatchNormalization and layer.axis in (-1, 3)
        return plain and not (layer.synchronized or getattr(layer, "renorm", False))

    def call(self, inputs: Any, training: bool | None = None) -> Any:
        import tensorflow as tf

        layer = self.layer
        mean, variance = layer.moving_mean.value, layer.moving_variance.value
        normalise = partial(
            tf.compat.v1.nn.fused_batch_norm,
            tf.cast(inputs, layer.compute_dtype),
            layer.gamma.value if layer.scale else tf.ones_like(mean),
            layer.beta.value if layer.center else tf.zeros_like(mean),
            epsilon=layer.epsilon,
        )
        if not (training and layer.trainable):
            return normalise(mean, variance, is_training=False)[0]
        outputs, batch_mean, batch_variance = normalise()
        # The kernel's variance has Bessel's correction, and Keras's has not.
        batch_variance *= 1 - 1 / tf.cast(math.prod(ops.shape(inputs)[:3]), "float32")
        kept = layer.momentum
        layer.moving_mean.assign(mean * kept + batch_mean * (1 - kept))
        layer.moving_variance.assign(variance * kept + batch_variance * (1 - kept))
        return outputs


def _is_plain_convolution(layer: Any) -> bool:
    if type(layer) is not layers.Conv2D or layer.data_format != "channels_last":
        return False
    return layer.strides == layer.dilation_rate == (1, 1) and layer.groups == 1


class WinogradConvolution(_StandIn):
    """With many channels, it trains about twice as fast as oneDNN's direct convolution."""

    @staticmethod
    def suits(layer: Any, shape: tuple[int, ...]) -> bool:
        if not _is_plain_convolution(layer) or layer.compute_dtype != "float32":
            return False
        sides, channels = shape[1:3], min(layer.kernel.shape[2:])
        repays = min(sides) > 3 and channels >= max(MANY_CHANNELS, CHANNELS_TO_SIDE * max(sides))
        return repays and layer.kernel_size == (3, 3) and layer.padding == "same"

    def call(self, inputs: Any, training: bool | None = None) -> Any:
        import tensorflow as tf

        layer = self.layer
        y = winograd.convolve(tf.cast(inputs, "float32"), tf.convert_to_tensor(layer.kernel))
        return layer.activation(tf.nn.bias_add(y, layer.bias) if layer.use_bias else y)


class ConvolutionAsProduct(_StandIn):
    """On a small map, or with a 1×1 kernel, one matrix product trains faster than a convolution.

    On a map smaller than the kernel, the convolution's gradient is 10 to 20 times slower.
    """

    @staticmethod
    def suits(layer: Any, shape: tuple[int, ...]) -> bool:
        if not _is_plain_convolution(layer):
            return False
        small = layer.padding == "same" and max(shape[1:3]) <= SMALL_MAP
        return small or layer.kernel_size == (1, 1)

    def call(self, inputs: Any, training: bool | None = None) -> Any:
        import tensorflow as tf

        layer = self.layer
        (_, height, width, _), (rows, columns) = inputs.shape, layer.kernel_size
        repays = layer.compute_dtype == "float32" or max(height, width) <= SMALL_MAP
        # In inference, oneDNN fuses a convolution with what follows it.
        if not (training and repays):
            return layer(inputs)
        cast = partial(tf.cast, dtype=layer.compute_dtype)
        x, kernel = cast(inputs), cast(layer.kernel)
        if rows * columns > 1:
            x = tf.pad(x, [(0, 0), *[((n - 1) // 2, n // 2) for n in (rows, columns)], (0, 0)])
            # The gradient of `tf.slice` is faster than that of indexing.
            shifted = [tf.slice(x, (0, 0, n, 0), (-1, -1, width, -1)) for n in range(columns)]
            x = tf.concat(shifted, -1)
            shifted = [tf.slice(x, (0, n, 0, 0), (-1, height, -1, -1)) for n in range(rows)]
            x = tf.concat(shifted, -1)
        y = tf.reshape(x, (-1, x.shape[-1])) @ tf.reshape(kernel, (-1, layer.filters))
        y = tf.nn.bias_add(y, cast(layer.bias)) if layer.use_bias else y
        return layer.activation(tf.reshape(y, (-1, height, width, layer.filters)))


def _call_fastest(layer: Any, *arguments: Any, **options: Any) -> Any:
    shape = getattr(arguments[0], "shape", ()) if len(arguments) == 1 else ()
    # A layer called with `training=False` must stay so, whatever the model is called with.
    if len(shape) == 4 and None not in shape[1:] and all(v is None for v in options.values()):
        for stand_in in (FusedNormalisation, WinogradConvolution, ConvolutionAsProduct):
            if stand_in.suits(layer, shape):
                return stand_in(layer)(arguments[0])
    return layer(*arguments, **options)


class CpuModel(_StandIn):
    """Runs a functional model through the stand-ins, and never on a single image."""

    def __init__(self, model: keras.Model) -> None:
        # First, so that the variables keep the model's order, which checkpoints rely on.
        super().__init__(model)
        self.twin = keras.models.clone_model(
            model, clone_function=lambda layer: layer, call_function=_call_fastest
        )

    def call(self, inputs: Any, training: bool | None = None) -> Any:
        if keras.tree.flatten(inputs)[0].shape[0] != 1:
            return self.twin(inputs, training=training)
        # With AVX2, oneDNN convolves one image over 100 times more slowly than two. A second
        # copy changes neither the batch's statistics nor the gradient.
        pair = keras.tree.map_structure(lambda x: ops.concatenate([x, x]), inputs)
        return keras.tree.map_structure(lambda x: x[:1], self.twin(pair, training=training))


def with_fast_kernels(model: keras.Model) -> layers.Layer:
    """What to call in place of a functional model. It has the same variables and results."""
    return CpuModel(model) if current_hardware().onednn else model
