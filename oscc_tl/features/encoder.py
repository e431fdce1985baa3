"""Runs a frozen network: images in, one vector each out."""

import hashlib
import json
import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import keras
import numpy as np
from keras import ops
from keras.tree import flatten

from oscc_tl.engine.cpu_engine import Engine, NotConverted, engine_version, graph_of, is_kept
from oscc_tl.engine.cpu_kernels import with_fast_kernels
from oscc_tl.engine.functions import compiled, full_batches, to_numpy
from oscc_tl.engine.hardware import current_hardware
from oscc_tl.models.classifier import through
from oscc_tl.models.depth import all_layers
from oscc_tl.models.network import Network
from oscc_tl.models.pooling import vector_of
from oscc_tl.process.parallel import usable_cores
from oscc_tl.terminal.console import say
from oscc_tl.transforms.base import Tensor
from oscc_tl.transforms.scaling import Scaling

# Raise it when a layer's arithmetic changes, so that kept vectors are computed again.
ARITHMETIC_VERSION = 1
_BESIDE_THE_POINT = ("name", "trainable", "dtype", "momentum")
# Work, as weights × pixels, from which converting is repaid: eight images of DINOv2-small.
ENGINE_REPAID_FROM = 8e12
# With fewer in a batch, cores would idle while the last image ends.
IMAGES_A_CORE = 8
# The engine holds the weights as converted, and as packed for its kernels, beside Keras's.
ENGINE_BYTES_A_WEIGHT = 12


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
        self._outputs = len(network.backbone.outputs) if depths else 1
        self.width = sum(output.shape[-1] for output in network.backbone.outputs[: self._outputs])
        self._network, self._precision = network, precision
        self._fixed, self._scaling = list(fixed), Scaling(network.record.scaling)

        hardware, weights = current_hardware(), network.backbone.count_params()
        self.batch_size = self._keras_batch = hardware.inference_batch(batch_size)
        self._engine_runs = (
            not hardware.accelerated
            and engine_version() is not None
            and precision == "float32"
            and weights * ENGINE_BYTES_A_WEIGHT < hardware.free_bytes(1)
        )
        self._engines: list[Engine] = []
        self._images_to_repay = math.ceil(
            ENGINE_REPAID_FROM / (max(weights, 1) * self.record.image_size**2)
        )
        self._engine_batch = IMAGES_A_CORE * usable_cores()
        if self._engine_runs and self._images_to_repay <= self._engine_batch:
            self.batch_size = self._engine_batch

    def __call__(self, images: np.ndarray) -> np.ndarray:
        self._images_to_repay -= len(images)
        waiting = self._engine_runs and not self._engines
        if waiting and (self._images_to_repay <= 0 or is_kept(self._network_key)):
            self._start_engines(images)
        if self._engines:
            parts = np.split(images, range(self._engine_batch, len(images), self._engine_batch))
            return np.concatenate([through(self._engines, part) for part in parts])
        batches = full_batches(np.arange(len(images)), self._keras_batch)
        started = [self._in_keras(images[batch]) for batch, _ in batches]
        return np.concatenate(to_numpy(started))[: len(images)]

    def _transformed(self, images: Tensor) -> Tensor:
        """The fixed transforms give whole levels."""
        return ops.cast(through(self._fixed, images), "uint8")

    def _vectors(self, backbone: keras.Layer, images: Tensor) -> Tensor:
        return vector_of(flatten(backbone(self._scaling(images)))[: self._outputs])

    @cached_property
    def _in_keras(self) -> Callable[[np.ndarray], Tensor]:
        backbone = with_fast_kernels(self._network.backbone)

        def forward(images: Tensor) -> Tensor:
            with self._network.computing_in(self._precision):
                return self._vectors(backbone, through(self._fixed, images))

        return compiled(forward, [v for step in [*self._fixed, backbone] for v in step.variables])

    def _start_engines(self, images: np.ndarray) -> None:
        """The transforms stand apart: they stay in float32, and each fold has its own."""
        try:
            engines = []
            if self._fixed:
                key = self._digest("transforms", self._fixed)
                engines.append(Engine(graph_of(self._transformed, key, images), "float32"))
            vectors = partial(self._vectors, self._network.backbone)
            graph = graph_of(vectors, self._network_key, images)
            self._engines = [*engines, Engine(graph, self._precision)]
        except NotConverted as error:
            self._engine_runs = False
            say(f"Keras runs this network, since OpenVINO cannot: {error}")

    @cached_property
    def _network_key(self) -> str:
        return self._digest("network", [self._scaling, self._network.backbone])

    @cached_property
    def key(self) -> str:
        """A digest of all that decides a vector, apart from the pixels."""
        return self._digest(self._precision, [*self._fixed, self._scaling, self._network.backbone])

    def _digest(self, kind: str, steps: list[keras.Layer]) -> str:
        digest = hashlib.sha256(
            f"{ARITHMETIC_VERSION} {self.record.image_size} {kind} {self.width}".encode()
        )
        for step in steps:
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
