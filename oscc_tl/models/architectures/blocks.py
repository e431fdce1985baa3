"""The convolution block that our own architectures are built from."""

from keras import layers

from oscc_tl.transforms.base import Tensor


def conv_norm(
    x: Tensor, name: str, width: int, kernel: int, stride: int = 1, *, bias: bool = False
) -> Tensor:
    # Keras's "same" pads a strided convolution on one side; PyTorch's weights expect both.
    if stride > 1 and kernel > 1:
        x = layers.ZeroPadding2D(kernel // 2, name=f"{name}_pad")(x)
    padding = "same" if stride == 1 else "valid"
    x = layers.Conv2D(width, kernel, stride, padding, use_bias=bias, name=f"{name}_conv")(x)
    return layers.BatchNormalization(epsilon=1e-5, name=f"{name}_bn")(x)


def relu(x: Tensor, name: str) -> Tensor:
    return layers.Activation("relu", name=f"{name}_relu")(x)
