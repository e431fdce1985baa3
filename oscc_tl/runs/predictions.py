"""A run's images: split.csv, and the held-out ones in predictions.csv and details.npz."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from oscc_tl.runs.arrays import read_arrays, write_arrays
from oscc_tl.runs.names import DETAILS, PREDICTIONS, SPLIT
from oscc_tl.runs.record import read_record
from oscc_tl.runs.upgrades import upgraded_details
from oscc_tl.stats.scores import unit_numbers
from oscc_tl.storage.tables import read_table, write_table
from oscc_tl.targets.calibration import Calibration
from oscc_tl.targets.clinical.fitting import joined
from oscc_tl.targets.target import Target
from oscc_tl.terminal.errors import UserError

# No column of a user's begins with a space.
_REPEAT = " repeat"
_FIRST_COLUMNS = ["path", "label", "group", "split"]
_BASELINE, _ALONE, _SHIFTED = "baseline_", "alone_", "shifted_"


@dataclass
class Predictions:
    """What models say of some cases. `train`, `evaluate` and `predict` all end in this table."""

    target: Target
    # Text: path, label, group and split, each "" if there is none, then any other columns.
    rows: pd.DataFrame
    logits: np.ndarray
    # Pooled folds each keep their own calibration. Each row has the number of its own.
    calibrations: list[Calibration]
    calibrated_by: np.ndarray
    # What simpler rules say of the same rows.
    baselines: dict[str, np.ndarray] = field(default_factory=dict)
    # With clinical columns, the logits of each part of the model.
    alone: dict[str, np.ndarray] = field(default_factory=dict)
    # The logits under each simulated shift. Rows outside its sample have NaN.
    shifted: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        target: Target,
        rows: pd.DataFrame,
        logits: np.ndarray,
        calibration: Calibration,
        baselines: Mapping[str, np.ndarray] | None = None,
    ) -> "Predictions":
        """Of one model, from its head's logits."""
        rows = rows.reset_index(drop=True).assign(
            **{c: "" for c in _FIRST_COLUMNS if c not in rows}
        )
        rows, first = rows.astype(object).fillna("").astype(str), np.zeros(len(rows), int)
        logits = np.asarray(logits, np.float32).reshape(len(rows), target.width)
        logits, alone = joined(target, calibration, rows, logits)
        return cls(target, rows, logits, [calibration], first, dict(baselines or {}), alone)

    @classmethod
    def of_tiles(cls, target: Target, logits: np.ndarray, fit: Calibration) -> "Predictions":
        """Of the image alone, for rows of which nothing else is known."""
        return cls.of(target, pd.DataFrame(index=range(len(logits))), logits, fit.of_image)

    def by_part(self, name: str) -> "Predictions":
        """What the image alone, or the clinical columns alone, say of the same rows."""
        fits = [fit.alone[name] for fit in self.calibrations]
        return Predictions(self.target, self.rows, self.alone[name], fits, self.calibrated_by)

    def each(self, work: Callable[[np.ndarray, Calibration], Any], values: np.ndarray) -> Any:
        """An array or a table, from each row's `values` under its own calibration."""
        numbers = np.unique(self.calibrated_by) if len(values) else [0]
        parts = [work(values[self.calibrated_by == n], self.calibrations[n]) for n in numbers]
        order = np.argsort(np.argsort(self.calibrated_by, kind="stable"))
        if isinstance(parts[0], dict):
            return pd.concat(map(pd.DataFrame, parts)).iloc[order].reset_index(drop=True)
        return np.concatenate(parts)[order]

    def fitted(self, name: str) -> np.ndarray:
        """One number of each row's calibration, or NaN."""
        return np.array([getattr(c, name) for c in self.calibrations], float)[self.calibrated_by]

    @cached_property
    def labels(self) -> np.ndarray:
        """The truth."""
        return self.target.truth(self.rows)

    @cached_property
    def answers(self) -> np.ndarray:
        return self.each(self.target.answers, self.logits)

    @cached_property
    def calls(self) -> np.ndarray:
        return self.each(self.target.calls, self.answers)

    @cached_property
    def units(self) -> np.ndarray:
        return unit_numbers(self.column("group"))

    @property
    def right(self) -> np.ndarray:
        return self.calls == self.labels

    def table(self) -> pd.DataFrame:
        """The answers' columns."""
        return self.each(self.target.columns, self.answers)

    def column(self, name: str) -> np.ndarray:
        return self.rows[name].to_numpy(dtype=str)

    @property
    def repeats(self) -> np.ndarray | None:
        """After `join_repeats`, the number of each row's training."""
        return self.rows[_REPEAT].to_numpy(int) if _REPEAT in self.rows else None

    def take(self, chosen: np.ndarray) -> "Predictions":
        """The rows picked by a mask or by their numbers."""
        return replace(
            self,
            rows=self.rows.iloc[chosen].reset_index(drop=True),
            logits=self.logits[chosen],
            calibrated_by=self.calibrated_by[chosen],
            baselines={name: rule[chosen] for name, rule in self.baselines.items()},
            alone={name: logits[chosen] for name, logits in self.alone.items()},
            shifted={name: logits[chosen] for name, logits in self.shifted.items()},
        )

    def of_split(self, split: str) -> "Predictions":
        return self.take(self.column("split") == split)


