"""Macenko stain normalisation: finds each tile's two stains, and redraws it in a reference's.

Export formats have no eigenvectors or percentiles, so those come from products and `top_k`.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from keras import ops

from oscc_tl.transforms.base import Tensor, saved_in_models
from oscc_tl.transforms.colour import Channels, join_channels, split_channels
from oscc_tl.transforms.normalisation import (
    ENOUGH_TISSUE,
    MAX_GAIN,
    StainNormalisation,
    fade,
    tile_mean,
)

# The method's usual values: glass's level, tissue's least optical density, and the share of
# pixels that lie beyond a stain.
GLASS, LEAST_DENSITY, TAIL = 240.0, 0.15, 0.01
# A pixel with no channel above this level is a black border.
BLACK = 5.5
# Under its first value, each of these shows that a tile is no mixture of two stains: the SD of
# the densities, the share of their mean that lies in their plane, and the sine between the stains.
VARIED, IN_PLANE, APART = (0.05, 0.08), (0.7, 0.8), (0.04, 0.08)
SQUARINGS = 8


class _Stains(NamedTuple):
    # For haematoxylin and for eosin: the densities of one unit, each pixel's amount of it, and
    # the amount that only the tail exceeds.
    colours: list[Channels]
    amounts: list[Tensor]
    strongest: list[Tensor]
    tissue: Tensor
    distinct: Tensor
    lit: Tensor


def _dot(one: Channels, other: Channels) -> Tensor:
    return one[0] * other[0] + one[1] * other[1] + one[2] * other[2]


def _unit(vector: Channels) -> Channels:
    scale = ops.rsqrt(_dot(vector, vector) + 1e-12)
    return [part * scale for part in vector]


def _without(vector: Channels, direction: Channels) -> Channels:
    along = _dot(vector, direction)
    return [part - along * unit for part, unit in zip(vector, direction, strict=True)]


def _tail_start(values: Tensor, counted: Tensor) -> Tensor:
    """Each tile's 99th percentile of the counted values, interpolated as NumPy's is."""
    pixels = math.prod(values.shape[1:])
    kept = min(int(TAIL * pixels) + 2, pixels)
    flat = ops.reshape(values * counted + (counted - 1.0) * 1e3, (-1, pixels))
    largest = ops.top_k(flat, kept)[0]
    count = ops.sum(ops.reshape(counted, (-1, pixels)), axis=1, keepdims=True)
    place = TAIL * ops.maximum(count - 1.0, 0.0)
    shares = ops.relu(1.0 - ops.abs(np.arange(kept, dtype="float32") - place))
    return ops.reshape(ops.sum(largest * shares, axis=1), (-1, 1, 1, 1))


def _thinnest(covariance: list[Channels]) -> list[Channels]:
    """The projection on the direction of least variance, which the adjugate's powers tend to."""
    around = ((1, 2), (2, 0), (0, 1))
    adjugate = [
        covariance[a][c] * covariance[b][d] - covariance[a][d] * covariance[b][c]
        for a, b in around
        for c, d in around
    ]
    matrix = ops.reshape(join_channels(adjugate), (-1, 3, 3))

    def of_unit_length(matrix: Tensor) -> Tensor:
        return matrix * ops.rsqrt(ops.sum(matrix * matrix, axis=(1, 2), keepdims=True) + 1e-30)

    for _ in range(SQUARINGS):
        matrix = of_unit_length(matrix)
        matrix = ops.sum(ops.expand_dims(matrix, 3) * ops.expand_dims(matrix, 1), axis=2)
    entries = ops.split(ops.reshape(of_unit_length(matrix), (-1, 1, 1, 9)), 9, axis=-1)
    return [entries[:3], entries[3:6], entries[6:]]


