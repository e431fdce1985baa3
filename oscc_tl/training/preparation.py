"""Work done once for each image: the fixed transforms and, with the cache, the frozen trunk."""

import math
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
from keras import ops

from oscc_tl.data.dataset import ImageSet
from oscc_tl.engine.cpu_kernels import with_fast_kernels
from oscc_tl.engine.functions import compiled, full_batches, stacked, to_numpy
from oscc_tl.engine.hardware import current_hardware
from oscc_tl.messages.events import progress
from oscc_tl.models.classifier import fixed_transforms, through
from oscc_tl.models.depth import trunk_and_rest
from oscc_tl.models.network import Network
from oscc_tl.settings import Settings
from oscc_tl.storage.row_store import RowStore
from oscc_tl.training.resources import Resources
from oscc_tl.transforms.augmentation import DRAW_COLUMNS, VIEWS, Augmentation
from oscc_tl.transforms.base import Tensor
from oscc_tl.transforms.normalisation import StainNormalisation
from oscc_tl.transforms.scaling import Scaling

REFERENCE_TILES = 512


def _block_size(settings: Settings) -> int:
    return current_hardware().inference_batch(settings.batch_size // settings.devices)


def fit_fixed_transforms(settings: Settings, dataset: ImageSet, train: np.ndarray) -> list[Any]:
    """The fixed transforms, with the stain reference taken from training images alone."""
    steps = fixed_transforms(settings)
    for step in steps:
        if isinstance(step, StainNormalisation):
            sample, size = dataset.some_tiles(train, REFERENCE_TILES), _block_size(settings)
            step.fit(sample[i : i + size] for i in range(0, len(sample), size))
    return steps


class Prepared:
    """What the fit reads: images, or the trunk's tensors, in numbered slots.

    `slots[row, view]` is the slot for a row of the data set. The resident feed keeps `tensors`
    on the device; the streaming feed keeps `stores` on disk.
    """

    def __init__(
        self,
        settings: Settings,
        resources: Resources,
        network: Network,
        fixed: list[Any],
        dataset: ImageSet,
        train: np.ndarray,
        val: np.ndarray,
    ) -> None:
        views = VIEWS[settings.views]
        self.slots = np.zeros((len(dataset.table), views.stop), "int32")
        self.tensors: list[Tensor] = []
        self.stores: list[RowStore] = []
        self._dataset, self._size = dataset, _block_size(settings)
        self._filled = 0
        self._fix = _fixing(fixed)
        self._trunk = (
            _trunk_function(settings, resources, network) if resources.trunk_cache else None
        )

        blocks = self._blocks([(train, views), (val, range(1))])
        if resources.feed == "stream":
            self._write(blocks)
            return
        copies = len(views) if resources.trunk_cache else 1
        count = copies * math.ceil(len(train) / self._size) + math.ceil(len(val) / self._size)
        if settings.folds:
            # The same shape in every fold lets them share one compiled program.
            count = copies * (len(dataset.table) // self._size + 2)
        self.tensors = stacked(blocks, count)

    def slots_of(
        self, rows: np.ndarray, views: np.ndarray, random: np.random.Generator | None
    ) -> np.ndarray:
        return self.slots[rows, views]

    def _blocks(self, parts: list[tuple[np.ndarray, range]]) -> Iterator[list[Tensor]]:
        with progress("preparing_images", sum(len(rows) for rows, _ in parts)) as advance:
            for rows, views in parts:
                for batch, new in full_batches(rows, self._size):
                    images = self._fix(self._dataset.images(batch))
                    if self._trunk is None:
                        self.slots[batch[:new]] = self._next_slots(new)[:, None]
                        yield [images]
                    else:
                        for view in views:
                            draws = np.zeros((self._size, DRAW_COLUMNS), "float32")
                            draws[:, 0] = view
                            self.slots[batch[:new], view] = self._next_slots(new)
                            yield self._trunk(images, draws)
                    advance(new)

    def _next_slots(self, used: int) -> np.ndarray:
        self._filled += self._size
        return self._filled - self._size + np.arange(used)

    def _write(self, blocks: Iterator[list[Tensor]]) -> None:
        for number, block in enumerate(map(to_numpy, blocks)):
            self.stores = self.stores or [RowStore(part.shape[1:], part.dtype) for part in block]
            for store, part in zip(self.stores, block, strict=True):
                store.put(number * self._size, part)


def _fixing(fixed: list[Any]) -> Any:
    if not fixed:
        return ops.convert_to_tensor
    variables = [variable for step in fixed for variable in step.variables]
    return compiled(lambda x: ops.cast(through(fixed, x), "uint8"), variables, elementwise=True)


def _trunk_function(settings: Settings, resources: Resources, network: Network) -> Any:
    trunk, _ = trunk_and_rest(network.backbone, network.record.frozen_depth)
    assert trunk is not None
    trunk = with_fast_kernels(trunk)
    augmentation, scaling = Augmentation(settings), Scaling(network.record.scaling)

    def run(images: Tensor, draws: Tensor) -> list[Tensor]:
        outputs = trunk(scaling(augmentation(images, draws)), training=False)
        return [ops.cast(tensor, resources.precision) for tensor in keras.tree.flatten(outputs)]

    return compiled(run, trunk.variables)
