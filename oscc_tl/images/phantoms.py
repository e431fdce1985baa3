"""Drawn tiles that look enough like H&E to stir a network as tissue does, and are no patient's."""

import cv2
import numpy as np

# The optical densities of haematoxylin and eosin in red, green and blue.
_DYES = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11]])
_SIDE = 256


def phantom_tiles(count: int, size: int) -> np.ndarray:
    """The same each time. They range from bare glass and fat to crowded nuclei."""
    random = np.random.default_rng(0)
    tiles = (_tile(random, fullness) for fullness in np.linspace(-0.1, 1.6, count))
    return np.array([cv2.resize(t, (size, size), interpolation=cv2.INTER_AREA) for t in tiles])


def _texture(random: np.random.Generator, across: float, down: float) -> np.ndarray:
    """Noise of that grain, with a mean of 0 and an SD of 1."""
    noise = cv2.GaussianBlur(random.normal(size=(_SIDE, _SIDE)), (0, 0), across, sigmaY=down)
    return (noise - noise.mean()) / noise.std()


def _nuclei(random: np.random.Generator, radius: float) -> np.ndarray:
    drawn = np.zeros((_SIDE, _SIDE))
    for _ in range(int(random.uniform(0.02, 0.5) * _SIDE**2 / (4 * radius**2))):
        centre = random.uniform(0, _SIDE, 2).tolist()
        axes = (2 * radius * random.uniform(0.5, 1.4, 2)).tolist()
        cv2.ellipse(drawn, (centre, axes, random.uniform(0, 180)), random.uniform(0.5, 1.5), -1)
    return drawn * (1 + 0.25 * _texture(random, 0.8, 0.8))


def _tile(random: np.random.Generator, fullness: float) -> np.ndarray:
    radius = np.exp(random.uniform(np.log(1.5), np.log(12)))
    gaps = _texture(random, *[random.uniform(2, 6) * radius] * 2)
    tissue = np.clip(4 * (gaps + 4 * fullness - 2), 0, 1)
    fibres = _texture(random, random.uniform(0.7, 2), random.uniform(1, 8))
    eosin = random.uniform(0.3, 1.1) * np.maximum(1 + random.uniform(0.15, 0.6) * fibres, 0)
    haematoxylin = (
        random.uniform(0.6, 1.6) * _nuclei(random, radius) + random.uniform(0, 0.4) * eosin
    )
    dyes = _DYES + random.uniform(-0.05, 0.15, _DYES.shape)
    density = (np.dstack([haematoxylin, eosin]) * tissue[..., None]) @ dyes
    light = random.uniform(205, 250) + random.uniform(-12, 12, 3)
    pixels = cv2.GaussianBlur(light * np.exp(-density), (0, 0), random.uniform(0.4, 1.4))
    pixels += random.normal(0, random.uniform(0.5, 3), pixels.shape)
    return np.rot90(pixels, int(random.integers(4))).clip(0, 255).astype(np.uint8)
