"""Reads a PyTorch model's tensors one at a time, and keeps count of those that were used."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from keras import layers

from oscc_tl.terminal.errors import import_extra, some_of

SUFFIXES = (".safetensors", ".bin", ".pt", ".pth")


class Misfit(ValueError):
    """The file's tensors are not those of the network."""


class Tensors:
    def __init__(self, file: Path) -> None:
        read = _safetensors if file.suffix == ".safetensors" else _pytorch
        self.shapes, self._read = read(file)
        self._unused = set(self.shapes)

    def shape(self, name: str) -> tuple[int, ...]:
        if name not in self.shapes:
            raise Misfit(f"the tensor {name} is missing")
        return self.shapes[name]

    def take(self, name: str, *shape: int) -> np.ndarray:
        if self.shape(name) != shape:
            raise Misfit(f"the tensor {name} has the shape {self.shapes[name]}, not {shape}")
        self._unused.discard(name)
        return self._read(name).astype("float32", copy=False)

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
_Opened = tuple[dict[str, tuple[int, ...]], Callable[[str], np.ndarray]]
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


def _safetensors(file: Path) -> _Opened:
    from safetensors import SafetensorError, safe_open

    try:
        content = safe_open(file, "numpy")
    except SafetensorError as error:
        raise Misfit(f"it is damaged or cut short: {error}") from error
    names = content.keys()
    return {name: tuple(content.get_slice(name).get_shape()) for name in names}, content.get_tensor


def _pytorch(file: Path) -> _Opened:
    torch = import_extra("torch", "torch")
    try:
        content = torch.load(file, map_location="cpu", weights_only=True, mmap=True)
        shapes = {name: tuple(tensor.shape) for name, tensor in content.items()}
    except Exception as error:
        raise Misfit("it is damaged, or holds more than a state_dict's plain tensors") from error
    return shapes, lambda name: content[name].detach().float().numpy()
