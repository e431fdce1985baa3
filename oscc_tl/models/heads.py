"""The head: from a backbone's outputs to logits."""

from typing import Any

import keras
from keras import layers, ops

from oscc_tl.models.row import Backbone
from oscc_tl.settings import Settings
from oscc_tl.transforms.base import Tensor, saved_in_models


@saved_in_models
class Standardise(layers.Layer):
    """Takes off a fixed centre and divides by a fixed spread, always in float32."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs | {"autocast": False})

    def build(self, shape: tuple[int, ...]) -> None:
        fixed = {"shape": shape[-1:], "trainable": False, "autocast": False}
        self.centre = self.add_weight(name="centre", initializer="zeros", **fixed)
        self.spread = self.add_weight(name="spread", initializer="ones", **fixed)

    def call(self, x: Tensor) -> Tensor:
        return (ops.cast(x, "float32") - self.centre) / self.spread


def build_head(
    settings: Settings, backbone: keras.Model, classes: int, row: Backbone | None = None
) -> keras.Model:
    inputs = [keras.Input(output.shape[1:]) for output in backbone.outputs]
    from_probe = settings.head_start == "probe"
    usual = row.hidden if row else ()
    flatten, hidden = row.paper_head if row and settings.head == "paper" else (False, usual)
    x = inputs[0]
    # A head that outlines answers for each patch.
    if not settings.outlines:
        x = (layers.Flatten() if flatten else layers.GlobalAveragePooling2D())(x)
    if len(inputs) > 1:
        x = layers.Concatenate()([x, *inputs[1:]])
    if from_probe:
        x = Standardise(name="standardise")(x)
    if settings.dropout and (settings.head == "pool" or usual):
        x = layers.Dropout(settings.dropout)(x)
    for number, width in enumerate(() if from_probe else hidden, 1):
        x = layers.Dense(width, "relu", name=f"fc{number}")(x)
    start = row.logits_initializer if row else "zeros"
    logits = layers.Dense(classes, kernel_initializer=start, name="logits")
    return keras.Model(inputs if len(inputs) > 1 else inputs[0], logits(x), name="head")
