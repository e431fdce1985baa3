"""Reinhard stain normalisation: moves each tile's CIELAB mean and SD to a reference's."""

from typing import Any

import numpy as np
from keras import ops

from oscc_tl.transforms.base import Tensor, saved_in_models
from oscc_tl.transforms.colour import (
    Channels,
    join_channels,
    lab_to_rgb,
    rgb_to_lab,
    split_channels,
)
from oscc_tl.transforms.normalisation import (
    ENOUGH_TISSUE,
    MAX_GAIN,
    StainNormalisation,
    fade,
    tile_mean,
)

TISSUE_LIGHTNESS = (93.0, 88.0)
TISSUE_CHROMA = (3.0, 7.0)


def _tissue(lab: Channels) -> Tensor:
    """How far each pixel counts as tissue. Glass is bright or grey, and black has no colour."""
    chroma = ops.sqrt(lab[1] * lab[1] + lab[2] * lab[2])
    return fade(lab[0], TISSUE_LIGHTNESS) * fade(chroma, TISSUE_CHROMA)


def _moments(channel: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    share = ops.maximum(tile_mean(weight), 1e-6)
    mean = tile_mean(channel * weight) / share
    return mean, ops.sqrt(tile_mean(ops.square(channel - mean) * weight) / share + 1e-6)


@saved_in_models
class Reinhard(StainNormalisation):
    """With `guarded`, only tissue is measured and moved, and the gain is capped.

    The plain formula stretches the noise of blank glass into something like tissue.
    """

    def __init__(self, guarded: bool = True, **kwargs: Any) -> None:
        # The mean and SD of L, a and b.
        super().__init__((3, 2), **kwargs)
        self.guarded = guarded

    def _weight(self, lab: Channels) -> Tensor:
        return _tissue(lab) if self.guarded else ops.ones_like(lab[0])

    def call(self, images: Tensor) -> Tensor:
        rgb = split_channels(images)
        lab = rgb_to_lab(rgb)
        weight = self._weight(lab)
        moved = []
        for index, channel in enumerate(lab):
            mean, deviation = _moments(channel, weight)
            gain = self.reference[index, 1] / deviation
            if self.guarded:
                gain = ops.clip(gain, 1 / MAX_GAIN, MAX_GAIN)
            moved.append((channel - mean) * gain + self.reference[index, 0])
        effect = weight * fade(tile_mean(weight), ENOUGH_TISSUE)
        pairs = zip(rgb, lab_to_rgb(moved), strict=True)
        # Whole levels, so that the uint8 cache holds exactly what the saved model computes.
        return ops.round(join_channels([old + effect * (new - old) for old, new in pairs]))

    def measure(self, images: Tensor) -> tuple[Tensor, Tensor]:
        lab = rgb_to_lab(split_channels(images))
        moments = [m for channel in lab for m in _moments(channel, self._weight(lab))]
        return ops.reshape(join_channels(moments), (-1, 3, 2)), tile_mean(_tissue(lab))

    def is_flat(self, reference: np.ndarray) -> bool:
        return reference[0, 1] < 0.1

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"guarded": self.guarded}
