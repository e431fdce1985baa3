"""The tiles that a report shows, stored so that it can be made without the data."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd
from keras import ops
from PIL import Image

from oscc_tl.data.dataset import Dataset, ImageSet
from oscc_tl.engine.functions import compiled, to_numpy
from oscc_tl.images.shifts import Restaining
from oscc_tl.predictor.grad_cam import GradCam, overlay
from oscc_tl.report.map_pictures import over_picture
from oscc_tl.runs.arrays import write_arrays
from oscc_tl.runs.groups import group_predictions
from oscc_tl.runs.names import MISTAKES, TRANSFORMS
from oscc_tl.runs.tile_maps import TileMap
from oscc_tl.settings import Settings
from oscc_tl.storage.owners import owners_of
from oscc_tl.tasks.metrics import metrics_of
from oscc_tl.tasks.predictions import Predictions
from oscc_tl.transforms.augmentation import Augmentation, draw_augmentation
from oscc_tl.transforms.base import Tensor

EXAMPLE_TILES = 6
MISTAKES_SHOWN, GROUPS_SHOWN, CASES_OF_A_GROUP = 12, 24, 2


def save_transform_examples(
    folder: Path, settings: Settings, fixed: list[Any], dataset: ImageSet, train: np.ndarray
) -> None:
    # Finding a slide's tissue is slow, and only a stain step needs to be shown on several.
    slides = any(case.extent and case.extent.is_slide for case in dataset.cut.values())
    one = slides and settings.stain == "none"
    images = dataset.some_tiles(train[:1] if one else train, EXAMPLE_TILES)
    stages = {"Resized": images}
    if fixed or settings.fine_tunes:
        stages = _stages(settings, fixed, images)
    if settings.penalises_stain:
        restain = Restaining(settings.stain_jitter, settings.zoom)
        stages["For the stain penalty"] = np.array(list(map(restain, images)))
    write_arrays(folder / TRANSFORMS, stages)


def _stages(settings: Settings, fixed: list[Any], images: np.ndarray) -> dict[str, np.ndarray]:
    draws = draw_augmentation(settings, len(images), np.random.default_rng(settings.seed))
    augmentation = Augmentation(settings)
    captions: list[str] = []

    def show(x: Tensor, draws: Tensor) -> list[Tensor]:
        stages = {"Resized": x}
        for step in fixed:
            x = stages[step.name.capitalize()] = step(x)
        stages.update(augmentation.stages(x, draws) if settings.fine_tunes else {})
        captions[:] = stages
        return [ops.cast(stage, "uint8") for stage in stages.values()]

    variables = [variable for step in fixed for variable in step.variables]
    results = to_numpy(compiled(show, variables)(images, draws))
    return dict(zip(captions, results, strict=True))


def _worth_showing(part: Predictions) -> np.ndarray:
    """The worst cases, and the worst of each group that is wrong as a whole."""
    wrong = metrics_of(part.task).mistakes(part)
    worst = wrong[:MISTAKES_SHOWN]
    if (groups := group_predictions(part)) is None:
        return worst
    names = groups.column("group")[metrics_of(part.task).mistakes(groups)[:GROUPS_SHOWN]]
    order = pd.unique(np.concatenate([wrong, np.arange(len(part.rows))]))
    owners = owners_of(part.rows).iloc[order]
    theirs = owners[owners.isin(names)].groupby(owners).head(CASES_OF_A_GROUP).index
    return order[np.isin(order, [*worst, *theirs])]


def _under_map(image: np.ndarray, size: np.ndarray, tiles: TileMap | None) -> np.ndarray:
    return (
        np.asarray(over_picture(Image.fromarray(image), size.tolist(), tiles)) if tiles else image
    )


def save_mistakes(
    folder: Path,
    dataset: Dataset,
    rows: np.ndarray,
    part: Predictions,
    grad_cam: GradCam | None,
    maps: Sequence[TileMap | None] = (),
) -> None:
    """Pictures of the mistakes among `rows`, which `part` and any `maps` follow."""
    worst = _worth_showing(part)
    if placed := [row for row, own in enumerate(maps) if own and own.boxes is not None]:
        # So that the report can show what a map looks like where the model is right.
        highest = sorted(placed, key=lambda row: cast(TileMap, maps[row]).scores.max())
        worst = pd.unique(np.append(worst, [highest[-1], highest[0]]))
    if (found := dataset.thumbnails(rows[worst])) is None:
        return
    worst, images, sizes = worst[found.positions], found.images, found.sizes
    arrays = {"paths": part.column("path")[worst], "images": images, "sizes": sizes}
    if grad_cam and len(worst):
        cells = grad_cam(images, part.logits[worst])
        arrays["overlays"] = np.array(list(map(overlay, images, cells)))
    elif placed:
        shown = [maps[row] for row in worst]
        arrays["overlays"] = np.array(list(map(_under_map, images, sizes, shown)))
        arrays["highest_scores"] = np.array([own.scores.max() if own else np.nan for own in shown])
    write_arrays(folder / MISTAKES, arrays)
