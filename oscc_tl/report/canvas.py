"""A page of tissue pictures with words. Matplotlib would take a second to draw each."""

import math
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from matplotlib import font_manager
from PIL import Image, ImageDraw, ImageFont

from oscc_tl.storage.files import atomic

MARGIN, LINE = 16, 26


@cache
def font(size: int = 17) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(font_manager.findfont("DejaVu Sans"), size)


def scale_bar(width: float, microns_per_pixel: float | None) -> tuple[float, str]:
    """A round length of up to a quarter of `width`: in pixels, and in words."""
    unit = microns_per_pixel or 1
    most = width * unit / 4
    power = 10.0 ** math.floor(math.log10(most))
    length = max(step * power for step in (0.5, 1, 2, 5) if step * power <= most)
    if microns_per_pixel is None:
        return length, f"{length:,g} px"
    return length / unit, f"{length / 1000:g} mm" if length >= 1000 else f"{length:g} µm"


def wrapped(text: str, width: float) -> list[str]:
    lines = [""]
    for word in text.split():
        if lines[-1] and font().getlength(f"{lines[-1]} {word}") > width:
            lines.append("")
        lines[-1] = f"{lines[-1]} {word}".strip()
    return lines


class Canvas:
    def __init__(self, width: int, height: int) -> None:
        self.image = Image.new("RGB", (width, height), "white")
        self.pen = ImageDraw.Draw(self.image)

    def write(self, x: float, y: float, text: str) -> float:
        """Returns where the text ends."""
        self.pen.text((x, y), text, "black", font())
        return x + font().getlength(text)

    def show(
        self, x: int, y: int, picture: Image.Image, span: float, microns: float | None
    ) -> None:
        """`span` is its width at full resolution. The scale bar lies below, and hides no tissue."""
        self.image.paste(picture, (x, y))
        length, words = scale_bar(span, microns)
        end, below = x + length * picture.width / span, y + picture.height + LINE // 2
        self.pen.line((x, below, end, below), "black", 3)
        self.write(end + 8, below - 10, words)

    def save(self, path: Path) -> None:
        # OpenCV's encoder is several times as fast as Pillow's.
        pixels = cv2.cvtColor(np.asarray(self.image), cv2.COLOR_RGB2BGR)
        with atomic(path) as partial:
            partial.write_bytes(cv2.imencode(".png", pixels)[1].data)
