"""Colour spaces, on lists of three channels.

Channels are mixed with scalar products: those fuse into one pass, keep full precision on
GPUs, and convert to every export format.
"""

import numpy as np
from keras import ops

from oscc_tl.images.shifts import DENSITY_FROM_HED
from oscc_tl.transforms.base import Tensor

Channels = list[Tensor]

_XYZ_FROM_RGB = np.array(
    [[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]]
)
_D65_WHITE = np.array([0.95047, 1.0, 1.08883])
_RELATIVE_XYZ_FROM_RGB = _XYZ_FROM_RGB / _D65_WHITE[:, None]


def split_channels(images: Tensor) -> Channels:
    return ops.split(ops.cast(images, "float32"), 3, axis=-1)


def join_channels(channels: Channels) -> Tensor:
    return ops.concatenate(channels, axis=-1)


def _mix(matrix: np.ndarray, channels: Channels) -> Channels:
    first, second, third = channels
    return [first * a + second * b + third * c for a, b, c in matrix.tolist()]


def _power(base: Tensor, exponent: float) -> Tensor:
    return ops.exp(ops.log(ops.maximum(base, 1e-8)) * exponent)


def rgb_to_lab(rgb: Channels) -> Channels:
    """CIELAB under D65, from sRGB in 0 to 255."""
    unit = [channel / 255.0 for channel in rgb]
    linear = [ops.where(c > 0.04045, _power((c + 0.055) / 1.055, 2.4), c / 12.92) for c in unit]
    x, y, z = (
        ops.where(c > 0.008856, _power(c, 1 / 3), 7.787 * c + 16 / 116)
        for c in _mix(_RELATIVE_XYZ_FROM_RGB, linear)
    )
    return [116.0 * y - 16.0, 500.0 * (x - y), 200.0 * (y - z)]


def lab_to_rgb(lab: Channels) -> Channels:
    y = (lab[0] + 16.0) / 116.0
    roots = [y + lab[1] / 500.0, y, ops.maximum(y - lab[2] / 200.0, 0.0)]
    xyz = [ops.where(c > 0.2068966, c * c * c, (c - 16 / 116) / 7.787) for c in roots]
    unit = [
        ops.where(c > 0.0031308, 1.055 * _power(c, 1 / 2.4) - 0.055, 12.92 * c)
        for c in _mix(np.linalg.inv(_RELATIVE_XYZ_FROM_RGB), xyz)
    ]
    return [ops.clip(channel, 0.0, 1.0) * 255.0 for channel in unit]


def rgb_to_hed(rgb: Channels) -> Channels:
    """Amounts of each stain, in natural optical density. Negative ones are kept, so it inverts."""
    density = [-ops.log(ops.maximum(channel, 0.25) / 255.0) for channel in rgb]
    return _mix(np.linalg.inv(DENSITY_FROM_HED), density)


def hed_to_rgb(hed: Channels) -> Channels:
    return [ops.minimum(ops.exp(-d), 1.0) * 255.0 for d in _mix(DENSITY_FROM_HED, hed)]
