"""What a backbone shows its head."""

import keras

from oscc_tl.settings import Settings


def pooled_as_asked(backbone: keras.Model, settings: Settings) -> keras.Model:
    return backbone
