"""predictions.csv and details.npz: every held-out image, with what is needed to score it again."""

from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from oscc_tl.errors import UserError
from oscc_tl.runs.arrays import read_arrays, write_arrays
from oscc_tl.stats.calibration import probabilities_of
from oscc_tl.stats.conformal import conformal_sets
from oscc_tl.tables import read_table, write_table

_FIRST_COLUMNS = ["path", "label", "group", "split"]


@dataclass
class Predictions:
    """One entry for each image in every field. Pooled folds each keep their own calibration."""

    rows: pd.DataFrame
    labels: np.ndarray
    logits: np.ndarray
    temperature: np.ndarray
    # NaN where none was fitted.
    threshold: np.ndarray
    conformal_quantile: np.ndarray
    colour_baseline: np.ndarray
    majority_baseline: np.ndarray

    @cached_property
    def probabilities(self) -> np.ndarray:
        return probabilities_of(self.logits, self.temperature)

    @property
    def right(self) -> np.ndarray:
        return self.probabilities.argmax(axis=1) == self.labels

    def column(self, name: str) -> np.ndarray:
        return self.rows[name].to_numpy(dtype=str)

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: getattr(self, name) for name in _ARRAYS}

    def take(self, chosen: np.ndarray) -> "Predictions":
        """The images picked by a mask or by row numbers."""
        arrays = {name: values[chosen] for name, values in self.arrays().items()}
        return Predictions(self.rows.iloc[chosen].reset_index(drop=True), **arrays)

    def of_split(self, split: str) -> "Predictions":
        return self.take(self.column("split") == split)


_ARRAYS = [field.name for field in fields(Predictions) if field.name != "rows"]


@dataclass
class FeatureSample:
    """The network's features for a few images of one model, for the t-SNE plot."""

    features: np.ndarray
    feature_labels: np.ndarray


def join_predictions(parts: list[Predictions]) -> Predictions:
    arrays = {name: np.concatenate([getattr(part, name) for part in parts]) for name in _ARRAYS}
    return Predictions(pd.concat([part.rows for part in parts], ignore_index=True), **arrays)


def set_names(sets: np.ndarray, classes: list[str]) -> list[str]:
    """Each conformal set as one cell: its classes, joined by |."""
    names = np.array(classes)
    return ["|".join(names[members]) for members in sets]


def _own_columns(classes: list[str]) -> list[str]:
    return ["predicted", "confidence", *(f"p_{name}" for name in classes), "conformal_set"]


def write_predictions(
    folder: Path, classes: list[str], predictions: Predictions, sample: FeatureSample
) -> None:
    probabilities, own = predictions.probabilities, _own_columns(classes)
    values = [
        np.array(classes)[probabilities.argmax(axis=1)],
        probabilities.max(axis=1),
        *probabilities.T,
        set_names(conformal_sets(probabilities, predictions.conformal_quantile), classes),
    ]
    scores = pd.DataFrame(dict(zip(own, values, strict=True)))
    table = pd.concat([predictions.rows, scores], axis=1)
    first = [*_FIRST_COLUMNS, *own[:-1], "digest", own[-1]]
    write_table(folder / "predictions.csv", table[first + [c for c in table if c not in first]])
    write_arrays(folder / "details.npz", predictions.arrays() | vars(sample))


def _read_details(folder: Path, names: list[str]) -> dict[str, np.ndarray]:
    details = read_arrays(folder / "details.npz")
    return {name: details[name] for name in names}


def read_predictions(folder: Path, classes: list[str]) -> Predictions:
    arrays, own = _read_details(folder, _ARRAYS), _own_columns(classes)
    table = read_table(folder / "predictions.csv")
    # The two files are matched by row, so a table that was sorted or cut must not pass.
    expected = probabilities_of(arrays["logits"], arrays["temperature"]).max(axis=1)
    if not (
        {*_FIRST_COLUMNS, *own, "digest"} <= set(table)
        and np.array_equal(table["label"], np.array(classes)[arrays["labels"]])
        and np.allclose(pd.to_numeric(table["confidence"], errors="coerce"), expected, atol=1e-6)
    ):
        raise UserError(
            f"{folder / 'predictions.csv'} was changed after the run. Restore the original."
        )
    return Predictions(table.drop(columns=own), **arrays)


def read_feature_sample(folder: Path) -> FeatureSample:
    return FeatureSample(**_read_details(folder, [field.name for field in fields(FeatureSample)]))
