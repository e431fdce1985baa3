"""How well the label can be guessed without looking at the tissue."""

import numpy as np
import pandas as pd
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

from oscc_tl.data.splits import make_folds

_FOLDS = 5
_MIN_IMAGES = 20


def shortcut_scores(
    table: pd.DataFrame, mean_colour: np.ndarray, sizes: np.ndarray, formats: np.ndarray
) -> pd.DataFrame:
    """Pooled balanced accuracy of each shortcut, on random folds and with groups kept whole.

    A score is NaN where there are too few images, classes or groups.
    """
    labels = table["label"].to_numpy(object)
    tree = DecisionTreeClassifier(class_weight="balanced", min_samples_leaf=3, random_state=0)
    shortcuts = {
        "mean colour": (KNeighborsClassifier(1), mean_colour),
        "image size": (tree, sizes),
        "file format": (tree, pd.get_dummies(formats).to_numpy()),
    }
    scores = pd.DataFrame(np.nan, list(shortcuts), ["random", "grouped"])
    if len(table) < _MIN_IMAGES or len(set(labels)) < 2:
        return scores
    plain = table[["label", "digest", "group"]]
    units = (plain["group"] == "").sum() + len(set(plain["group"]) - {""})
    divisions = {"random": plain.assign(group="")}
    if 2 <= units < len(table):
        divisions["grouped"] = plain
    for column, rows in divisions.items():
        count = _FOLDS if column == "random" else min(_FOLDS, units)
        folds = PredefinedSplit(make_folds(rows, count, seed=0))
        for name, (model, features) in shortcuts.items():
            right = cross_val_predict(model, features, labels, cv=folds) == labels
            scores.loc[name, column] = pd.Series(right).groupby(labels).mean().mean()
    return scores
