"""What a backbone shows its head: the last feature map, and perhaps a summary of earlier depths.

Earlier layers hold texture that the last one has lost.
"""

from typing import Any

import keras
from keras import layers, ops

from oscc_tl.models.architectures.transformer import TransformerBlock
from oscc_tl.models.depth import layer_depths, layer_outputs
from oscc_tl.settings import Settings
from oscc_tl.transforms.base import Tensor, saved_in_models

TRANSFORMER_DEPTHS, EARLY_DEPTHS = 6, 5
CONVOLUTION_STAGES = 4
_STAGE_ENDS = (layers.Activation, layers.ReLU, layers.Add, layers.Concatenate, layers.Conv2D)


@saved_in_models
class Summary(layers.Layer):
    """The mean over the positions, after a transformer's class token.

    The last `patches` tokens are the positions. A feature map has no tokens, and gives 0.
    """

    def __init__(self, patches: int = 0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.patches, self.autocast = patches, False

    def call(self, x: Tensor) -> Tensor:
        x = ops.cast(x, "float32")
        if not self.patches:
            return ops.mean(x, axis=(1, 2))
        return ops.concatenate([x[:, 0], ops.mean(x[:, -self.patches :], axis=1)], axis=-1)

    def compute_output_spec(self, x: Tensor) -> Tensor:
        return keras.KerasTensor((x.shape[0], x.shape[-1] * (2 if self.patches else 1)), "float32")

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"patches": self.patches}


@saved_in_models
class PatchGrid(layers.Layer):
    """A block's patch tokens as a feature map. They are the last `side`² tokens."""

    def __init__(self, side: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.side, self.autocast = side, False

    def call(self, tokens: Tensor) -> Tensor:
        shape = self.compute_output_shape(tokens.shape)[1:]
        return ops.reshape(tokens[:, -(self.side**2) :], (-1, *shape))

    def compute_output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return shape[0], self.side, self.side, shape[-1]

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"side": self.side}


@saved_in_models
class MapAndSummaries(layers.Layer):
    """Gives both outputs at the full depth, so that a frozen trunk hands the summaries on."""

    def build(self, shapes: Any) -> None:
        # Not in an `__init__`, which would change its options and so the key of stored vectors.
        self.autocast = False

    def call(self, inputs: list[Tensor]) -> list[Tensor]:
        return [ops.copy(inputs[0]), ops.concatenate(inputs[1:], axis=-1)]


def _blocks(backbone: keras.Model) -> list[Tensor]:
    return [x for layer, x in layer_outputs(backbone) if isinstance(layer, TransformerBlock)]


def early_blocks(backbone: keras.Model) -> list[Tensor]:
    """Some of the first half. The first block only added noise."""
    blocks = _blocks(backbone)
    half = blocks[1 : max(len(blocks) // 2, 3)]
    return half[::-1][:: max(len(half) // EARLY_DEPTHS, 1)][:EARLY_DEPTHS][::-1]


def _first_half(backbone: keras.Model) -> keras.Model:
    """The mean patch of some blocks. Class tokens only added noise."""
    read, side = early_blocks(backbone), backbone.output.shape[1]
    *earlier, last = (PatchGrid(side, name=f"patches{n}")(x) for n, x in enumerate(read))
    summaries = [Summary(name=f"summary{number}")(x) for number, x in enumerate(earlier)]
    outputs = MapAndSummaries(name="pooling")([last, *summaries]) if summaries else last
    return keras.Model(backbone.input, outputs)


def depths_to_read(backbone: keras.Model) -> list[Tensor]:
    """Evenly spaced blocks of a transformer, or the end of each stage of a convolutional net."""
    depths = layer_depths(backbone)
    outputs = [(layer, x) for layer, x in layer_outputs(backbone) if depths[layer.name]]
    if blocks := _blocks(backbone):
        return blocks[::-1][:: max(len(blocks) // TRANSFORMER_DEPTHS, 1)][::-1]
    # A stage is all the layers at one resolution. The last of its widest holds every branch.
    ends: dict[int, Tensor] = {}
    for layer, x in outputs:
        spatial = len(x.shape) == 4 and x.shape[1] > 1 and isinstance(layer, _STAGE_ENDS)
        if spatial and x.shape[-1] >= ends.get(x.shape[1], x).shape[-1]:
            ends[x.shape[1]] = x
    # The last stage is the feature map itself.
    return [x for x in list(ends.values())[-CONVOLUTION_STAGES:] if x is not backbone.output]


def pooled_as_asked(backbone: keras.Model, settings: Settings) -> keras.Model:
    """Unless --pooling is last, a model of the same layers with a summary as its second output."""
    if settings.pooling == "early":
        return _first_half(backbone)
    read = depths_to_read(backbone) if settings.pooling == "depths" else []
    if not read:
        return backbone
    patches = backbone.output.shape[1] * backbone.output.shape[2] if len(read[0].shape) == 3 else 0
    summaries = [Summary(patches, name=f"summary{number}")(x) for number, x in enumerate(read)]
    return keras.Model(
        backbone.input, MapAndSummaries(name="pooling")([backbone.output, *summaries])
    )


def vector_of(outputs: list[Tensor]) -> Tensor:
    """What a probe reads: the feature map's mean, then any summary of the depths."""
    feature_map, *summary = (ops.cast(x, "float32") for x in outputs)
    return ops.concatenate([ops.mean(feature_map, axis=(1, 2)), *summary], axis=-1)
