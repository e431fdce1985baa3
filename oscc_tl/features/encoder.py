"""Runs a frozen network: images in, one vector each out."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import keras
import numpy as np
from keras.tree import flatten

from oscc_tl.engine.cpu_kernels import with_fast_kernels
from oscc_tl.engine.functions import compiled, full_batches, to_numpy
from oscc_tl.engine.hardware import current_hardware
from oscc_tl.models.classifier import through
from oscc_tl.models.depth import all_layers
from oscc_tl.models.network import Network
from oscc_tl.models.pooling import vector_of
from oscc_tl.transforms.base import Tensor
from oscc_tl.transforms.scaling import Scaling

# Raise it when a layer's arithmetic changes, so that kept vectors are computed again.
ARITHMETIC_VERSION = 1
_BESIDE_THE_POINT = ("name", "trainable", "dtype", "momentum")


class Encoder:
    """The `fixed` transforms, scaling and backbone, on uint8 images of the network's size."""

    def __init__(
        self,
        network: Network,
        batch_size: int,
        fixed: Sequence[keras.Layer] = (),
        precision: str = "float32",
        *,
        depths: bool = True,
        source: Mapping[str, Any] = {},
    ) -> None:
        """Without `depths`, any summary of earlier layers is left off the vector.

        `source` holds the arguments with which `open_encoder` opens the same one again.
        """
        self.record, self.source = network.record, dict(source)
        self.batch_size = current_hardware().inference_batch(batch_size)
        self._outputs = len(network.backbone.outputs) if depths else 1
        self.width = sum(output.shape[-1] for output in network.backbone.outputs[: self._outputs])
        self._network, self._precision = network, precision
        self._before = [*fixed, Scaling(network.record.scaling)]

    @cached_property
    def _run(self) -> Callable[[np.ndarray], Tensor]:
        steps = [*self._before, with_fast_kernels(self._network.backbone)]

        def forward(images: Tensor) -> Tensor:
            with self._network.computing_in(self._precision):
                return vector_of(flatten(through(steps, images))[: self._outputs])

        return compiled(forward, [variable for step in steps for variable in step.variables])

    def __call__(self, images: np.ndarray) -> np.ndarray:
        batches = full_batches(np.arange(len(images)), self.batch_size)
        started = [self._run(images[batch]) for batch, _ in batches]
        return np.concatenate(to_numpy(started))[: len(images)]

    @cached_property
    def key(self) -> str:
        """A digest of all that decides a vector, apart from the pixels."""
        digest = hashlib.sha256(
            f"{ARITHMETIC_VERSION} {self.record.image_size} {self._precision} {self.width}".encode()
        )
        for step in [*self._before, self._network.backbone]:
            for layer in all_layers(step):
                digest.update(_described(layer).encode())
            for weight in step.weights:
                digest.update(np.ascontiguousarray(to_numpy(weight)).data)
        return digest.hexdigest()


def _described(layer: keras.Layer) -> str:
    """A layer's kind and options, without what differs between two builds of one network."""
    options = {} if isinstance(layer, keras.Model) else layer.get_config()
    kept = {key: options[key] for key in options if key not in _BESIDE_THE_POINT}
    return type(layer).__name__ + json.dumps(kept, sort_keys=True, default=repr)
