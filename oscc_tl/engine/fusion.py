"""oneDNN's batch normalisation, for TensorFlow on a CPU.

Keras spells the layer out as a dozen float32 passes over the tensor. XLA fuses those, but on a
CPU its convolutions lose more than that gains.
"""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from keras import layers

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


def _can_fuse(layer: layers.Layer) -> bool:
    plain = type(layer) is layers.BatchNormalization and not (layer.synchronized or layer.renorm)
    return plain and layer.axis in (-1, 3)


@contextmanager
def fused_normalisation(candidates: Iterable[layers.Layer]) -> Iterator[None]:
    """What is traced inside gets the fused kernel. Saved models never do."""
    fused = [] if on_jax() or on_gpu() else list(filter(_can_fuse, candidates))
    try:
        for layer in fused:
            vars(layer)["call"] = partial(_normalise, layer)
        yield
    finally:
        for layer in fused:
            vars(layer).pop("call", None)
