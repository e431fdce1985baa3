"""Out-of-distribution detection: flags images that lie far from the nearest training image.

Fine-tuning teaches the features to ignore much that is foreign, so colour is measured too.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial.distance import cdist

from oscc_tl.runs.arrays import read_arrays, write_arrays
from oscc_tl.runs.names import FAMILIAR

REFERENCE_IMAGES = 256
# Of the validation images, each of the two measures passes this share.
PASSED_SHARE = 0.99


@dataclass
class OutOfDistributionDetector:
    """A sample of the training images, and how far from it validation images lie."""

    features: np.ndarray
    colour: np.ndarray
    limits: np.ndarray

    def _distances(self, features: np.ndarray, colour: np.ndarray) -> np.ndarray:
        def directions(vectors: np.ndarray) -> np.ndarray:
            return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)

        cosines = directions(features) @ directions(self.features).T
        spread = np.maximum(self.colour.std(axis=0), 1.0)
        by_colour = cdist(colour / spread, self.colour / spread).min(axis=1)
        return np.column_stack([np.sqrt(np.maximum(2 - 2 * cosines.max(axis=1), 0)), by_colour])

    def fit_limits(self, features: np.ndarray, colour: np.ndarray) -> None:
        distances = self._distances(features, colour)
        self.limits = np.maximum(
            np.quantile(distances, PASSED_SHARE, axis=0, method="higher"), 1e-3
        )

    def novelty(self, features: np.ndarray, colour: np.ndarray) -> np.ndarray:
        """Above 1, an image is further from the training data than validation images are."""
        return (self._distances(features, colour) / self.limits).max(axis=1)

    def averaged(self) -> "OutOfDistributionDetector":
        """With nothing of any one image: distances are from their mean, and so cruder."""
        mean = OutOfDistributionDetector(
            self.features.mean(axis=0)[None], self.colour.mean(axis=0)[None], np.ones(2)
        )
        mean.fit_limits(self.features, self.colour)
        return mean

    def add(self, features: np.ndarray, colour: np.ndarray) -> None:
        """A sample of these becomes familiar too. The limits stay."""
        step = -(-len(features) // REFERENCE_IMAGES)
        self.features = np.concatenate([self.features, features[::step]])
        self.colour = np.concatenate([self.colour, colour[::step]])

    def save(self, folder: Path) -> None:
        write_arrays(folder / FAMILIAR, vars(self))

    @classmethod
    def load(cls, folder: Path) -> "OutOfDistributionDetector":
        return cls(**read_arrays(folder / FAMILIAR))
