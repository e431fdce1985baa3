"""The head: from a backbone's feature map to logits."""

import keras
from keras import layers

from oscc_tl.models.row import Backbone
from oscc_tl.settings import Settings


def build_head(
    row: Backbone, settings: Settings, backbone: keras.Model, classes: int
) -> keras.Model:
    flatten, hidden = row.paper_head if settings.head == "paper" else (False, row.hidden)
    feature_map = keras.Input(backbone.output.shape[1:])
    x = (layers.Flatten() if flatten else layers.GlobalAveragePooling2D())(feature_map)
    if settings.dropout and (settings.head == "pool" or row.hidden):
        x = layers.Dropout(settings.dropout)(x)
    for number, width in enumerate(hidden, 1):
        x = layers.Dense(width, "relu", name=f"fc{number}")(x)
    logits = layers.Dense(classes, kernel_initializer=row.logits_initializer, name="logits")
    return keras.Model(feature_map, logits(x), name="head")
