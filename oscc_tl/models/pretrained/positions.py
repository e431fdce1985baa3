"""Fits a transformer's learned positions to another grid of patches, as PyTorch would."""

import math

import numpy as np
from PIL import Image

from oscc_tl.models.pretrained.tensors import Misfit


def is_square(count: int) -> bool:
    return count > 0 and math.isqrt(count) ** 2 == count


def resized(positions: np.ndarray, side: int, antialias: bool) -> np.ndarray:
    """Resize rows that stand for a square grid, with the bicubic filter."""
    import cv2

    if not is_square(len(positions)):
        raise Misfit(f"its {len(positions)} positions of patches make no square")
    old = math.isqrt(len(positions))
    # Resizing the identity gives the filter's matrix. PyTorch follows Pillow where it
    # antialiases, and OpenCV otherwise.
    identity = np.eye(old, dtype="float32")
    if antialias:
        matrix = np.asarray(Image.fromarray(identity).resize((old, side), Image.Resampling.BICUBIC))
    else:
        matrix = cv2.resize(identity, (old, side), interpolation=cv2.INTER_CUBIC)
    rows = matrix @ positions.reshape(old, -1)
    return (matrix @ rows.reshape(side, old, -1)).reshape(side**2, -1)
