"""Places on a slide. One with unscanned margins has two corners to count them from."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

# QuPath counts from the scanned area's corner, as a `Scene` does. OpenSlide counts from the
# file's, and so do CLAM, TRIDENT, ASAP and ImageScope.
Origin = Literal["scanned area", "file"]


@dataclass(frozen=True)
class Positions:
    # Rows of x and y, in full-resolution pixels.
    points: np.ndarray
    origin: Origin
    # Where the scanned area's corner lies in the file: a scene's `origin`.
    margin: tuple[int, int] = (0, 0)

    def counted_from(self, origin: Origin) -> np.ndarray:
        if origin == self.origin:
            return self.points
        return self.points + np.multiply(self.margin, 1 if origin == "file" else -1)
