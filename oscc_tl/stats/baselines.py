"""What can be scored without looking at the tissue's structure."""

import numpy as np
from sklearn.neighbors import KDTree
from sklearn.preprocessing import StandardScaler


def baseline_predictions(
    train_colour: np.ndarray, train_labels: np.ndarray, colour: np.ndarray
) -> dict[str, np.ndarray]:
    """Class numbers from the nearest training image by colour, and from the largest class.

    A colour is a row of six numbers: each channel's mean and standard deviation. They are
    standardised, or the means would outweigh the deviations.
    """
    scale = StandardScaler().fit(train_colour).transform
    nearest = KDTree(scale(train_colour)).query(scale(colour), return_distance=False)[:, 0]
    majority = np.full(len(colour), np.bincount(train_labels).argmax())
    return {"majority": majority, "colour": train_labels[nearest]}
