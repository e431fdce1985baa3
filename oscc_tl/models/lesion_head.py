"""The lesion head: multiple-instance learning with a linear score for each tile.

A tile is scored against its own slide's background, which takes the slide's stain off. The slide's
logit is the log-mean-exp of its tiles' scores: the worst tiles decide it, and its size does not.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from keras import layers, ops

from oscc_tl.engine.functions import to_numpy
from oscc_tl.models.attention import PADDING, without_padding
from oscc_tl.stats.aggregation import TOP_SHARE, top_count
from oscc_tl.transforms.base import Tensor, saved_in_models

# Taking off all of the slide's mean would leave the fit no gradient to start from.
BACKGROUND_SHARE = 0.9
# A map asks of each tile what a slide would be called if this part of it were such tiles.
LESION_PART = 0.1
_ARRAYS = ("centre", "kernel", "ceiling", "weight")


@dataclass(frozen=True)
class LesionHead:
    """Its logits are added to those of the head on the mean. It has a column for each."""

    centre: np.ndarray
    kernel: np.ndarray
    # No healthy background scores higher. Without it, a slide of nothing but tumour would be
    # its own background, and look healthy.
    ceiling: np.ndarray
    # From the scale of the tiles' scores to that of logits.
    weight: np.ndarray
    # For --aggregate top: the mean of the highest scores, in place of the log-mean-exp.
    top: bool = False

    def scores(self, vectors: np.ndarray) -> np.ndarray:
        """Tiles × columns."""
        own = vectors @ self.kernel - self.centre @ self.kernel
        return own - BACKGROUND_SHARE * np.minimum(own.mean(axis=0), self.ceiling)

    def logits(self, vectors: np.ndarray) -> np.ndarray:
        scores = self.scores(vectors)
        if self.top:
            return self.weight * np.sort(scores, axis=0)[-top_count(len(scores)) :].mean(axis=0)
        # SciPy's logsumexp takes longer to start than a small bag does to score.
        highest = scores.max(axis=0)
        return self.weight * (highest + np.log(np.exp(scores - highest).mean(axis=0, dtype=float)))

    def tile_logits(self, vectors: np.ndarray) -> np.ndarray:
        """For each tile: those of a slide with one such tile in ten, and no other lesion."""
        return self.weight * (self.scores(vectors) + np.log(LESION_PART) * self.kernel.any(axis=0))

    def moved_by(self, differences: np.ndarray) -> np.ndarray:
        """What a slide's logits gain when all of its tiles' vectors move alike."""
        return self.weight * (1 - BACKGROUND_SHARE) * (differences @ self.kernel)

    def times(self, slope: float) -> Self:
        return replace(self, weight=np.asarray(self.weight * slope, "float32"))

    def as_layer(self) -> "LesionLayer":
        layer = LesionLayer(self.kernel.shape[1], bool(self.top), name="lesion")
        layer.build((None, None, len(self.centre)))
        layer.set_weights([getattr(self, name) for name in _ARRAYS])
        return layer


@saved_in_models
class LesionLayer(layers.Layer):
    """`LesionHead.logits` for a saved model, on a batch of padded bags."""

    def __init__(self, columns: int, top: bool, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.columns, self.top = columns, top

    def build(self, shape: tuple[int | None, ...]) -> None:
        shapes = shape[-1:], (shape[-1], self.columns), (self.columns,), ()
        self.centre, self.kernel, self.ceiling, self.weight = (
            self.add_weight(name=name, shape=own, initializer="zeros", trainable=False)
            for name, own in zip(_ARRAYS, shapes, strict=True)
        )

    def call(self, bags: Tensor) -> Tensor:
        tiles, real = without_padding(bags)
        counts = ops.sum(ops.cast(real, "float32"), axis=1, keepdims=True)
        own = ops.where(real, ops.matmul(tiles - self.centre, self.kernel), 0.0)
        background = ops.minimum(ops.sum(own, axis=1, keepdims=True) / counts, self.ceiling)
        scores = ops.where(real, own - BACKGROUND_SHARE * background, PADDING)
        if self.top:
            # The nudge keeps 5% of 60 from rounding up to 4.
            wanted = ops.ceil(counts * TOP_SHARE - 1e-3)
            chosen = ops.cumsum(ops.ones_like(scores), axis=1) <= wanted
            shares = ops.where(chosen, -ops.sort(-scores, axis=1), 0.0) / wanted
            return self.weight * ops.sum(shares, axis=1)
        highest = ops.max(scores, axis=1, keepdims=True)
        mean = ops.sum(ops.exp(scores - highest) / counts, axis=1)
        return self.weight * (highest[:, 0] + ops.log(mean))

    def compute_output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return shape[0], self.columns

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"columns": self.columns, "top": self.top}

    def as_head(self) -> LesionHead:
        arrays = {name: to_numpy(getattr(self, name)) for name in _ARRAYS}
        return LesionHead(**arrays, top=self.top)
