"""Winograd's 3×3 convolution (Lavin and Gray, CVPR 2016), as TensorFlow's matrix products.

A tile of the map and the kernel are read as polynomials, and multiplied at a few points. A tile of
5 × 5 outputs then takes 49 products for each pair of channels, in place of 225. The rounding error
is about 1e-5 of the output's spread in float32, and far too large in 16 bits.
"""

from typing import Any, NamedTuple

import numpy as np

KERNEL = 3
# With infinity, which is always used. Points near ±1 keep the rounding error small.
_POINTS = (0, 1, -1, 2, -0.5, 0.5)
_TILES = (4, 5)


class _Side(NamedTuple):
    """The transforms along one side of a map. They also pad it, cut it into tiles and crop it."""

    points: int
    tiles: int
    of_inputs: np.ndarray  # (points × tiles) × length
    of_kernel: np.ndarray  # points × 3
    to_outputs: np.ndarray  # length × (points × tiles)


def _side(length: int) -> _Side:
    tile = min(_TILES, key=lambda size: -(-length // size) * (size + KERNEL - 1))
    points, tiles = tile + KERNEL - 1, -(-length // tile)

    def evaluation(terms: int) -> np.ndarray:
        finite = np.vander(_POINTS[: points - 1], terms, increasing=True)
        return np.vstack([finite, np.eye(terms)[-1]])

    inputs, outputs = np.zeros((2, points, tiles, tiles * tile + KERNEL - 1), "float32")
    for number, start in enumerate(range(0, length, tile)):
        inputs[:, number, start : start + points] = np.linalg.inv(evaluation(points)).T
        outputs[:, number, start : start + tile] = evaluation(tile)
    return _Side(
        points,
        tiles,
        inputs[..., 1 : length + 1].reshape(-1, length),
        evaluation(KERNEL).astype("float32"),
        outputs[..., :length].reshape(-1, length).T,
    )


def convolve(maps: Any, kernel: Any) -> Any:
    """Like `tf.nn.conv2d` with a stride of 1 and "SAME" padding. `tf.einsum` is slower."""
    import tensorflow as tf

    (_, height, width, channels), filters = maps.shape, kernel.shape[-1]
    down, across = _side(height), _side(width)
    points, rows = down.points * across.points, down.points * down.tiles

    def middle_swapped(x: Any, second: int, third: int) -> Any:
        return tf.transpose(tf.reshape(x, (down.points, second, third, -1)), (0, 2, 1, 3))

    # With the batch and the channels last, each transform is a product with a small matrix.
    x = tf.reshape(tf.transpose(maps, (1, 2, 0, 3)), (height, -1))
    x = tf.matmul(across.of_inputs, tf.reshape(tf.matmul(down.of_inputs, x), (rows, width, -1)))
    x = tf.reshape(middle_swapped(x, down.tiles, across.points), (points, -1, channels))
    weights = tf.matmul(np.kron(down.of_kernel, across.of_kernel), tf.reshape(kernel, (9, -1)))

    y = x @ tf.reshape(weights, (points, channels, filters))

    y = middle_swapped(y, across.points, down.tiles)
    y = tf.matmul(across.to_outputs, tf.reshape(y, (rows, across.points * across.tiles, -1)))
    y = tf.matmul(down.to_outputs, tf.reshape(y, (rows, -1)))
    return tf.transpose(tf.reshape(y, (height, width, -1, filters)), (2, 0, 1, 3))
