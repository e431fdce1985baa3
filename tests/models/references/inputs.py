"""The image and the random weights that the references and the tests both make from nothing."""

import math
import zlib

import numpy as np


def waves(size):
    y, x = np.mgrid[:size, :size]
    planes = [np.sin(x / 7 + y / 13), np.cos(x / 5 - y / 11), np.sin(x * y / 900)]
    return (127.5 + 127 * np.stack(planes, -1)[None]).astype(np.uint8)


def random_tensor(name, shape):
    """Large enough everywhere that a tensor in the wrong place changes the features."""
    values = np.random.RandomState(zlib.crc32(name.encode())).uniform(-1, 1, shape)
    if len(shape) == 1 and name.endswith(("weight", "running_var", "gamma", "lambda1")):
        values = 1 + values / 2
    elif name.endswith("weight"):
        values = values * math.sqrt(5 / math.prod(shape[1:]))
    else:
        values = values / 4
    return np.asarray(values, "float32")
