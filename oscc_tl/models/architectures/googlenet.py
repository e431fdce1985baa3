"""GoogLeNet (Szegedy et al., 2015), with batch normalisation and no auxiliary heads."""

import keras
from keras import layers

from oscc_tl.models.architectures.blocks import conv_norm, relu
from oscc_tl.transforms.base import Tensor

# Widths: 1×1; the reduction and the 3×3; the reduction and the 5×5; the pool's projection.
MODULES = {
    "3a": (64, 96, 128, 16, 32, 32),
    "3b": (128, 128, 192, 32, 96, 64),
    "4a": (192, 96, 208, 16, 48, 64),
    "4b": (160, 112, 224, 24, 64, 64),
    "4c": (128, 128, 256, 24, 64, 64),
    "4d": (112, 144, 288, 32, 64, 64),
    "4e": (256, 160, 320, 32, 128, 128),
    "5a": (256, 160, 320, 32, 128, 128),
    "5b": (384, 192, 384, 48, 128, 128),
}


def _unit(x: Tensor, name: str, width: int, kernel: int, stride: int = 1) -> Tensor:
    return relu(conv_norm(x, name, width, kernel, stride), name)


def _inception(x: Tensor, name: str, widths: tuple[int, ...]) -> Tensor:
    one, before_three, three, before_five, five, projection = widths
    branches = [
        _unit(x, f"{name}_1x1", one, 1),
        _unit(_unit(x, f"{name}_3x3_reduce", before_three, 1), f"{name}_3x3", three, 3),
        _unit(_unit(x, f"{name}_5x5_reduce", before_five, 1), f"{name}_5x5", five, 5),
        _unit(layers.MaxPooling2D(3, 1, "same")(x), f"{name}_pool", projection, 1),
    ]
    return layers.Concatenate(name=name)(branches)


def build(size: int) -> keras.Model:
    images = keras.Input((size, size, 3))
    x = layers.MaxPooling2D(3, 2, "same")(_unit(images, "stem1", 64, 7, 2))
    x = _unit(_unit(x, "stem2", 64, 1), "stem3", 192, 3)
    for name, widths in MODULES.items():
        if name.endswith("a"):
            x = layers.MaxPooling2D(3, 2, "same")(x)
        x = _inception(x, f"inception{name}", widths)
    return keras.Model(images, x)
