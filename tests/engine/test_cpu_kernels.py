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


@pytest.mark.parametrize("sides", [(4, 4), (5, 5), (7, 10), (19, 6), (14, 14)])
def test_winograd_gives_a_convolutions_outputs_and_gradients(sides):
    import tensorflow as tf

    random = np.random.default_rng(0)
    layer = layers.Conv2D(130, 3, padding="same", activation="tanh", bias_initializer="ones")
    maps = keras.Input((*sides, 128))
    fast = CpuModel(keras.Model(maps, layer(maps)))
    x, slopes = (tf.constant(random.normal(size=(3, *sides, n)), "float32") for n in (128, 130))

    def results(network, given):
        with tf.GradientTape() as tape:
            tape.watch(given)
            outputs = network(given, training=True)
        return [outputs, *tape.gradient(outputs, [given, *layer.trainable_weights], slopes)]

    any_batch = tf.TensorSpec((None, *sides, 128))
    compiled = tf.function(lambda given: results(fast, given), autograph=False)
    compiled = compiled.get_concrete_function(any_batch)
    assert "WinogradConvolution" in {type(each).__name__ for each in fast.twin.layers}
    for ours, usual in zip(compiled(x), results(layer, x), strict=True):
        np.testing.assert_allclose(ours, usual, atol=5e-4 * np.std(usual))


def test_winograd_is_never_used_in_16_bits():
    maps = keras.Input((8, 8, 128))
    layer = layers.Conv2D(128, 3, padding="same", dtype="mixed_bfloat16")
    twin = CpuModel(keras.Model(maps, layer(maps))).twin
    assert type(twin.layers[-1]).__name__ == "ConvolutionAsProduct"
