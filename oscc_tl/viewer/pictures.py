"""A file's pixels as JPEG: the pieces of a zoomable image, and small pictures."""

import io
import threading
from collections.abc import Callable
from contextlib import nullcontext
from functools import lru_cache
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from oscc_tl.images.scenes import Scene, Slide
from oscc_tl.images.source import Source
from oscc_tl.images.tiling import Box
from oscc_tl.messages.errors import UserError

PIECE = 256
_SMALL = 224
_OPEN_SCENES = 3
# A slide may have no level this small. Such pieces are read in parts, and one at a time, so that
# memory does not grow with the slide.
_WIDE_SHRINK = 16


def jpeg(pixels: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    # Nuclei are told by their colour, so it keeps its full resolution.
    Image.fromarray(pixels).save(buffer, "JPEG", quality=90, subsampling=0)
    return buffer.getvalue()


class Pictures:
    """Files are asked for by row, so none that the run does not name can be."""

    def __init__(self, paths: pd.Series, source_of: Callable[[int, str], Source]) -> None:
        self._paths, self._source_of = paths, source_of
        self._opening, self._reading_wide = threading.Lock(), threading.Lock()
        self._kept = lru_cache(_OPEN_SCENES)(self._open)

    def _open(self, file: int) -> Scene:
        path = self._paths.iloc[file]
        if not path:
            raise UserError("This case came as feature vectors alone, so it has no picture.")
        if not Path(path).exists():
            raise UserError(
                f"There is no {path}. If the images have moved, start view again with "
                "--root and their folder."
            )
        return self._source_of(file, path).open()

    def scene(self, file: int) -> Scene:
        with self._opening:
            return self._kept(file)

    def size(self, file: int) -> tuple[int, int]:
        with self._open(file) as scene:
            return scene.size

    def piece(self, file: int, halvings: int, column: int, row: int) -> bytes:
        """One square of the image, after it was halved that many times."""
        scene, shrink = self.scene(file), 2**halvings
        piece = np.full((PIECE, PIECE, 3), 255, np.uint8)
        wide = isinstance(scene, Slide) and shrink >= _WIDE_SHRINK
        step = PIECE // 4 if wide else PIECE
        with self._reading_wide if wide else nullcontext():
            for left, top in product(range(0, PIECE, step), repeat=2):
                x, y = (column * PIECE + left) * shrink, (row * PIECE + top) * shrink
                width = min(step * shrink, scene.size[0] - x)
                height = min(step * shrink, scene.size[1] - y)
                if min(width, height) > 0:
                    pixels = scene.reduced(x, y, width, height, shrink)
                    piece[top : top + len(pixels), left : left + pixels.shape[1]] = pixels
        return jpeg(piece)

    def small(self, file: int, box: Box | None) -> bytes:
        """The whole file, or one of its tiles. It does not push the open scenes out."""
        with self._reading_wide, self._open(file) as scene:
            x, y, width, height = box or (0, 0, *scene.size)
            width, height = min(width, scene.size[0]), min(height, scene.size[1])
            return jpeg(scene.reduced(x, y, width, height, max(width, height, _SMALL) / _SMALL))
