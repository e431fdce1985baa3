"""The oral paper's ten-convolution baseline, and the residual version that it proposes."""

import keras
from keras import layers

from oscc_tl.models.architectures.blocks import conv_norm, relu

# The paper gives its widths in a figure alone. These come within 1% of its parameter count.
WIDTHS = (32, 64, 128, 256, 384)
HIDDEN_WIDTH = 128


def build(size: int, residual: bool = False) -> keras.Model:
    x = images = keras.Input((size, size, 3))
    for number, width in enumerate(WIDTHS, 1):
        name = f"block{number}"
        start = layers.MaxPooling2D(2, name=f"{name}_pool")(x) if number > 1 else x
        x = relu(conv_norm(start, f"{name}_1", width, 3), f"{name}_1")
        x = conv_norm(x, f"{name}_2", width, 3)
        if residual:
            x = layers.Add(name=f"{name}_add")([x, conv_norm(start, f"{name}_0", width, 1)])
        x = relu(x, f"{name}_2")
    return keras.Model(images, x)
