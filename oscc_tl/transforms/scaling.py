"""The input scaling that a set of weights was trained with."""

from typing import Any

import numpy as np
from keras import ops
from numpy.typing import ArrayLike

from oscc_tl.transforms.base import ImageTransform, Tensor, saved_in_models

# Mean and SD in levels of 0 to 255. The names are those of Keras's preprocessing modes.
SCALINGS = {
    "torch": ((123.675, 116.28, 103.53), (58.395, 57.12, 57.375)),
    "caffe": ((103.939, 116.779, 123.68), (1.0, 1.0, 1.0)),
    "tf": ((127.5, 127.5, 127.5), (127.5, 127.5, 127.5)),
    "none": ((0.0, 0.0, 0.0), (1.0, 1.0, 1.0)),
}


def scaling_of(mean: ArrayLike, deviation: ArrayLike) -> str:
    """The mode for a mean and SD on the scale of 0 to 1: its name, or else the six numbers."""
    numbers = np.array([np.broadcast_to(values, 3) for values in (mean, deviation)], float)
    if not (np.isfinite(numbers).all() and (numbers[1] > 0).all()):
        raise ValueError("the SD of its input scaling is not a positive number")
    for name, levels in SCALINGS.items():
        if name != "caffe" and np.allclose(255 * numbers, levels):
            return name
    return " / ".join(" ".join(map(str, row)) for row in numbers.tolist())


def _levels(mode: str) -> np.ndarray:
    if mode in SCALINGS:
        return np.array(SCALINGS[mode], "float32")
    return 255 * np.array([row.split() for row in mode.split("/")], "float32")


@saved_in_models
class Scaling(ImageTransform):
    """The one place where channels swap: `caffe` weights expect BGR."""

    def __init__(self, mode: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.mode = mode

    def call(self, images: Tensor) -> Tensor:
        x = ops.cast(images, "float32")
        if self.mode == "caffe":
            x = ops.flip(x, axis=3)
        mean, deviation = _levels(self.mode)
        return (x - mean) / deviation

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"mode": self.mode}
