"""One model's weights: its encoder, its head, and any attention or lesion head."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import keras
import numpy as np

from oscc_tl.embeddings.encoder import Encoder
from oscc_tl.engine.functions import compiled, to_numpy
from oscc_tl.engine.quantisation import Ranges
from oscc_tl.models.attention import padded
from oscc_tl.models.lesion_head import LesionHead
from oscc_tl.models.network import Network

_BLOCK_ROWS = 512


class Scorer:
    """A model of bags has no `network` for pixels, and one of a plain mean no `pooling`."""

    def __init__(
        self, network: Network | None, fixed: Sequence[keras.Layer], pooling: Network | None
    ) -> None:
        self.network, self.fixed, self.pooling = network, list(fixed), pooling
        # A saved model's, if it was fitted in int8.
        self.ranges: Ranges = {}
        self.lesion: LesionHead | None = None
        last = pooling or network
        assert last
        self.last, self.head = last, last.head
        # How much of a vector is the last layer's.
        self.feature_width = (network or last).backbone.outputs[0].shape[-1]
        self._attention = pooling.backbone.get_layer("attention") if pooling else None
        self.attends = bool(self._attention and self._attention.attends)
        self.is_linear = not any(
            isinstance(layer, keras.layers.Flatten) or layer.name == "fc1"
            for layer in self.head.layers
        )
        # Of a tile's embedding, as `encoder` makes it.
        self.width = sum(output.shape[-1] for output in (network or last).backbone.outputs)
        if network and not self.is_linear:
            self.width += self.head.output.shape[-1]

    def encoder(
        self, batch_size: int, precision: str = "float32", devices: int = 1, by_patch: bool = False
    ) -> Encoder:
        """A head that needs more than the vector runs inside it, and adds its logits to that."""
        assert self.network
        network, backbone = self.network, self.network.backbone
        if not self.is_linear:
            outputs = [*backbone.outputs, self.head(backbone.output)]
            network = replace(network, backbone=keras.Model(backbone.input, outputs))
        encoder = Encoder(
            network, batch_size, self.fixed, precision, devices=devices, by_patch=by_patch
        )
        encoder.ranges = self.ranges
        return encoder

    @cached_property
    def _weights(self) -> dict[str, list[np.ndarray]]:
        return {layer.name: layer.get_weights() for layer in self.head.layers}

    def logits(self, vectors: np.ndarray) -> np.ndarray:
        """The head's, before calibration. A weighted mean's are the weighted mean of its tiles'."""
        if not self.is_linear:
            return vectors[:, -self.head.output.shape[-1] :]
        kernel, bias = self._weights["logits"]
        # In blocks, since a slide's vectors are the largest thing in memory.
        blocks = np.array_split(vectors, len(vectors) // _BLOCK_ROWS + 1)
        return np.concatenate([self.standardised(block) @ kernel + bias for block in blocks])

    def lesion_logits(self, tiles: np.ndarray) -> np.ndarray:
        """What one case's tiles add to the logits of their pooled vector."""
        if self.lesion is None:
            return np.zeros(self.head.output.shape[-1], "float32")
        return self.lesion.logits(tiles).astype("float32")

    def moved_by(self, differences: np.ndarray) -> np.ndarray:
        """What cases' logits gain when all of their tiles' vectors move by these."""
        moved = self.logits(differences) - self.logits(0 * differences)
        return moved + self.lesion.moved_by(differences) if self.lesion else moved

    def standardised(self, vectors: np.ndarray) -> np.ndarray:
        centre, spread = self._weights.get("standardise", (0, 1))
        return (vectors - centre) / spread

    def correct(self, slope: float, bias: np.ndarray | float, kernel: np.ndarray | None) -> None:
        """Scale the head's last layer, and add to it. Only a linear head can take a `kernel`."""
        old_kernel, old_bias = self._weights["logits"]
        new = [slope * old_kernel + (0 if kernel is None else kernel), slope * old_bias + bias]
        for network in filter(None, [self.network, self.pooling]):
            network.head.get_layer("logits").set_weights(new)
        del self._weights
        self.lesion = self.lesion and self.lesion.times(slope)

    @cached_property
    def _attend(self) -> Callable[..., Any]:
        assert self._attention
        return compiled(self._attention.weights_of, self._attention.variables)

    def attention(self, vectors: np.ndarray) -> np.ndarray:
        """The weights of all the tiles of one bag. They add up to 1."""
        # A few lengths serve all bags, so that few programs are compiled.
        length = max(256, 1 << (len(vectors) - 1).bit_length())
        return to_numpy(self._attend(padded([vectors], length)))[0, : len(vectors), 0]
