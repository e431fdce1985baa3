"""From the numbers in a file to 8-bit RGB."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from PIL import Image

from oscc_tl.images.colours import in_srgb
from oscc_tl.messages.errors import UserError

_CAMERA_BITS = (8, 10, 12, 14, 16)
# A picture whose light exceeds a known camera's range by no more than this is clipped to it.
OVERFLOW = 1.4
_AS_STORED = "as stored"


@dataclass(frozen=True)
class Reading:
    """How files become pixels. Its text stands in runs and bags, which rely on what it means."""

    # The way of run formats 1 and 2: no profile, no scale from a flat TIFF's tags, one scene of
    # a file, colours as the header names them, and a depth from each picture's brightest pixel.
    as_stored: bool = False
    # Cameras put 10, 12 or 14 bits in a 16-bit file, and seldom say so. See `cameras.surveyed`.
    camera_bits: tuple[int, ...] = ()

    def __str__(self) -> str:
        depths = "".join(f", {bits} bits" for bits in self.camera_bits)
        return _AS_STORED if self.as_stored else f"sRGB{depths}"

    @classmethod
    def parse(cls, text: str) -> Self:
        if text != _AS_STORED and not re.fullmatch(r"sRGB(, (8|1[0246]) bits)*", text):
            raise UserError(
                f"'{text}' is no way of reading pictures that is known. Upgrade oscc_tl."
            )
        return cls(text == _AS_STORED, tuple(map(int, re.findall(r"\d+", text))))

    def attributes(self) -> dict[str, str | None]:
        """For a bag. The depths stand apart, since bags that are read alike may differ in them."""
        return {
            "pixel_reading": None if self.as_stored else str(replace(self, camera_bits=())),
            "camera_bits": " ".join(map(str, self.camera_bits)) or None,
        }

    @classmethod
    def from_attributes(cls, attributes: Mapping[str, Any]) -> Self:
        depths = (f", {bits} bits" for bits in str(attributes.get("camera_bits") or "").split())
        way = attributes.get("pixel_reading")
        return cls.parse(f"{way}{''.join(depths)}" if way else _AS_STORED)

    def bits(self, samples: np.ndarray, path: Path, stated: int | None = None) -> int:
        """How many of the samples' bits are in use."""
        if samples.dtype.kind != "u" or samples.dtype.itemsize > 2:
            raise UserError(
                f"{path} has signed or 32-bit pixels. Save it with 8 or 16 bits a channel."
            )
        if samples.dtype == np.uint8:
            return 8
        if self.as_stored:
            colours = _colours(samples)
            if stated and 8 <= stated < 16 and colours.max() < 2**stated:
                return stated
            return fewest_bits(int(colours.max())) if (colours % 257).any() else 16
        light, evident = _measured(samples, stated)
        known = (bits for bits in self.camera_bits if light < OVERFLOW * 2**bits)
        return evident or next(known, fewest_bits(light))


USUAL_READING, AS_STORED = Reading(), Reading(as_stored=True)


def fewest_bits(light: int) -> int:
    return next(bits for bits in _CAMERA_BITS if light < 2**bits)


def _colours(samples: np.ndarray) -> np.ndarray:
    return samples[..., : 3 if samples.shape[-1] > 2 else 1]


def _measured(samples: np.ndarray, stated: int | None) -> tuple[int, int | None]:
    """The level that one value in a hundred exceeds, and the depth where the file shows it."""
    step = max(1, min(samples.shape[:2]) // 256)
    values = _colours(samples)[::step, ::step]
    values = values[values > 0]  # What was never scanned is no evidence.
    light = int(np.quantile(values, 0.99, method="lower")) if values.size else 0
    if stated and 8 <= stated < 16 and light < 2**stated:
        return light, stated
    # An 8-bit picture that was widened repeats each byte, however dark it is.
    return light, 16 if np.count_nonzero(values % 257) <= values.size / 100 else None


def light_of(samples: np.ndarray, stated: int | None = None) -> int | None:
    """How bright a picture is, if only that can tell its depth."""
    if samples.dtype.kind != "u" or samples.dtype.itemsize != 2:
        return None
    light, evident = _measured(samples, stated)
    return None if evident else light


def picture_of(
    samples: np.ndarray, bits: int, premultiplied: bool = False, profile: bytes | None = None
) -> Image.Image:
    """Rows × columns × channels, which are grey or RGB, either perhaps with an alpha."""
    channels = samples.shape[-1]
    if samples.dtype != np.uint8:
        samples = np.minimum(samples >> (bits - 8), 255).astype(np.uint8)
    mode = ("L", "LA", "RGB", "RGBa" if premultiplied else "RGBA")[channels - 1]
    return as_rgb(Image.frombytes(mode, samples.shape[1::-1], samples.tobytes()), profile)


def as_rgb(image: Image.Image, profile: bytes | None = None) -> Image.Image:
    """Transparent areas become white."""
    image = in_srgb(image, profile)
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        return Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")
    return image if image.mode == "RGB" else image.convert("RGB")


def upright(samples: np.ndarray, orientation: int) -> np.ndarray:
    """Apply the orientation that TIFF and EXIF number from 1 to 8."""
    if orientation in (5, 6, 7, 8):
        samples = samples.swapaxes(0, 1)
    down, across = orientation in (3, 4, 7, 8), orientation in (2, 3, 6, 7)
    return samples[:: -1 if down else 1, :: -1 if across else 1]
