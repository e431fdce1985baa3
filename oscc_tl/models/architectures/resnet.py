"""ResNets laid out as timm's weights need, with the layer names of Keras Applications.

Keras's ResNet50 strides on a block's 1×1 convolution and timm's on the 3×3. The shapes agree,
so timm's weights would load into the stock graph and silently give other features.
"""

import keras
from keras import layers

from oscc_tl.models.architectures.blocks import conv_norm, relu
from oscc_tl.transforms.base import Tensor

BLOCKS = {18: (2, 2, 2, 2), 50: (3, 4, 6, 3), 101: (3, 4, 23, 3), 152: (3, 8, 36, 3)}


def _block(x: Tensor, name: str, width: int, stride: int, bottleneck: bool) -> Tensor:
    steps = [(width, 3, stride), (width, 3, 1)]
    if bottleneck:
        steps = [(width, 1, 1), (width, 3, stride), (4 * width, 1, 1)]
    shortcut = x
    if stride > 1 or x.shape[-1] != steps[-1][0]:
        shortcut = conv_norm(x, f"{name}_0", steps[-1][0], 1, stride, bias=bottleneck)
    for number, step in enumerate(steps, 1):
        x = conv_norm(x, f"{name}_{number}", *step, bias=bottleneck)
        if number < len(steps):
            x = relu(x, f"{name}_{number}")
    return relu(layers.Add(name=f"{name}_add")([shortcut, x]), name)


def build(depth: int, size: int) -> keras.Model:
    # The deep ones keep the biases of Keras's networks, and so their parameter counts.
    bottleneck = depth >= 50
    images = keras.Input((size, size, 3))
    x = relu(conv_norm(images, "conv1", 64, 7, 2, bias=bottleneck), "conv1")
    x = layers.ZeroPadding2D(1, name="pool1_pad")(x)
    x = layers.MaxPooling2D(3, 2, name="pool1_pool")(x)
    for stage, count in enumerate(BLOCKS[depth]):
        for block in range(count):
            stride = 2 if stage > 0 and block == 0 else 1
            x = _block(x, f"conv{stage + 2}_block{block + 1}", 64 << stage, stride, bottleneck)
    return keras.Model(images, x)
