"""The model that `fit` trains: from what the feed gives to logits."""

from typing import Any

import keras

from oscc_tl.engine.cpu_kernels import with_fast_kernels
from oscc_tl.engine.functions import take_rows
from oscc_tl.models.depth import trunk_and_rest
from oscc_tl.models.network import Network
from oscc_tl.transforms.augmentation import Augmentation
from oscc_tl.transforms.base import Tensor
from oscc_tl.transforms.scaling import Scaling


class ResidentRows(keras.layers.Layer):
    """Holds the prepared set on the device, and gathers a batch by slot numbers."""

    def __init__(self, tensors: list[Tensor]) -> None:
        """Empties `tensors`, so that the set is not held twice."""
        super().__init__(autocast=False)
        self.tables = []
        while tensors:
            table = self.add_weight(
                shape=tuple(tensors[0].shape),
                dtype=keras.backend.standardize_dtype(tensors[0].dtype),
                initializer=lambda shape, dtype: tensors[0],
                trainable=False,
                autocast=False,
            )
            self.tables.append(table)
            del tensors[0]

    def call(self, slots: Tensor) -> list[Tensor]:
        return [take_rows(table, slots) for table in self.tables]


class Learner(keras.Model):
    """Runs whichever steps the feed has not already done."""

    def __init__(
        self,
        network: Network,
        resident: ResidentRows | None,
        augmentation: Augmentation | None,
        trunk_cached: bool,
    ) -> None:
        super().__init__(autocast=False)
        trunk, rest = trunk_and_rest(network.backbone, network.record.frozen_depth)
        self.rest = None if rest is None else with_fast_kernels(rest)
        self.head, self.resident, self.augmentation = network.head, resident, augmentation
        self.scaling = None if trunk_cached else Scaling(network.record.scaling)
        self.trunk = None if trunk_cached or trunk is None else with_fast_kernels(trunk)
        self.built = True

    def call(self, inputs: tuple[Tensor, ...], training: bool = False) -> Tensor:
        *tensors, draws = inputs
        if self.resident is not None:
            tensors = self.resident(tensors[0])
        x = tensors if len(tensors) > 1 else tensors[0]
        if self.augmentation is not None:
            x = self.augmentation(x, draws)
        if self.scaling is not None:
            x = self.scaling(x)
        if self.trunk is not None:
            x = self.trunk(x, training=False)
        if self.rest is not None:
            x = self.rest(x, training=training)
        return self.head(x, training=training)

    def changing(self, kind: str) -> list[Any]:
        """The `weights`, or all the `variables`, that training can change."""
        parts = [self.head] if self.rest is None else [self.rest, self.head]
        return [variable for part in parts for variable in getattr(part, kind)]
