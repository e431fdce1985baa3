"""A tile as another laboratory might have made it: other dyes, light, focus, file or lens."""

import hashlib
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields

import cv2
import numpy as np
from PIL import Image

from oscc_tl.images.reading import resize
from oscc_tl.images.source import Case
from oscc_tl.images.tiling import Box

# Ruifrok and Johnston's optical densities of haematoxylin, eosin and DAB, a column each.
DENSITY_FROM_HED = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0.27, 0.57, 0.78]]).T
_LEVELS = np.arange(256, dtype="float32")
_DENSITY_OF_LEVEL = -np.log(np.maximum(_LEVELS, 1) / 255)
# Raise it when a shift's arithmetic changes, so that kept vectors are computed again.
_VERSION = 1


def _levels(pixels: np.ndarray) -> np.ndarray:
    return np.clip(np.rint(pixels), 0, 255).astype("uint8")


def _as_jpeg(pixels: np.ndarray, quality: int) -> np.ndarray:
    file = cv2.imencode(".jpg", pixels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    return np.ascontiguousarray(np.asarray(cv2.imdecode(file, cv2.IMREAD_COLOR))[..., ::-1])


def _blurred(pixels: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(pixels, (0, 0), sigma)


def _magnified(pixels: np.ndarray, factor: float) -> np.ndarray:
    side = len(pixels)
    about_centre = cv2.getRotationMatrix2D(((side - 1) / 2,) * 2, 0, factor)
    return cv2.warpAffine(pixels, about_centre, (side, side), flags=cv2.INTER_CUBIC)


def _faded(pixels: np.ndarray) -> np.ndarray:
    hue, saturation, value = cv2.split(cv2.cvtColor(pixels, cv2.COLOR_RGB2HSV))
    # OpenCV counts hue in steps of two degrees.
    changed = (hue + np.uint8(10)) % 180, saturation * 0.6, 255 * (value / 255) ** 0.75
    return cv2.cvtColor(_levels(np.dstack(changed)), cv2.COLOR_HSV2RGB)


@dataclass(frozen=True)
class Restaining:
    """A random change, drawn from the tile's own pixels so that every run makes the same one."""

    jitter: float
    zoom: float = 0.0

    def seed_of(self, pixels: np.ndarray) -> int:
        return zlib.crc32(pixels.tobytes())

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        random = np.random.default_rng(self.seed_of(pixels))
        magnification = 1 + self.zoom * random.random()
        pixels = _magnified(pixels, magnification) if self.zoom else pixels
        if not self.jitter:
            return pixels
        hues, amounts, light, (focus, packing) = (
            self.jitter * random.uniform(-1, 1, shape) for shape in ((3, 3), (3,), (3,), (2,))
        )
        dyes = (DENSITY_FROM_HED + hues) * np.exp(3 * amounts)
        density = cv2.transform(_DENSITY_OF_LEVEL[pixels], dyes @ np.linalg.inv(DENSITY_FROM_HED))
        lit = np.exp(-density) * (255 * (1 + light / 2)).astype("float32")
        focused = lit + (_blurred(lit, 1) - lit) * np.float32(min(6 * focus, 1))
        return _as_jpeg(_levels(focused), max(round(95 - 300 * abs(packing)), 10))


@dataclass(frozen=True)
class RestainingAlike(Restaining):
    """One change for all the tiles of a picture, as a laboratory makes it."""

    seed: int = 0

    def seed_of(self, pixels: np.ndarray) -> int:
        return self.seed


@dataclass(frozen=True)
class Fixed:
    """One of `TRIALS` or, without a name, no change."""

    name: str = ""

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        return TRIALS[self.name](pixels) if self.name else pixels


# Each is of another kind than the usual restaining, or lies beyond its range.
TRIALS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "stain": _faded,
    "white_balance": lambda pixels: _levels(pixels * np.array([1.0, 0.9, 0.75], "float32")),
    "blur": lambda pixels: _blurred(pixels, 1.5),
    "jpeg": lambda pixels: _as_jpeg(pixels, 25),
    "magnification": lambda pixels: _magnified(pixels, 1.5),
}
Shift = Restaining | Fixed


@dataclass(frozen=True, eq=False)
class ShiftedCase(Case):
    """Its tiles are at most `most` of a case's, each under every one of `shifts` in turn."""

    shifts: tuple[Shift, ...] = ()
    most: int = 1

    @classmethod
    def of(cls, case: Case, shifts: tuple[Shift, ...], most: int = 1) -> "ShiftedCase":
        own = {field.name: getattr(case, field.name) for field in fields(Case)}
        return cls(**own, shifts=shifts, most=most)

    @property
    def key(self) -> str:
        about = f"{super().key} {self.shifts} {self.most} {_VERSION}"
        return hashlib.sha256(about.encode()).hexdigest()

    def tiles(self, dropped: Counter[str]) -> Iterator[tuple[Box, np.ndarray]]:
        for tile in self.sample(self.most):
            for shift in self.shifts:
                yield (0, 0, self.size, self.size), resize(Image.fromarray(shift(tile)), self.size)
