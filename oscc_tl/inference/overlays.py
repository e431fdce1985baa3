"""Grad-CAM drawn over its image."""

import numpy as np
from matplotlib import colormaps
from PIL import Image


def attention_overlay(image: np.ndarray, attention: np.ndarray) -> np.ndarray:
    """The tissue in grey, so that pink cannot pass for heat, under a colour-blind-safe scale."""
    picture = Image.fromarray(image)
    # Every cell of a transformer sees the whole image, so its cells differ only a little.
    stretched = (attention - attention.min()) / max(np.ptp(attention), 1e-12)
    scaled = Image.fromarray(stretched.astype("float32"))
    heat = np.asarray(scaled.resize(picture.size, Image.Resampling.BILINEAR))
    grey = np.asarray(picture.convert("L"))[..., None]
    return (0.5 * grey + 0.5 * colormaps["viridis"](heat, bytes=True)[..., :3]).astype(np.uint8)
