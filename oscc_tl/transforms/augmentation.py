"""Augmentation layers. Each takes its random draws as an argument.

The draws come from (seed, epoch) on the host, so every feed, backend and resumed run agrees.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from keras import ops

from oscc_tl.settings import Settings
from oscc_tl.transforms.base import ImageTransform, Tensor
from oscc_tl.transforms.colour import hed_to_rgb, join_channels, rgb_to_hed, split_channels

PAPER_ZOOM = 1.2
# The views that training may show. View 0 is the image as it is.
VIEWS = {"none": range(1), "flips": range(8), "paper": range(1, 6)}
# A row of draws: the view, the zoom beyond 1, then three gains beyond 1 and three stain shifts.
DRAW_COLUMNS = 8


def _each(values: Tensor) -> Tensor:
    return ops.reshape(values, (-1, 1, 1, 1))


class FlipsAndTurns(ImageTransform):
    """One of the square's eight symmetries. Bits: 1 mirrors, 2 inverts, 4 then transposes."""

    def call(self, images: Tensor, codes: Tensor) -> Tensor:
        code = _each(ops.cast(codes, "int32"))
        x = ops.where(code % 2 == 1, ops.flip(images, axis=2), images)
        x = ops.where(code // 2 % 2 == 1, ops.flip(x, axis=1), x)
        return ops.cast(ops.where(code >= 4, ops.transpose(x, (0, 2, 1, 3)), x), "float32")


class Zoom(ImageTransform):
    """Bilinear magnification about the centre, by factors of 1 or more."""

    def call(self, images: Tensor, factors: Tensor) -> Tensor:
        offsets = np.arange(images.shape[1], dtype="float32") - (images.shape[1] - 1) / 2
        sources = ops.divide(offsets[:, None], ops.reshape(factors, (-1, 1, 1)))
        blend = ops.relu(1.0 - ops.abs(sources - offsets))
        rows = ops.einsum("bij,bjkc->bikc", blend, ops.cast(images, "float32"))
        return ops.einsum("bij,bkjc->bkic", blend, rows)


class PaperViews(ImageTransform):
    """Views 1 to 5 of the oral paper: flip, invert, scale, quarter turn and half turn."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.turn, self.zoom = FlipsAndTurns(), Zoom()

    def call(self, images: Tensor, views: Tensor) -> Tensor:
        view = ops.cast(views, "int32")
        turned = self.turn(images, ops.take(np.array([0, 1, 2, 0, 5, 3], "int32"), view))
        return self.zoom(turned, ops.where(view == 3, PAPER_ZOOM, 1.0))


class StainJitter(ImageTransform):
    """Scales and shifts the amount of each stain (Tellez et al., 2018)."""

    def call(self, images: Tensor, changes: Tensor) -> Tensor:
        stains = [
            amount * (1.0 + _each(changes[:, index])) + _each(changes[:, 3 + index])
            for index, amount in enumerate(rgb_to_hed(split_channels(images)))
        ]
        return join_channels(hed_to_rgb(stains))


class Augmentation(ImageTransform):
    """The augmentations that the settings ask for, in order. Draws of zero change nothing."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.flips = FlipsAndTurns() if settings.views == "flips" else None
        self.paper = PaperViews() if settings.views == "paper" else None
        self.zoom = Zoom() if settings.zoom else None
        self.jitter = StainJitter() if settings.stain_jitter else None

    def stages(self, images: Tensor, draws: Tensor) -> Iterator[tuple[str, Tensor]]:
        for caption, layer, argument in (
            ("Flip or turn", self.flips, draws[:, 0]),
            ("One of five views", self.paper, draws[:, 0]),
            ("Zoom", self.zoom, 1.0 + draws[:, 1]),
            ("Stain jitter", self.jitter, draws[:, 2:]),
        ):
            if layer is not None:
                images = layer(images, argument)
                yield caption, images

    def call(self, images: Tensor, draws: Tensor) -> Tensor:
        results = [images, *(result for _, result in self.stages(images, draws))]
        return ops.cast(results[-1], "float32")


def draw_augmentation(settings: Settings, count: int, random: np.random.Generator) -> np.ndarray:
    draws = np.empty((count, DRAW_COLUMNS), "float32")
    draws[:, 0] = random.choice(VIEWS[settings.views], count)
    draws[:, 1] = settings.zoom * random.random(count)
    draws[:, 2:] = settings.stain_jitter * random.uniform(-1, 1, (count, 6))
    return draws
