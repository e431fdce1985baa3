"""Grad-CAM drawn over its image."""

import numpy as np
from matplotlib import colormaps
from PIL import Image


def attention_overlay(image: np.ndarray, attention: np.ndarray) -> np.ndarray:
    """The tissue in grey, so that pink cannot pass for heat, under a colour-blind-safe scale."""
    picture = Image.fromarray(image)
    scaled = Image.fromarray((attention / max(attention.max(), 1e-12)).astype("float32"))
    heat = np.asarray(scaled.resize(picture.size, Image.Resampling.BILINEAR))
    grey = np.asarray(picture.convert("L"))[..., None]
    return (0.5 * grey + 0.5 * colormaps["viridis"](heat, bytes=True)[..., :3]).astype(np.uint8)
