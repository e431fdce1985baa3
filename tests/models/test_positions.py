"""Resizing a transformer's positions, against the two libraries whose filters PyTorch has."""

import hashlib

import cv2
import numpy as np
import pytest
from PIL import Image

from oscc_tl.models.pretrained.positions import resized


@pytest.mark.parametrize("seed", range(10))
def test_it_is_opencvs_filter_and_with_antialiasing_pillows(seed):
    random = np.random.default_rng(seed)
    old, side = random.integers(1, 40, 2).tolist()
    grid = random.normal(size=(old, old)).astype("float32")
    references = {
        False: cv2.resize(grid, (side, side), interpolation=cv2.INTER_CUBIC),
        True: Image.fromarray(grid).resize((side, side), Image.Resampling.BICUBIC),
    }
    for antialias, expected in references.items():
        ours = resized(grid.reshape(-1, 1), side, antialias).reshape(side, side)
        np.testing.assert_allclose(ours, np.asarray(expected), atol=2e-5)


def test_every_machine_gets_the_same_bits():
    """Otherwise `embed` takes the same encoder on another node of a cluster for another one."""
    positions = (np.arange(37 * 37 * 384) * 7919 % 1009 / 1009).astype("float32").reshape(-1, 384)
    both = np.stack([resized(positions, 16, antialias) for antialias in (False, True)])
    assert hashlib.sha256(both.tobytes()).hexdigest()[:16] == "cfa6983fdc6a82f3"
