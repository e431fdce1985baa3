"""A file's pixels as JPEG: the pieces of a zoomable image, and small pictures."""

import io
import threading
from collections.abc import Callable
from contextlib import nullcontext
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from oscc_tl.images.slides import Scene, open_scene
from oscc_tl.images.tiling import Box
from oscc_tl.terminal.errors import UserError

PIECE = 256
_SMALL = 224
_OPEN_SCENES = 3
# A slide without small levels reads such a piece on all cores, so one at a time is enough.
_WIDE_SHRINK = 16


def jpeg(pixels: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    # Nuclei are told by their colour, so it keeps its full resolution.
    Image.fromarray(pixels).save(buffer, "JPEG", quality=90, subsampling=0)
    return buffer.getvalue()


class Pictures:
    """Files are asked for by row, so none that the run does not name can be."""

    def __init__(self, paths: pd.Series, scale_of: Callable[[int, str], float | None]) -> None:
        self._paths, self._scale_of = paths, scale_of
        self._opening, self._reading_wide = threading.Lock(), threading.Lock()
        self._kept = lru_cache(_OPEN_SCENES)(self._open)

    def _open(self, file: int) -> Scene:
        path = self._paths.iloc[file]
        if not path:
            raise UserError("This case came as a bag of vectors, which holds no pixels.")
        if not Path(path).exists():
            raise UserError(
                f"There is no {path}. If the images have moved, start view again with "
                "--root and their folder."
            )
        return open_scene(path, self._scale_of(file, path))

    def scene(self, file: int) -> Scene:
        with self._opening:
            return self._kept(file)

    def size(self, file: int) -> tuple[int, int]:
        with self._open(file) as scene:
            return scene.size

    def piece(self, file: int, halvings: int, column: int, row: int) -> bytes:
        """One square of the image, after it was halved that many times."""
        scene, shrink = self.scene(file), 2**halvings
        x, y = column * PIECE * shrink, row * PIECE * shrink
        width, height = (
            min(PIECE * shrink, end - at) for end, at in zip(scene.size, (x, y), strict=True)
        )
        piece = np.full((PIECE, PIECE, 3), 255, np.uint8)
        if min(width, height) > 0:
            with self._reading_wide if shrink >= _WIDE_SHRINK else nullcontext():
                pixels = scene.reduced(x, y, width, height, shrink)
            piece[: pixels.shape[0], : pixels.shape[1]] = pixels
        return jpeg(piece)

    def small(self, file: int, box: Box | None) -> bytes:
        """The whole file, or one of its tiles. It does not push the open scenes out."""
        with self._reading_wide, self._open(file) as scene:
            x, y, width, height = box or (0, 0, *scene.size)
            width, height = min(width, scene.size[0]), min(height, scene.size[1])
            return jpeg(scene.reduced(x, y, width, height, max(width, height, _SMALL) / _SMALL))
