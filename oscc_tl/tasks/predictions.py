"""What models say of some cases. `train`, `evaluate` and `predict` all end in this table."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from oscc_tl.stats.scores import unit_numbers
from oscc_tl.tasks.calibration import Calibration
from oscc_tl.tasks.joint_model import joined
from oscc_tl.tasks.task import Task

# No column of a user's begins with a space.
_REPEAT = " repeat"
FIRST_COLUMNS = ["path", "label", "group", "split"]


@dataclass
class Predictions:
    task: Task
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
    # Where the model outlines, each row's areas: by the class that was given, then by the model's.
    overlaps: np.ndarray | None = None

    @classmethod
    def of(
        cls,
        task: Task,
        rows: pd.DataFrame,
        logits: np.ndarray,
        calibration: Calibration,
        baselines: Mapping[str, np.ndarray] | None = None,
    ) -> "Predictions":
        """Of one model, from its head's logits."""
        rows = rows.reset_index(drop=True).assign(**{c: "" for c in FIRST_COLUMNS if c not in rows})
        rows, first = rows.astype(object).fillna("").astype(str), np.zeros(len(rows), int)
        logits = np.asarray(logits, np.float32).reshape(len(rows), task.width)
        logits, alone = joined(task, calibration, rows, logits)
        return cls(task, rows, logits, [calibration], first, dict(baselines or {}), alone)

    @classmethod
    def of_tiles(cls, task: Task, logits: np.ndarray, fit: Calibration) -> "Predictions":
        """Of the image alone, for rows of which nothing else is known."""
        return cls.of(task, pd.DataFrame(index=range(len(logits))), logits, fit.of_image)

    def by_part(self, name: str) -> "Predictions":
        """What the image alone, or the clinical columns alone, say of the same rows."""
        fits = [fit.alone[name] for fit in self.calibrations]
        return Predictions(self.task, self.rows, self.alone[name], fits, self.calibrated_by)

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
        return self.task.truth(self.rows)

    @cached_property
    def answers(self) -> np.ndarray:
        return self.each(self.task.answers, self.logits)

    @cached_property
    def calls(self) -> np.ndarray:
        return self.each(self.task.calls, self.answers)

    @cached_property
    def units(self) -> np.ndarray:
        return unit_numbers(self.column("group"))

    @property
    def right(self) -> np.ndarray:
        return self.calls == self.labels

    def table(self) -> pd.DataFrame:
        """The answers' columns."""
        return self.each(self.task.columns, self.answers)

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
            overlaps=None if self.overlaps is None else self.overlaps[chosen],
        )

    def of_split(self, split: str) -> "Predictions":
        return self.take(self.column("split") == split)


def join_repeats(parts: Sequence[Predictions]) -> Predictions:
    """Of trainings that differ in their seed, and so in their test sets."""
    return join_predictions(
        [replace(part, rows=part.rows.assign(**{_REPEAT: n})) for n, part in enumerate(parts)]
    )


def join_predictions(parts: list[Predictions]) -> Predictions:
    starts = np.cumsum([0, *(len(part.calibrations) for part in parts)])
    overlaps = [part.overlaps for part in parts if part.overlaps is not None]
    tried = [name for name in parts[0].shifted if all(name in part.shifted for part in parts)]
    return Predictions(
        parts[0].task,
        pd.concat([part.rows for part in parts], ignore_index=True),
        np.concatenate([part.logits for part in parts]),
        [calibration for part in parts for calibration in part.calibrations],
        np.concatenate([part.calibrated_by + n for part, n in zip(parts, starts, strict=False)]),
        {name: np.concatenate([p.baselines[name] for p in parts]) for name in parts[0].baselines},
        {name: np.concatenate([p.alone[name] for p in parts]) for name in parts[0].alone},
        {name: np.concatenate([p.shifted[name] for p in parts]) for name in tried},
        np.concatenate(overlaps) if overlaps else None,
    )
