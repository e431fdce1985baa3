"""What the transform layers share."""

from typing import Any

import keras

Tensor = Any
saved_in_models = keras.saving.register_keras_serializable(package="oscc_tl")


class ImageTransform(keras.layers.Layer):
    """Keeps the images' shape, and works in float32 under any precision policy."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs | {"dtype": "float32"})

    def compute_output_spec(self, images: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        return keras.KerasTensor(images.shape, "float32")
