"""A run's images: split.csv, and the held-out ones in predictions.csv and details.npz."""

from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from oscc_tl.runs.arrays import read_arrays, write_arrays
from oscc_tl.runs.group_fit import refitted, repeated_fit
from oscc_tl.runs.names import DETAILS, PREDICTIONS, SPLIT, fold_folder
from oscc_tl.runs.record import read_record
from oscc_tl.stats.calibration import probabilities_of
from oscc_tl.stats.conformal import conformal_sets
from oscc_tl.stats.scores import unit_numbers
from oscc_tl.storage.tables import read_table, write_table
from oscc_tl.terminal.errors import UserError

_FIRST_COLUMNS = ["path", "label", "group", "split"]
_STORED_BASELINE = "colour_baseline"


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
    # Class numbers from colour alone or, for bags, the probe's probabilities.
    baseline: np.ndarray
    majority_baseline: np.ndarray
    # Records of the calibration of each image's group.
    group_fit: np.ndarray

    @cached_property
    def probabilities(self) -> np.ndarray:
        return probabilities_of(self.logits, self.temperature)

    @cached_property
    def units(self) -> np.ndarray:
        return unit_numbers(self.column("group"))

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


def verdict_columns(
    classes: list[str], probabilities: np.ndarray, quantile: np.ndarray
) -> dict[str, np.ndarray | list[str]]:
    values = [
        np.array(classes)[probabilities.argmax(axis=1)],
        probabilities.max(axis=1),
        *probabilities.T,
        set_names(conformal_sets(probabilities, quantile), classes),
    ]
    return dict(zip(_own_columns(classes), values, strict=True))


def write_predictions(
    folder: Path, classes: list[str], predictions: Predictions, sample: FeatureSample
) -> None:
    own = verdict_columns(classes, predictions.probabilities, predictions.conformal_quantile)
    table = pd.concat([predictions.rows, pd.DataFrame(own)], axis=1)
    *scores, sets = own
    first = [*_FIRST_COLUMNS, *scores, "digest", sets]
    write_table(folder / PREDICTIONS, table[first + [c for c in table if c not in first]])
    arrays = predictions.arrays() | vars(sample)
    arrays[_STORED_BASELINE] = arrays.pop("baseline")
    write_arrays(folder / DETAILS, arrays)


def damaged(path: Path) -> UserError:
    return UserError(f"{path} is missing, empty or cut short. Restore it from a copy.")


def _read_whole(path: Path) -> pd.DataFrame:
    """A table that lacks no column and does not end inside a line."""
    try:
        table = read_table(path)
    except (OSError, ValueError, TypeError) as error:
        raise damaged(path) from error
    if not path.read_bytes().endswith(b"\n") or not set(_FIRST_COLUMNS) <= set(table):
        raise damaged(path)
    return table


def read_split(folder: Path) -> pd.DataFrame:
    table, counts = _read_whole(folder / SPLIT), read_record(folder).data.counts
    if table["split"].isin(counts).sum() < sum(sum(sizes.values()) for sizes in counts.values()):
        raise damaged(folder / SPLIT)
    return table


def read_predictions(folder: Path, classes: list[str]) -> Predictions:
    path, own = folder / PREDICTIONS, _own_columns(classes)
    table, arrays = _read_whole(path), read_arrays(folder / DETAILS)
    if len(table) < len(arrays["labels"]):
        raise damaged(path)
    # The two files are matched by row, so a table that was sorted must not pass.
    probabilities = probabilities_of(arrays["logits"], arrays["temperature"])
    expected = probabilities.max(axis=1)
    if not (
        {*own, "digest"} <= set(table)
        and np.array_equal(table["label"], np.array(classes)[arrays["labels"]])
        and np.allclose(pd.to_numeric(table["confidence"], errors="coerce"), expected, atol=1e-6)
    ):
        raise UserError(f"{path} was changed after the run. Restore the original.")
    arrays["baseline"] = arrays[_STORED_BASELINE]
    if "group_fit" not in arrays:
        arrays["group_fit"] = _fit_of_format_1(folder, table, probabilities)
    return Predictions(table.drop(columns=own), **{name: arrays[name] for name in _ARRAYS})


def _fit_of_format_1(folder: Path, rows: pd.DataFrame, probabilities: np.ndarray) -> np.ndarray:
    """Format 1 fitted nothing for groups, but kept the predictions that it can be fitted on."""
    record = read_record(folder)
    if record.kind != "cross-validation":
        return repeated_fit(refitted(record, rows, probabilities), len(rows))
    folds = [fold_folder(folder, number) for number in range(record.settings.folds or 0)]
    if not all(fold.is_dir() for fold in folds):
        return repeated_fit(None, len(rows))
    return np.concatenate(
        [read_predictions(fold, record.classes).of_split("test").group_fit for fold in folds]
    )


def read_feature_sample(folder: Path) -> FeatureSample:
    details = read_arrays(folder / DETAILS)
    return FeatureSample(*(details[field.name] for field in fields(FeatureSample)))
