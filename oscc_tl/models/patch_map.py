"""What a backbone shows a head that outlines: a vector for each patch of the tile."""

from typing import Any

import keras
from keras import layers, ops

from oscc_tl.messages.errors import UserError
from oscc_tl.models.feature_vector import PatchGrid, depths_to_read, early_blocks
from oscc_tl.settings import Settings
from oscc_tl.transforms.base import Tensor, saved_in_models

# A convolutional network's stages are brought to about as many patches as a transformer has.
PATCHES_ACROSS = 16
FEWEST_ACROSS = 4


@saved_in_models
class PatchMap(layers.Layer):
    """Joins feature maps on one grid of `side` × `side` patches."""

    def __init__(self, side: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.side, self.autocast = side, False

    def _on_grid(self, x: Tensor) -> Tensor:
        x, across = ops.cast(x, "float32"), x.shape[1]
        if (step := across // self.side) > 1:
            x = ops.average_pool(x, step, step, "same")
        return x if x.shape[1] == self.side else ops.image.resize(x, (self.side, self.side))

    def call(self, maps: list[Tensor]) -> Tensor:
        return ops.concatenate(list(map(self._on_grid, maps)), axis=-1)

    def compute_output_spec(self, maps: list[Tensor]) -> Tensor:
        width = sum(x.shape[-1] for x in maps)
        return keras.KerasTensor((maps[0].shape[0], self.side, self.side, width), "float32")

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"side": self.side}


def by_patch(backbone: keras.Model, settings: Settings) -> keras.Model:
    """A model of the same layers, whose one output joins the depths that --pooling names."""
    last = backbone.output
    read = depths_to_read(backbone) if settings.pooling == "depths" else []
    read = early_blocks(backbone) if settings.pooling == "early" else read
    maps = [*read, last]
    if read and len(read[0].shape) == 3:
        # The last blocks are not run. They take a sixth of the time, for under 0.01 of Dice.
        read = read[: max(len(read) - 1, 1)] if settings.pooling == "depths" else read
        maps = [PatchGrid(last.shape[1], name=f"patches{n}")(x) for n, x in enumerate(read)]
    side = min((x.shape[1] for x in maps), key=lambda across: abs(across - PATCHES_ACROSS))
    if side < FEWEST_ACROSS:
        raise UserError(
            f"This network's feature map is only {side} × {side}, which is too coarse to outline "
            "with. Raise --image-size, or choose another --model."
        )
    return keras.Model(backbone.input, PatchMap(side, name="patch_map")(maps))
