"""Runs a frozen network: images in, one vector each out.

On a CPU the engine runs it, once there is work enough. Keras runs it everywhere else.
"""

import hashlib
import json
import math
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import keras
import numpy as np
from keras import ops
from keras.tree import flatten

from oscc_tl.embeddings.precision import work_of
from oscc_tl.embeddings.store import HALF_PRECISIONS
from oscc_tl.engine import cpu_engine
from oscc_tl.engine.batches import Batches, batch_that_fits
from oscc_tl.engine.cpu_engine import Engine, Graph, NotConverted, kept_graph
from oscc_tl.engine.cpu_kernels import with_fast_kernels
from oscc_tl.engine.functions import to_numpy
from oscc_tl.engine.hardware import current_hardware
from oscc_tl.engine.quantisation import Ranges, measure_ranges, quantised
from oscc_tl.images.phantoms import phantom_tiles
from oscc_tl.messages.errors import UserError
from oscc_tl.messages.events import announce
from oscc_tl.messages.notices import notice
from oscc_tl.models.architectures.transformer import PatchTokens
from oscc_tl.models.classifier import through
from oscc_tl.models.depth import all_layers
from oscc_tl.models.feature_vector import vector_of
from oscc_tl.models.network import Network
from oscc_tl.process.parallel import usable_cores
from oscc_tl.transforms.base import Tensor
from oscc_tl.transforms.scaling import Scaling