def _plane(density: Channels, tissue: Tensor) -> tuple[Channels, Channels, Tensor]:
    """The densities' plane: an axis along their mean, one towards red, and the trust in it."""
    share = ops.maximum(tile_mean(tissue), 1e-6)
    mean = [tile_mean(channel * tissue) / share for channel in density]
    centred = [(channel - middle) * tissue for channel, middle in zip(density, mean, strict=True)]
    # The same small variance in every direction turns no eigenvector, and keeps a flat tile finite.
    upper = {
        (a, b): tile_mean(centred[a] * centred[b]) / share + 1e-5 * (a == b)
        for a in range(3)
        for b in range(a, 3)
    }
    normal = _thinnest([[upper[min(a, b), max(a, b)] for b in range(3)] for a in range(3)])
    along = _unit([part - _dot(row, mean) for part, row in zip(mean, normal, strict=True)])
    red = [float(number == 0) - row[0] for number, row in enumerate(normal)]
    deviation = ops.sqrt(upper[0, 0] + upper[1, 1] + upper[2, 2])
    trust = fade(deviation, VARIED) * fade(_dot(along, _unit(mean)), IN_PLANE)
    return along, _unit(_without(red, along)), trust


def _separate(rgb: Channels) -> _Stains:
    density = [-ops.log((channel + 1.0) / GLASS) for channel in rgb]
    # Levels are whole numbers, so rounding cannot carry one across these limits.
    brightest = ops.maximum(ops.maximum(rgb[0], rgb[1]), rgb[2])
    lit = ops.cast(brightest > BLACK, "float32")
    tissue = lit * ops.cast(brightest < GLASS * math.exp(-LEAST_DENSITY) - 1, "float32")
    along, across, trust = _plane(density, tissue)
    x, y = _dot(density, along), _dot(density, across)

    # The stains lie at the extreme angles in the plane. Haematoxylin absorbs more red.
    sine = y * ops.rsqrt(x * x + y * y + 1e-12)
    sines = [ops.clip(sign * _tail_start(sign * sine, tissue), -1.0, 1.0) for sign in (1.0, -1.0)]
    cosines = [ops.sqrt(ops.relu(1.0 - s * s)) for s in sines]
    colours = [
        [c * first + s * second for first, second in zip(along, across, strict=True)]
        for c, s in zip(cosines, sines, strict=True)
    ]
    between = sines[0] * cosines[1] - cosines[0] * sines[1]
    scale = 1.0 / ops.maximum(between, APART[0])
    amounts = [(y * cosines[1] - x * sines[1]) * scale, (x * sines[0] - y * cosines[0]) * scale]
    strongest = [ops.maximum(_tail_start(amount, lit), 1e-3) for amount in amounts]
    distinct = trust * fade(between, APART)
    return _Stains(colours, amounts, strongest, tile_mean(tissue), distinct, lit)


@saved_in_models
class Macenko(StainNormalisation):
    """Tiles of glass or of one colour, and black pixels, stay as they are. The gain is capped."""

    def __init__(self, **kwargs: Any) -> None:
        # For each stain, its three densities and its strongest amount.
        super().__init__((2, 4), **kwargs)

    def measure(self, images: Tensor) -> tuple[Tensor, Tensor]:
        found = _separate(split_channels(images))
        rows = zip(found.colours, found.strongest, strict=True)
        numbers = [number for colour, strongest in rows for number in (*colour, strongest)]
        return ops.reshape(join_channels(numbers), (-1, 2, 4)), found.tissue * found.distinct

    def call(self, images: Tensor) -> Tensor:
        rgb = split_channels(images)
        found = _separate(rgb)
        haematoxylin, eosin = (
            amount * ops.clip(self.reference[stain, 3] / strongest, 1 / MAX_GAIN, MAX_GAIN)
            for stain, (amount, strongest) in enumerate(
                zip(found.amounts, found.strongest, strict=True)
            )
        )
        effect = found.lit * fade(found.tissue, ENOUGH_TISSUE) * found.distinct
        moved = []
        for index, old in enumerate(rgb):
            density = haematoxylin * self.reference[0, index] + eosin * self.reference[1, index]
            new = ops.clip(GLASS * ops.exp(ops.minimum(-density, 1.0)) - 1.0, 0.0, 255.0)
            moved.append(old + effect * (new - old))
        # Whole levels, so that the uint8 cache holds exactly what the saved model computes.
        return ops.round(join_channels(moved))
