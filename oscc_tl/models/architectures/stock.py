"""The networks that Keras ships, without their tops."""

import keras
from keras import layers


def build(name: str, size: int, epsilon: float | None = None) -> keras.Model:
    """`epsilon` replaces that of its batch normalisation, for weights trained with another."""
    model = getattr(keras.applications, name)(
        include_top=False, weights=None, input_shape=(size, size, 3)
    )
    for layer in model.layers:
        if epsilon and isinstance(layer, layers.BatchNormalization):
            layer.epsilon = epsilon
    return model
