"""Reinhard stain normalisation: moves each tile's CIELAB mean and SD to a reference's."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from keras import ops

from oscc_tl.engine.functions import compiled, to_numpy
from oscc_tl.errors import UserError
from oscc_tl.transforms.base import ImageTransform, Tensor, saved_in_models
from oscc_tl.transforms.colour import (
    Channels,
    join_channels,
    lab_to_rgb,
    rgb_to_lab,
    split_channels,
)

# Each guard fades in between two values. A step would let rounding change an export's result.
TISSUE_LIGHTNESS = (93.0, 88.0)
TISSUE_CHROMA = (3.0, 7.0)
ENOUGH_TISSUE = (0.01, 0.03)
MAX_GAIN = 3.0


def _fade(value: Tensor, limits: tuple[float, float]) -> Tensor:
    return ops.clip((value - limits[0]) / (limits[1] - limits[0]), 0.0, 1.0)


def _tile_mean(values: Tensor) -> Tensor:
    # Rows first: one long float32 sum loses digits in some runtimes.
    return ops.mean(ops.mean(values, axis=2, keepdims=True), axis=1, keepdims=True)


def _tissue(lab: Channels) -> Tensor:
    """How far each pixel counts as tissue. Glass is bright or grey, and black has no colour."""
    chroma = ops.sqrt(lab[1] * lab[1] + lab[2] * lab[2])
    return _fade(lab[0], TISSUE_LIGHTNESS) * _fade(chroma, TISSUE_CHROMA)


def _moments(channel: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    share = ops.maximum(_tile_mean(weight), 1e-6)
    mean = _tile_mean(channel * weight) / share
    return mean, ops.sqrt(_tile_mean(ops.square(channel - mean) * weight) / share + 1e-6)


@saved_in_models
class Reinhard(ImageTransform):
    """With `guarded`, only tissue is measured and moved, and the gain is capped.

    The plain formula stretches the noise of blank glass into something like tissue.
    """

    def __init__(self, guarded: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.guarded = guarded
        # The mean and SD of L, a and b.
        self.reference = self.add_weight(
            name="reference", shape=(3, 2), initializer="ones", trainable=False
        )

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
        effect = weight * _fade(_tile_mean(weight), ENOUGH_TISSUE)
        pairs = zip(rgb, lab_to_rgb(moved), strict=True)
        # Whole levels, so that the uint8 cache holds exactly what the saved model computes.
        return ops.round(join_channels([old + effect * (new - old) for old, new in pairs]))

    def fit(self, batches: Iterable[np.ndarray]) -> None:
        """Set the reference to the tiles' average statistics, each weighed by its tissue."""

        def measure(images: Tensor) -> tuple[Tensor, Tensor]:
            lab = rgb_to_lab(split_channels(images))
            moments = [m for channel in lab for m in _moments(channel, self._weight(lab))]
            return ops.reshape(join_channels(moments), (-1, 3, 2)), _tile_mean(_tissue(lab))

        run = compiled(measure, elementwise=True)
        measured = [to_numpy(run(batch)) for batch in batches]
        moments, tissue = (np.concatenate(part) for part in zip(*measured, strict=True))
        usable = np.where(tissue.ravel() >= ENOUGH_TISSUE[1], tissue.ravel(), 0)
        reference = np.average(moments, axis=0, weights=usable) if usable.any() else None
        if reference is None or reference[0, 1] < 0.1:
            raise UserError(
                "The training images are blank, flat or without colour, so no stain reference "
                "can be fitted to them. Check the images, or pass --stain none."
            )
        self.reference.assign(reference)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"guarded": self.guarded}
