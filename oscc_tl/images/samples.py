"""From the numbers in a file to 8-bit RGB."""

from pathlib import Path

import numpy as np
from PIL import Image

from oscc_tl.terminal.errors import UserError

_CAMERA_BITS = (8, 10, 12, 14, 16)


def bits_in_use(samples: np.ndarray, path: Path, stated: int | None = None) -> int:
    """Cameras put 10, 12 or 14 bits in a 16-bit file, and seldom say so.

    The brightest pixel tells: under a microscope's lamp it lies in the upper three quarters.
    """
    if samples.dtype.kind != "u" or samples.dtype.itemsize > 2:
        raise UserError(f"{path} has signed or 32-bit pixels. Save it with 8 or 16 bits a channel.")
    colours = samples[..., : 3 if samples.shape[-1] > 2 else 1]
    needed = max(8, int(colours.max()).bit_length())
    if samples.dtype == np.uint8:
        return 8
    if stated and needed <= stated < 16:
        return stated
    # An 8-bit picture that was widened repeats each byte, however dark it is.
    if not (colours % 257).any():
        return 16
    return next(bits for bits in _CAMERA_BITS if bits >= needed)


def picture_of(samples: np.ndarray, bits: int, premultiplied: bool = False) -> Image.Image:
    """Rows × columns × channels, which are grey or RGB, either perhaps with an alpha."""
    channels = samples.shape[-1]
    if samples.dtype != np.uint8:
        samples = np.minimum(samples >> (bits - 8), 255).astype(np.uint8)
    mode = ("L", "LA", "RGB", "RGBa" if premultiplied else "RGBA")[channels - 1]
    return as_rgb(Image.frombytes(mode, samples.shape[1::-1], samples.tobytes()))


def as_rgb(image: Image.Image) -> Image.Image:
    """Transparent areas become white."""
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
