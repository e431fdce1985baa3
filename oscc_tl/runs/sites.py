"""How well a run's vectors alone tell the hospital or scanner, in patients held out."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.preprocessing import scale

from oscc_tl.data.column_kinds import names_codes, names_people
from oscc_tl.data.no_value import without_value
from oscc_tl.runs.arrays import read_arrays
from oscc_tl.runs.names import VECTORS, fold_folder
from oscc_tl.runs.predictions import read_split
from oscc_tl.storage.names import identity
from oscc_tl.storage.owners import owners_of

# A site needs a patient in each.
FOLDS = 3
_MOST_ROWS = 3000


class Revealed(NamedTuple):
    column: str
    sites: int
    balanced_accuracy: float


def sites_revealed(folder: Path) -> list[Revealed]:
    """Folds that fine-tune each have their own vectors, and the first speaks for them."""
    folder = folder if (folder / VECTORS).exists() else fold_folder(folder, 0)
    if not (folder / VECTORS).exists():
        return []
    table = read_split(folder)
    if not (columns := [name for name in table if names_codes(name) and not names_people(name)]):
        return []
    stored = read_arrays(folder / VECTORS)
    sample = np.random.default_rng(0).permutation(len(stored["rows"]))[:_MOST_ROWS]
    table = table.iloc[stored["rows"][sample]].reset_index(drop=True)
    found = (_revealed(table, name, stored["features"][sample]) for name in columns)
    return [each for each in found if each]


def _revealed(table: pd.DataFrame, column: str, vectors: np.ndarray) -> Revealed | None:
    rows = pd.DataFrame({"site": table[column].map(identity), "owner": owners_of(table)})
    rows = rows[~without_value(table[column])]
    # A patient's turn among those of their first site is their fold.
    patients = rows.drop_duplicates("owner").set_index("owner")
    rows = rows.assign(fold=rows["owner"].map(patients.groupby("site").cumcount() % FOLDS))
    rows = rows[rows.groupby("site")["fold"].transform("nunique") == FOLDS]
    if (sites := rows["site"].nunique()) < 2:
        return None
    truth, x = pd.factorize(rows["site"])[0], scale(vectors[rows.index].astype(float))
    ridge = RidgeClassifier(x.shape[1], class_weight="balanced")
    guessed = cross_val_predict(ridge, x, truth, cv=PredefinedSplit(rows["fold"]))
    return Revealed(column, sites, balanced_accuracy_score(truth, guessed))
