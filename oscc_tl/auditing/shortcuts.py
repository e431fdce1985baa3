"""How well the label can be guessed without looking at the tissue."""

import warnings
from collections.abc import Mapping

import numpy as np
import pandas as pd
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

from oscc_tl.data.splitting.splits import make_folds

_FOLDS = 5
_MIN_IMAGES = 20


def trial_folds(table: pd.DataFrame) -> pd.Series | None:
    """Up to five new folds that keep groups whole; None if there are not two groups or images."""
    units = (table["group"] == "").sum() + len(set(table["group"]) - {""})
    plain = table[["label", "digest", "group"]]
    return make_folds(plain, min(_FOLDS, units), seed=0, stratify="images") if units > 1 else None


def shortcut_scores(
    table: pd.DataFrame, properties: Mapping[str, np.ndarray], grouped_folds: pd.Series | None
) -> pd.DataFrame:
    """Pooled balanced accuracy of each property, on random folds and with groups kept whole.

    The table's index gives the properties' rows. Too few images, classes or groups score NaN.
    """
    labels = table["label"].to_numpy(object)
    scores = pd.DataFrame(np.nan, list(properties), ["random", "grouped"])
    if len(table) < _MIN_IMAGES or len(set(labels)) < 2:
        return scores
    divisions = {"random": trial_folds(table.assign(group=""))}
    if grouped_folds is not None and table["group"][table["group"] != ""].duplicated().any():
        divisions["grouped"] = grouped_folds
    tree = DecisionTreeClassifier(class_weight="balanced", min_samples_leaf=3, random_state=0)
    for column, folds in divisions.items():
        for name, values in properties.items():
            model = KNeighborsClassifier(1) if name == "mean colour" else tree
            # scikit-learn suspects a regression where classes are many; the audit has its own word.
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                guess = cross_val_predict(
                    model, values[table.index], labels, cv=PredefinedSplit(folds)
                )
            scores.loc[name, column] = pd.Series(guess == labels).groupby(labels).mean().mean()
    return scores
