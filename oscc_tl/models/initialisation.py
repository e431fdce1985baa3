"""The weights from which a network without published ones starts."""

import keras
import numpy as np
from keras import layers

from oscc_tl.models.depth import layer_depths, layer_inputs, layer_outputs


def initialise_as_he(network: keras.Model, seed: int) -> None:
    """He et al.'s variance for each convolution, and residual blocks that start as the identity.

    The last normalisation of a block's branch has a scale of 0, as in Goyal et al. (2017).
    """
    random = np.random.default_rng(seed)
    for layer in network.layers:
        if isinstance(layer, layers.Conv2D):
            rows, columns, _, filters = shape = layer.kernel.shape
            spread = np.sqrt(2 / (rows * columns * filters))
            layer.kernel.assign(random.normal(0, spread, shape).astype("float32"))
    depths, inputs = layer_depths(network), layer_inputs(network)
    maker = {id(tensor): layer for layer, tensor in layer_outputs(network)}
    for join in (layer for layer in network.layers if isinstance(layer, layers.Add)):
        ends = [maker[id(tensor)] for tensor in inputs[join.name] if id(tensor) in maker]
        branch = max(ends, key=lambda layer: depths[layer.name])
        if isinstance(branch, layers.Dropout):
            branch = maker[id(inputs[branch.name][0])]
        if isinstance(branch, layers.BatchNormalization):
            branch.gamma.assign(np.zeros(branch.gamma.shape, "float32"))