@dataclass
class FeatureSample:
    """The network's features for a few images of one model, for the t-SNE plot."""

    features: np.ndarray
    feature_labels: np.ndarray


def join_repeats(parts: Sequence[Predictions]) -> Predictions:
    """Of trainings that differ in their seed, and so in their test sets."""
    return join_predictions(
        [replace(part, rows=part.rows.assign(**{_REPEAT: n})) for n, part in enumerate(parts)]
    )


def join_predictions(parts: list[Predictions]) -> Predictions:
    starts = np.cumsum([0, *(len(part.calibrations) for part in parts)])
    tried = [name for name in parts[0].shifted if all(name in part.shifted for part in parts)]
    return Predictions(
        parts[0].target,
        pd.concat([part.rows for part in parts], ignore_index=True),
        np.concatenate([part.logits for part in parts]),
        [calibration for part in parts for calibration in part.calibrations],
        np.concatenate([part.calibrated_by + n for part, n in zip(parts, starts, strict=False)]),
        {name: np.concatenate([p.baselines[name] for p in parts]) for name in parts[0].baselines},
        {name: np.concatenate([p.alone[name] for p in parts]) for name in parts[0].alone},
        {name: np.concatenate([p.shifted[name] for p in parts]) for name in tried},
    )


def write_predictions(folder: Path, predictions: Predictions, sample: FeatureSample) -> None:
    rows, own = predictions.rows, predictions.table()
    others = [name for name in rows if name not in (*_FIRST_COLUMNS, *own)]
    write_table(folder / PREDICTIONS, rows[_FIRST_COLUMNS].join([own, rows[others]]))
    arrays = {
        "logits": predictions.logits,
        "labels": predictions.labels,
        "calibrations": np.array([fit.model_dump_json() for fit in predictions.calibrations]),
        "calibrated_by": predictions.calibrated_by,
    }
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
    if not path.read_bytes().endswith(b"\n") or not set(_FIRST_COLUMNS) <= set(table):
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
    arrays = upgraded_details(folder, record, table, arrays)
    found = Predictions(
        record.target,
        table,
        arrays["logits"],
        [Calibration(**json.loads(text)) for text in arrays["calibrations"]],
        arrays["calibrated_by"],
        {n.removeprefix(_BASELINE): a for n, a in arrays.items() if n.startswith(_BASELINE)},
        {n.removeprefix(_ALONE): a for n, a in arrays.items() if n.startswith(_ALONE)},
        {n.removeprefix(_SHIFTED): a for n, a in arrays.items() if n.startswith(_SHIFTED)},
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
