"""InceptionV3 (Szegedy et al., 2016) as timm's weights need it.

Keras's own has no scale in its batch normalisation, and leaves the padding out of its averages.
"""

import keras
from keras import layers

from oscc_tl.transforms.base import Tensor

Kernel = int | tuple[int, int]
ACROSS, DOWN = (1, 7), (7, 1)


def _unit(
    x: Tensor, name: str, width: int, kernel: Kernel = 1, stride: int = 1, padding: str = "same"
) -> Tensor:
    padding = "valid" if stride > 1 else padding
    x = layers.Conv2D(width, kernel, stride, padding, use_bias=False, name=f"{name}_conv")(x)
    x = layers.BatchNormalization(epsilon=1e-3, name=f"{name}_bn")(x)
    return layers.Activation("relu", name=f"{name}_relu")(x)


def _chain(x: Tensor, name: str, *steps: tuple[int, Kernel], stride: int = 1) -> Tensor:
    """Units of these widths and kernels, of which the last has the stride."""
    for number, step in enumerate(steps, 1):
        x = _unit(x, f"{name}_{number}", *step, stride=stride if number == len(steps) else 1)
    return x


def _joined(x: Tensor, name: str, branches: list[Tensor], pooled_width: int) -> Tensor:
    x = layers.ZeroPadding2D(1, name=f"{name}_pad")(x)
    x = layers.AveragePooling2D(3, 1, name=f"{name}_pool")(x)
    return layers.Concatenate(name=name)([*branches, _unit(x, f"{name}_branch_pool", pooled_width)])


def _halved(x: Tensor, name: str, branches: list[Tensor]) -> Tensor:
    pooled = layers.MaxPooling2D(3, 2, name=f"{name}_pool")(x)
    return layers.Concatenate(name=name)([*branches, pooled])


def _fine(x: Tensor, name: str, pooled_width: int) -> Tensor:
    branches = [
        _unit(x, f"{name}_branch1x1", 64),
        _chain(x, f"{name}_branch5x5", (48, 1), (64, 5)),
        _chain(x, f"{name}_branch3x3dbl", (64, 1), (96, 3), (96, 3)),
    ]
    return _joined(x, name, branches, pooled_width)


def _factorised(x: Tensor, name: str, width: int) -> Tensor:
    twice = (width, 1), (width, DOWN), (width, ACROSS), (width, DOWN), (192, ACROSS)
    branches = [
        _unit(x, f"{name}_branch1x1", 192),
        _chain(x, f"{name}_branch7x7", (width, 1), (width, ACROSS), (192, DOWN)),
        _chain(x, f"{name}_branch7x7dbl", *twice),
    ]
    return _joined(x, name, branches, 192)


def _wide(x: Tensor, name: str) -> Tensor:
    def both_ways(x: Tensor, name: str) -> list[Tensor]:
        return [_unit(x, f"{name}a", 384, (1, 3)), _unit(x, f"{name}b", 384, (3, 1))]

    once, twice = f"{name}_branch3x3", f"{name}_branch3x3dbl"
    branches = [
        _unit(x, f"{name}_branch1x1", 320),
        *both_ways(_chain(x, once, (384, 1)), f"{once}_2"),
        *both_ways(_chain(x, twice, (448, 1), (384, 3)), f"{twice}_3"),
    ]
    return _joined(x, name, branches, 192)


def build(size: int) -> keras.Model:
    images = keras.Input((size, size, 3))
    x = _unit(_unit(images, "Conv2d_1a_3x3", 32, 3, 2), "Conv2d_2a_3x3", 32, 3, padding="valid")
    x = layers.MaxPooling2D(3, 2, name="pool1")(_unit(x, "Conv2d_2b_3x3", 64, 3))
    x = _unit(_unit(x, "Conv2d_3b_1x1", 80), "Conv2d_4a_3x3", 192, 3, padding="valid")
    x = layers.MaxPooling2D(3, 2, name="pool2")(x)
    for letter, width in zip("bcd", (32, 64, 64), strict=True):
        x = _fine(x, f"Mixed_5{letter}", width)
    short = _unit(x, "Mixed_6a_branch3x3", 384, 3, 2)
    long = _chain(x, "Mixed_6a_branch3x3dbl", (64, 1), (96, 3), (96, 3), stride=2)
    x = _halved(x, "Mixed_6a", [short, long])
    for letter, width in zip("bcde", (128, 160, 160, 192), strict=True):
        x = _factorised(x, f"Mixed_6{letter}", width)
    short = _chain(x, "Mixed_7a_branch3x3", (192, 1), (320, 3), stride=2)
    steps = (192, 1), (192, ACROSS), (192, DOWN), (192, 3)
    x = _halved(x, "Mixed_7a", [short, _chain(x, "Mixed_7a_branch7x7x3", *steps, stride=2)])
    return keras.Model(images, _wide(_wide(x, "Mixed_7b"), "Mixed_7c"))
