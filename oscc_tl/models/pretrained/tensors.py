"""Reads a PyTorch model's tensors one at a time, and keeps count of those that were used."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from keras import layers

from oscc_tl.messages.errors import UserError, some_of
from oscc_tl.storage.torch_files import NotPlainArrays, StoredArray, read_arrays

# The last is the index of a model that is stored in several files.
SUFFIXES = (".safetensors", ".bin", ".pt", ".pth", ".json")


class Misfit(ValueError):
    """The file's tensors are not those of the network."""


def files_of(weights: Path) -> list[Path]:
    """The file itself, or the shards that it is the index of."""
    if weights.suffix != ".json":
        return [weights]
    try:
        names = set(json.loads(weights.read_bytes())["weight_map"].values())
        return [weights.with_name(name) for name in sorted(names)]
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise UserError(f"{weights} is no index of shards. Download it again.") from error


class Tensors:
    def __init__(self, weights: Path) -> None:
        self._stored: dict[str, StoredArray] = {}
        for file in files_of(weights):
            self._stored |= (_safetensors if file.suffix == ".safetensors" else _pytorch)(file)
        self.shapes = {name: stored.shape for name, stored in self._stored.items()}
        self._unused = set(self.shapes)

    def shape(self, name: str) -> tuple[int, ...]:
        if name not in self.shapes:
            raise Misfit(f"the tensor {name} is missing")
        return self.shapes[name]

    def take(self, name: str, *shape: int) -> np.ndarray:
        if self.shape(name) != shape:
            raise Misfit(f"the tensor {name} has the shape {self.shapes[name]}, not {shape}")
        self._unused.discard(name)
        return self._stored[name].read().astype("float32", copy=False)

    def ignore(self, pattern: str) -> None:
        """Mark tensors that have no part in the features, such as a classifier's."""
        self._unused = {name for name in self._unused if not re.fullmatch(pattern, name)}

    def refuse_surplus(self) -> None:
        if self._unused:
            raise Misfit(f"it has surplus tensors: {some_of(sorted(self._unused), 3)}")

    def fill(self, layer: layers.Layer, *modules: str, weights: Sequence[Any] = ()) -> None:
        """Load a layer from one PyTorch module, or a dense layer from several side by side."""
        for variable in weights or layer.weights:
            part, axes = _PARTS[variable.name], _axes(layer, len(variable.shape))
            shape = [variable.shape[axes.index(axis)] for axis in range(len(axes))]
            shape[0] //= len(modules)
            joined = np.concatenate([self.take(f"{name}.{part}", *shape) for name in modules])
            variable.assign(np.ascontiguousarray(joined.transpose(axes)))


Converter = Callable[[Mapping[str, Any], Tensors], None]
_PARTS = {
    "kernel": "weight",
    "gamma": "weight",
    "bias": "bias",
    "beta": "bias",
    "moving_mean": "running_mean",
    "moving_variance": "running_var",
}


def _axes(layer: layers.Layer, rank: int) -> tuple[int, ...]:
    """The transposition from PyTorch's order of axes to Keras's."""
    if rank == 4:
        return (2, 3, 0, 1) if isinstance(layer, layers.DepthwiseConv2D) else (2, 3, 1, 0)
    return (1, 0) if rank == 2 else (0,)


def _safetensors(file: Path) -> dict[str, StoredArray]:
    from safetensors import SafetensorError, safe_open

    try:
        content = safe_open(file, "numpy")
    except SafetensorError as error:
        raise Misfit(f"it is damaged or cut short: {error}") from error
    names = content.keys()
    shapes = {name: tuple(content.get_slice(name).get_shape()) for name in names}
    return {name: StoredArray(shapes[name], partial(content.get_tensor, name)) for name in names}


def _pytorch(file: Path) -> dict[str, StoredArray]:
    try:
        return read_arrays(file)
    except NotPlainArrays as error:
        raise Misfit(str(error)) from error
