"""What the stain normalisations share: a reference, fitted as an average over tiles."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from keras import ops

from oscc_tl.engine.functions import compiled, to_numpy
from oscc_tl.messages.errors import UserError
from oscc_tl.transforms.base import ImageTransform, Tensor

# A tile with less tissue than the first share is left alone.
ENOUGH_TISSUE = (0.01, 0.03)
MAX_GAIN = 3.0


def fade(value: Tensor, limits: tuple[float, float]) -> Tensor:
    """Guards fade in between two values. A step would let rounding change an export's result."""
    return ops.clip((value - limits[0]) / (limits[1] - limits[0]), 0.0, 1.0)


def tile_mean(values: Tensor) -> Tensor:
    # Rows first: one long float32 sum loses digits in some runtimes.
    return ops.mean(ops.mean(values, axis=2, keepdims=True), axis=1, keepdims=True)


class StainNormalisation(ImageTransform):
    def __init__(self, reference_shape: tuple[int, int], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.reference = self.add_weight(
            name="reference", shape=reference_shape, initializer="ones", trainable=False
        )

    def measure(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Each tile's statistics in the reference's shape, and its share of usable tissue."""
        raise NotImplementedError

    def is_flat(self, reference: np.ndarray) -> bool:
        return False

    def fit(self, batches: Iterable[np.ndarray]) -> None:
        """Set the reference to the tiles' average statistics, each weighed by its tissue."""
        run = compiled(self.measure, elementwise=True)
        measured = [to_numpy(run(batch)) for batch in batches]
        statistics, tissue = (np.concatenate(part) for part in zip(*measured, strict=True))
        usable = np.where(tissue.ravel() >= ENOUGH_TISSUE[1], tissue.ravel(), 0)
        reference = np.average(statistics, axis=0, weights=usable) if usable.any() else None
        if reference is None or self.is_flat(reference):
            raise UserError(
                "The training images are blank, flat or without colour, so no stain reference "
                "can be fitted to them. Check the images, or pass --stain none."
            )
        self.reference.assign(reference)
