"""Small generated images, sets and slides for the tests of the data layer."""

import cv2
import numpy as np
import tifffile
from PIL import Image

from oscc_tl.data.loading import load_dataset
from oscc_tl.settings import Settings


def texture(seed, size=32, grain=1.3):
    """A random stained texture, unlike that of any other seed."""
    noise = np.random.default_rng(seed).standard_normal((size, size), np.float32)
    field = cv2.GaussianBlur(noise, (0, 0), grain)
    return (field[..., None] / field.std() * 30 + [180, 110, 170]).clip(0, 255).astype(np.uint8)


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)
    return path


def write_set(folder, classes=("Normal", "OSCC"), each=10, first_seed=0, size=32):
    """Class folders of distinct textures. Gives each file's relative path and label."""
    rows = [(f"{name}/{name}_{n}.png", name) for name in classes for n in range(1, each + 1)]
    for seed, (path, _) in enumerate(rows, first_seed):
        save(folder / path, texture(seed, size))
    return rows


def load(data, size=16, **settings):
    return load_dataset(Settings(data=str(data), **settings), size)


def write_pyramid(path, pixels, microns_per_pixel=None, levels=3):
    scale = {}
    if microns_per_pixel:
        scale = {"resolution": (1e4 / microns_per_pixel,) * 2, "resolutionunit": "CENTIMETER"}
    path.parent.mkdir(parents=True, exist_ok=True)
    with tifffile.TiffWriter(path) as tiff:
        for level in range(levels):
            reduced = np.asarray(Image.fromarray(pixels).reduce(2**level))
            tiff.write(reduced, tile=(128, 128), subfiletype=int(level > 0), metadata=None, **scale)
    return path
