"""Depth, freezing, and the cut between the frozen trunk and the rest.

A layer's depth is the number of convolution and dense layers on the longest path to its output.
"""

from collections.abc import Iterator
from typing import Any

import keras
from keras import layers
from keras.tree import flatten

from oscc_tl.messages.errors import UserError

_COUNTED = (
    layers.Conv2D,
    layers.DepthwiseConv2D,
    layers.SeparableConv2D,
    layers.Dense,
    layers.EinsumDense,
)


def _depth_added(operation: Any) -> int:
    if isinstance(operation, keras.Sequential):
        return sum(map(_depth_added, operation.layers))
    if isinstance(operation, keras.Function):
        return max(layer_depths(operation).values())
    return getattr(operation, "depth_added", int(isinstance(operation, _COUNTED)))


def _calls(model: keras.Model) -> Iterator[tuple[Any, list[Any], list[Any]]]:
    """Each operation in order, with the tensors that it takes and gives in this model."""
    known = {id(tensor) for tensor in model.inputs}
    for operation in model.operations:
        if isinstance(operation, layers.InputLayer):
            continue
        # `operation.input` knows only the first call, and of a nested model only its inside.
        nodes = [n for n in operation._inbound_nodes if {*map(id, n.input_tensors)} <= known]
        if not nodes:
            raise UserError(f"The backbone calls {operation.name} twice, so it has no one depth.")
        outputs = [tensor for node in nodes for tensor in flatten(node.output_tensors)]
        known.update(map(id, outputs))
        yield operation, nodes[0].input_tensors, outputs


def layer_outputs(model: keras.Model) -> list[tuple[Any, Any]]:
    """Each operation in order, with the first tensor that it gives in this model."""
    return [(operation, outputs[0]) for operation, _, outputs in _calls(model)]


def layer_inputs(model: keras.Model) -> dict[str, list[Any]]:
    """By each operation's name, the tensors that it takes in this model."""
    return {operation.name: inputs for operation, inputs, _ in _calls(model)}


def layer_depths(model: keras.Model) -> dict[str, int]:
    of_tensor = {id(tensor): 0 for tensor in model.inputs}
    depths = {}
    for operation, inputs, outputs in _calls(model):
        depth = max((of_tensor[id(t)] for t in inputs), default=0) + _depth_added(operation)
        of_tensor.update(dict.fromkeys(map(id, outputs), depth))
        depths[operation.name] = depth
    return depths


def freeze(backbone: keras.Model, frozen_depth: int) -> None:
    depths = layer_depths(backbone)
    for layer in backbone.layers:
        if frozen_depth and depths.get(layer.name, 0) <= frozen_depth:
            layer.trainable = False


def trunk_and_rest(
    backbone: keras.Model, frozen_depth: int
) -> tuple[keras.Model | None, keras.Model | None]:
    """Split into the trunk, which gives every tensor that crosses the cut, and the rest.

    Both share the backbone's layers. One with no layers is None.
    """
    depths = layer_depths(backbone)
    if frozen_depth == 0:
        return None, backbone
    if frozen_depth >= max(depths.values()):
        return backbone, None
    above: set[int] = set()
    crossing = {}
    for operation, inputs, outputs in _calls(backbone):
        if depths[operation.name] > frozen_depth:
            crossing.update({id(t): t for t in inputs if id(t) not in above})
            above.update(map(id, outputs))
    tensors = list(crossing.values())
    return keras.Model(backbone.input, tensors), keras.Model(tensors, backbone.output)


def all_layers(layer: layers.Layer) -> list[layers.Layer]:
    """The layer and every layer inside it, at any level."""
    return layer._flatten_layers()
