"""The stand-in layers give what Keras's own layers give."""

import keras
import numpy as np
import pytest
from keras import layers

from oscc_tl.engine.cpu_kernels import CpuModel


@pytest.mark.parametrize(
    ("kernel", "padding", "batch"),
    [(1, "valid", 3), (3, "same", 1), ((1, 7), "same", 2), (4, "same", 2)],
)
def test_outputs_gradients_and_statistics(kernel, padding, batch):
    import tensorflow as tf

    random = np.random.default_rng(0)
    maps = keras.Input((2, 3, 4))
    convolved = layers.Conv2D(5, kernel, padding=padding, activation="tanh")(maps)
    model = keras.Model(maps, [layers.BatchNormalization(momentum=0.5)(convolved), convolved])
    start = [random.uniform(0.05, 0.3, w.shape) for w in model.weights]
    x, slopes = (random.normal(size=(batch, 2, 3, n)).astype("float32") for n in (4, 5))

    def results(network):
        model.set_weights(start)
        given = tf.constant(x)
        with tf.GradientTape() as tape:
            tape.watch(given)
            outputs = network(given, training=True)
            loss = tf.reduce_sum(outputs[0] * slopes)
        gradients = tape.gradient(loss, [given, *model.trainable_weights])
        return [*outputs, *gradients, *model.get_weights(), *network(given, training=False)]

    fast = CpuModel(model)
    assert {"FusedNormalisation", "ConvolutionAsProduct"} <= {
        type(layer).__name__ for layer in fast.twin.layers
    }
    assert [v.path for v in fast.variables] == [v.path for v in model.variables]
    for ours, usual in zip(results(fast), results(model), strict=True):
        np.testing.assert_allclose(ours, usual, atol=2e-4)


def test_in_bfloat16_a_small_map_is_multiplied():
    import tensorflow as tf

    layer = layers.Conv2D(5, 3, padding="same", bias_initializer="ones", dtype="mixed_bfloat16")
    maps = keras.Input((2, 2, 4))
    fast = CpuModel(keras.Model(maps, layer(maps)))
    x = tf.constant(np.random.default_rng(0).normal(size=(3, 2, 2, 4)), "float32")

    def results(network):
        with tf.GradientTape() as tape:
            outputs = tf.cast(network(x, training=True), "float32")
            loss = tf.reduce_mean(outputs**2)
        return [outputs, *tape.gradient(loss, layer.trainable_weights)]

    graph = tf.function(lambda: results(fast), autograph=False).get_concrete_function().graph
    assert not [op for op in graph.get_operations() if op.type.startswith("Conv2D")]
    for ours, usual in zip(results(fast), results(layer), strict=True):
        np.testing.assert_allclose(ours, usual, atol=0.02)


def test_a_single_image_never_reaches_a_convolution():
    import tensorflow as tf

    images = keras.Input((16, 16, 3))
    fast = CpuModel(keras.Model(images, layers.Conv2D(4, 3)(images)))
    graph = tf.function(fast, autograph=False).get_concrete_function(tf.zeros((1, 16, 16, 3))).graph
    assert [op.inputs[0].shape[0] for op in graph.get_operations() if op.type == "Conv2D"] == [2]
    assert graph.outputs[0].shape[0] == 1
