"""A run's images: split.csv, and the held-out ones in predictions.csv and details.npz."""

import json
from dataclasses import dataclass, fields, replace
from pathlib import Path

import numpy as np
import pandas as pd

from oscc_tl.messages.errors import UserError
from oscc_tl.runs.arrays import read_arrays, write_arrays
from oscc_tl.runs.names import DETAILS, PREDICTIONS, SPLIT
from oscc_tl.runs.record import read_record
from oscc_tl.runs.result_upgrades import upgraded_details
from oscc_tl.storage.tables import read_table, write_table
from oscc_tl.tasks.calibration import Calibration
from oscc_tl.tasks.predictions import FIRST_COLUMNS, Predictions

_BASELINE, _ALONE, _SHIFTED = "baseline_", "alone_", "shifted_"


@dataclass
class FeatureSample:
    """The network's features for a few images of one model, for the t-SNE plot."""

    features: np.ndarray
    feature_labels: np.ndarray


def calibration_arrays(predictions: Predictions) -> dict[str, np.ndarray]:
    fits = [fit.model_dump_json() for fit in predictions.calibrations]
    return {"calibrations": np.array(fits), "calibrated_by": predictions.calibrated_by}


def write_predictions(folder: Path, predictions: Predictions, sample: FeatureSample) -> None:
    rows, own = predictions.rows, predictions.table()
    others = [name for name in rows if name not in (*FIRST_COLUMNS, *own)]
    write_table(folder / PREDICTIONS, rows[FIRST_COLUMNS].join([own, rows[others]]))
    arrays = {"logits": predictions.logits, "labels": predictions.labels}
    arrays |= calibration_arrays(predictions)
    arrays |= {} if predictions.overlaps is None else {"overlaps": predictions.overlaps}
    baselines = {_BASELINE + name: rule for name, rule in predictions.baselines.items()}
    baselines |= {_ALONE + name: logits for name, logits in predictions.alone.items()}
    baselines |= {_SHIFTED + name: logits for name, logits in predictions.shifted.items()}
    write_arrays(folder / DETAILS, arrays | baselines | vars(sample))


def damaged(path: Path) -> UserError:
    return UserError(f"{path} is missing, empty or cut short. Restore it from a copy.")


def _read_whole(path: Path) -> pd.DataFrame:
    """A table that lacks no column and does not end inside a line."""
    try:
        table = read_table(path)
    except (OSError, ValueError, TypeError) as error:
        raise damaged(path) from error
    if not path.read_bytes().endswith(b"\n") or not set(FIRST_COLUMNS) <= set(table):
        raise damaged(path)
    return table


def read_split(folder: Path) -> pd.DataFrame:
    table, counts = _read_whole(folder / SPLIT), read_record(folder).data.counts
    if table["split"].isin(counts).sum() < sum(sum(sizes.values()) for sizes in counts.values()):
        raise damaged(folder / SPLIT)
    return table


def read_predictions(folder: Path) -> Predictions:
    path, record = folder / PREDICTIONS, read_record(folder)
    table, arrays = _read_whole(path), read_arrays(folder / DETAILS)
    if len(table) < len(arrays["labels"]):
        raise damaged(path)
    changed = UserError(f"{path} was changed after the run. Restore the original.")
    if len(table) > len(arrays["labels"]) or "digest" not in table:
        raise changed
    arrays = upgraded_details(folder, record, table, arrays, read_predictions)
    found = Predictions(
        record.task,
        table,
        arrays["logits"],
        [Calibration(**json.loads(text)) for text in arrays["calibrations"]],
        arrays["calibrated_by"],
        {n.removeprefix(_BASELINE): a for n, a in arrays.items() if n.startswith(_BASELINE)},
        {n.removeprefix(_ALONE): a for n, a in arrays.items() if n.startswith(_ALONE)},
        {n.removeprefix(_SHIFTED): a for n, a in arrays.items() if n.startswith(_SHIFTED)},
        arrays.get("overlaps"),
    )
    # The two files are matched by row, so a table that was sorted must not pass.
    own = found.table()
    numbers = own.select_dtypes("number").drop(columns="threshold", errors="ignore")
    stored = table.reindex(columns=numbers.columns).apply(pd.to_numeric, errors="coerce")
    same = np.allclose(stored, numbers, atol=1e-6, equal_nan=True)
    if not (same and np.array_equal(found.labels, arrays["labels"], equal_nan=True)):
        raise changed
    return replace(found, rows=table.drop(columns=own.columns, errors="ignore"))


def read_feature_sample(folder: Path) -> FeatureSample:
    details = read_arrays(folder / DETAILS)
    return FeatureSample(*(details[field.name] for field in fields(FeatureSample)))
