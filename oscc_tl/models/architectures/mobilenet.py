"""MobileNet (Howard et al., 2017) as timm's weights need it.

Keras's own pads a strided convolution on one side, which shifts every later map.
"""

import keras
from keras import layers

from oscc_tl.models.architectures.blocks import conv_norm
from oscc_tl.transforms.base import Tensor

# Each stage's width and number of blocks.
STAGES = ((64, 1), (128, 2), (256, 2), (512, 6), (1024, 2))


def _block(x: Tensor, name: str, width: int, stride: int) -> Tensor:
    if stride > 1:
        x = layers.ZeroPadding2D(1, name=f"{name}_dw_pad")(x)
    padding = "same" if stride == 1 else "valid"
    x = layers.DepthwiseConv2D(3, stride, padding, use_bias=False, name=f"{name}_dw_conv")(x)
    x = layers.BatchNormalization(epsilon=1e-5, name=f"{name}_dw_bn")(x)
    x = conv_norm(layers.ReLU(6.0, name=f"{name}_dw_relu")(x), f"{name}_pw", width, 1)
    return layers.ReLU(6.0, name=f"{name}_pw_relu")(x)


def build(size: int) -> keras.Model:
    images = keras.Input((size, size, 3))
    x = layers.ReLU(6.0, name="stem_relu")(conv_norm(images, "stem", 32, 3, 2))
    for stage, (width, count) in enumerate(STAGES):
        for block in range(count):
            x = _block(x, f"stage{stage}_block{block}", width, 2 if stage and not block else 1)
    return keras.Model(images, x)
