"""The tiles that a report shows, stored so that it can be made without the data."""

from pathlib import Path
from typing import Any

import numpy as np
from keras import ops

from oscc_tl.data.dataset import ImageSet
from oscc_tl.engine.functions import compiled, to_numpy
from oscc_tl.inference.grad_cam import GradCam, overlay
from oscc_tl.runs.arrays import write_arrays
from oscc_tl.runs.names import MISTAKES, TRANSFORMS
from oscc_tl.runs.predictions import Predictions
from oscc_tl.settings import Settings
from oscc_tl.transforms.augmentation import Augmentation, draw_augmentation
from oscc_tl.transforms.base import Tensor

EXAMPLE_TILES = 6
MISTAKES_SHOWN = 12


def save_transform_examples(
    folder: Path, settings: Settings, fixed: list[Any], dataset: ImageSet, train: np.ndarray
) -> None:
    images = dataset.some_tiles(train, EXAMPLE_TILES)
    draws = draw_augmentation(settings, len(images), np.random.default_rng(settings.seed))
    augmentation = Augmentation(settings)
    captions: list[str] = []

    def show(x: Tensor, draws: Tensor) -> list[Tensor]:
        stages = {"Resized": x}
        for step in fixed:
            x = stages[step.name.capitalize()] = step(x)
        stages.update(augmentation.stages(x, draws))
        captions[:] = stages
        return [ops.cast(stage, "uint8") for stage in stages.values()]

    variables = [variable for step in fixed for variable in step.variables]
    results = to_numpy(compiled(show, variables)(images, draws))
    write_arrays(folder / TRANSFORMS, dict(zip(captions, results, strict=True)))


def save_mistakes(
    folder: Path, dataset: ImageSet, rows: np.ndarray, part: Predictions, grad_cam: GradCam | None
) -> None:
    """The most confident mistakes among `rows`, which `part` follows."""
    worst = part.target.mistakes(part)[:MISTAKES_SHOWN]
    images = dataset.images(rows[worst])
    arrays = {"paths": dataset.table["path"].to_numpy(str)[rows[worst]], "images": images}
    if grad_cam and len(worst):
        maps = grad_cam(images, part.logits[worst])
        arrays["overlays"] = np.array(list(map(overlay, images, maps)))
    write_arrays(folder / MISTAKES, arrays)
