"""Steers TensorFlow on a CPU to oneDNN's fast kernels.

Keras spells batch normalisation out as a dozen float32 passes over the tensor. XLA fuses those,
but on a CPU its convolutions lose more than that gains.
"""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from keras import layers, ops

from oscc_tl.engine.hardware import on_gpu, on_jax


def _normalise(layer: Any, inputs: Any, training: bool | None = None, mask: Any = None) -> Any:
    import tensorflow as tf

    if len(inputs.shape) != 4 or not inputs.shape.is_fully_defined():
        return type(layer).call(layer, inputs, training, mask)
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
    batch_variance *= 1 - 1 / math.prod(inputs.shape[:3])
    layer.moving_mean.assign(mean * layer.momentum + batch_mean * (1 - layer.momentum))
    layer.moving_variance.assign(variance * layer.momentum + batch_variance * (1 - layer.momentum))
    return outputs


def _convolve(layer: Any, inputs: Any, kernel: Any) -> Any:
    """With AVX2, the gradient is 20 times slower where the map is smaller than the kernel."""
    import tensorflow as tf

    sides = zip(inputs.shape[1:3], layer.kernel_size, strict=True)
    if all(side is None or side >= size for side, size in sides):
        return type(layer).convolution_op(layer, inputs, kernel)
    margins = [((size - 1) // 2, size // 2) for size in layer.kernel_size]
    return ops.conv(tf.pad(inputs, [(0, 0), *margins, (0, 0)]), kernel)


def _faster_methods(layer: layers.Layer) -> dict[str, Any]:
    if type(layer) is layers.BatchNormalization:
        plain = layer.axis in (-1, 3) and not (layer.synchronized or layer.renorm)
        return {"call": partial(_normalise, layer)} if plain else {}
    if type(layer) is layers.Conv2D and layer.data_format == "channels_last":
        plain = layer.padding == "same" and layer.strides == layer.dilation_rate == (1, 1)
        return {"convolution_op": partial(_convolve, layer)} if plain and layer.groups == 1 else {}
    return {}


@contextmanager
def fast_kernels(candidates: Iterable[layers.Layer]) -> Iterator[None]:
    """What is traced inside gets the fast kernels. Saved models never do."""
    changes = [] if on_jax() or on_gpu() else [(c, _faster_methods(c)) for c in candidates]
    try:
        for layer, methods in changes:
            vars(layer).update(methods)
        yield
    finally:
        for layer, methods in changes:
            for name in methods:
                vars(layer).pop(name, None)