# Raise it when a layer's arithmetic changes, so that kept vectors are computed again.
ARITHMETIC_VERSION = 1
_BESIDE_THE_POINT = ("name", "trainable", "dtype", "momentum")
# The work from which converting is repaid: eight images of DINOv2-small.
ENGINE_REPAID_FROM = 8e12
# With fewer in a batch, cores would idle while the last image ends.
IMAGES_A_CORE = 8
# The engine holds the weights as converted, and as packed for its kernels, beside Keras's.
ENGINE_BYTES_A_WEIGHT = 12
# For each number of the largest layer's output. A transformer's block holds the most.
GPU_BYTES_A_NUMBER = 64
RANGE_TILES = 32
FEW_TOKENS = 64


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
        devices: int = 1,
        by_patch: bool = False,
    ) -> None:
        """Without `depths`, any summary of earlier layers is left off the vector. `by_patch`, it
        holds the vectors of all the tile's patches, row by row, in place of their mean.

        `source` holds the arguments with which `open_encoder` opens the same one again.
        """
        self.record, self.source, self.precision = network.record, dict(source), precision
        self.image_size = network.record.image_size
        self._outputs = len(network.backbone.outputs) if depths else 1
        self.width = sum(output.shape[-1] for output in network.backbone.outputs[: self._outputs])
        self._by_patch = by_patch
        if by_patch:
            self.width = math.prod(network.backbone.output.shape[1:])
        # int8 needs them before its first use: stored ones, or those of `measure_ranges`.
        self.ranges: Ranges = {}
        self._keys: dict[str, str] = {}
        self.network, self._devices = network, devices
        # With the network, the transforms and the ranges, all that makes the same one elsewhere.
        self.options: dict[str, Any] = {"batch_size": batch_size, "precision": precision}
        self.options |= {"depths": depths, "devices": devices}
        self.fixed, self._scaling = list(fixed), Scaling(network.record.scaling)

        hardware = current_hardware()
        self._engines: list[Engine] = []
        self._has_engine = precision == "int8" or (
            not hardware.accelerated
            and devices == 1
            and precision != "float16"
            and cpu_engine.engine_version() is not None
            and network.backbone.count_params() * ENGINE_BYTES_A_WEIGHT < hardware.free_bytes(1)
        )
        # In float32 both give the same vectors. Otherwise, all must come from the same one.
        repaid_from = ENGINE_REPAID_FROM if precision == "float32" else 0
        self._images_to_repay = math.ceil(repaid_from / work_of(network))
        self._together = 1 if precision == "int8" else _images_together(network)
        self._engine_batch = max(IMAGES_A_CORE, 4 * self._together) * usable_cores()
        self._keras_batch = batch_that_fits(batch_size, _bytes_an_image(network), devices)
        soon = self._has_engine and self._images_to_repay <= self._engine_batch
        self.batch_size = self._engine_batch if soon else self._keras_batch * devices

    def __call__(self, images: np.ndarray) -> np.ndarray:
        self._images_to_repay -= len(images)
        waiting = self._has_engine and not self._engines
        if waiting and (self._images_to_repay <= 0 or cpu_engine.is_kept(self._network_key)):
            self._start_engines(images)
        if self._engines:
            parts = np.split(images, range(self._engine_batch, len(images), self._engine_batch))
            return np.concatenate([through(self._engines, part) for part in parts])
        vectors = self._in_keras(images)
        overflowed = ~np.isfinite(vectors).all(axis=1)
        if self.precision == "float16" and overflowed.any():
            vectors[overflowed] = self._in_float32(images[overflowed])
        return vectors

    def patches(self, images: np.ndarray) -> np.ndarray:
        """Of one that is `by_patch`: images × rows × columns × features."""
        return self(images).reshape(-1, *self.network.backbone.output.shape[1:])

    def _transformed(self, images: Tensor) -> Tensor:
        """The fixed transforms give whole levels."""
        return ops.cast(through(self.fixed, images), "uint8")

    def _vectors(self, backbone: keras.Layer, images: Tensor) -> Tensor:
        outputs = flatten(backbone(self._scaling(images)))[: self._outputs]
        return ops.reshape(outputs[0], (-1, self.width)) if self._by_patch else vector_of(outputs)

    def _batches(self, precision: str, size: int, devices: int) -> Batches:
        backbone = with_fast_kernels(self.network.backbone)

        def forward(images: Tensor) -> Tensor:
            with self.network.computing_in(precision):
                return self._vectors(backbone, through(self.fixed, images))

        variables = [variable for step in [*self.fixed, backbone] for variable in step.variables]
        return Batches(forward, variables, size, devices)

    @cached_property
    def _in_keras(self) -> Batches:
        return self._batches(self.precision, self._keras_batch, self._devices)

    @cached_property
    def _in_float32(self) -> Batches:
        return self._batches("float32", max(self._keras_batch // 2, 1), 1)

    def _transforms(self, images: np.ndarray) -> list[Engine]:
        """They stand apart, since they stay in float32 and each fold has its own."""
        if not self.fixed:
            return []
        convert = partial(cpu_engine.converted, self._transformed, images)
        return [Engine(kept_graph(self._digest("transforms", self.fixed), convert), "float32")]

    def _graph(self, images: np.ndarray) -> Graph:
        vectors = partial(self._vectors, self.network.backbone)
        return kept_graph(self._network_key, partial(cpu_engine.converted, vectors, images))

    def _start_engines(self, images: np.ndarray) -> None:
        try:
            transforms = self._transforms(images)
            if self.precision == "int8":
                graph = kept_graph(self.key, lambda: quantised(self._graph(images), self.ranges))
            else:
                graph = self._graph(images)
            self._engines = [*transforms, Engine(graph, self.precision, self._together)]
        except NotConverted as error:
            if self.precision == "int8":
                raise _without_int8(error) from error
            self._has_engine = False
            announce(notice("engine_not_used", error=error))

    def measure_ranges(self) -> None:
        """On drawn tiles: if they were a patient's, that one would move every other's vector."""
        images = phantom_tiles(RANGE_TILES, self.image_size)
        try:
            transformed = through(self._transforms(images), images)
            self.ranges = measure_ranges(self._graph(images), transformed)
        except NotConverted as error:
            raise _without_int8(error) from error

    @cached_property
    def _network_key(self) -> str:
        return self._digest("network", [self._scaling, self.network.backbone])

    @cached_property
    def key(self) -> str:
        """A digest of all that decides a vector, apart from the pixels."""
        key = self.key_in(self.precision)
        if self.precision not in HALF_PRECISIONS:
            return key
        # Each library rounds to 16 bits at other places.
        library = f"{keras.backend.backend()} on {current_hardware().kind}"
        if self._has_engine:
            library = f"OpenVINO {cpu_engine.engine_version()}"
        return hashlib.sha256(f"{key} {library}".encode()).hexdigest()

    @property
    def stored_key(self) -> str:
        """By which bags and their folder know it, on any machine."""
        return self.key_in(self.source.get("precision", self.precision))

    def key_in(self, precision: str) -> str:
        """Of the network in that precision, whichever library computes it."""
        if precision not in self._keys:
            kind = precision
            if kind != "float32":
                ranges = b"".join(self.ranges[name].tobytes() for name in sorted(self.ranges))
                kind += f" {hashlib.sha256(ranges).hexdigest()}"
            steps = [*self.fixed, self._scaling, self.network.backbone]
            self._keys[precision] = self._digest(kind, steps)
        return self._keys[precision]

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


def _images_together(network: Network) -> int:
    """With few tokens, a transformer waits for its weights to be read, and not for arithmetic."""
    tokens = [layer.side**2 for layer in network.backbone.layers if isinstance(layer, PatchTokens)]
    ours = network.record.name != "custom"
    return IMAGES_A_CORE if ours and tokens and tokens[0] <= FEW_TOKENS else 1


def _without_int8(error: NotConverted) -> UserError:
    return UserError(f"This network cannot run in int8: {error}. Leave out --precision int8.")


def _bytes_an_image(network: Network) -> int:
    outputs = flatten([layer.output for layer in network.backbone.layers])
    return GPU_BYTES_A_NUMBER * max(math.prod(n or 1 for n in x.shape) for x in outputs)


def _described(layer: keras.Layer) -> str:
    """A layer's kind and options, without what differs between two builds of one network."""
    options = {} if isinstance(layer, keras.Model) else layer.get_config()
    kept = {key: options[key] for key in options if key not in _BESIDE_THE_POINT}
    return type(layer).__name__ + json.dumps(kept, sort_keys=True, default=repr)
