"""The local cases as a run's models saw them, so that any version of the run can answer at once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from oscc_tl.predictor.ensemble import ensemble_logits
from oscc_tl.predictor.pooling import pool_logits
from oscc_tl.stats.outcomes.linear import fit_linear
from oscc_tl.tasks.calibration import Calibration, PictureRule
from oscc_tl.tasks.predictions import Predictions
from oscc_tl.tasks.task import Task
from oscc_tl.terminal.flags import AggregateName

# The SDs of the priors about the parent. Another stain or zoom can move log-odds by several units.
SLOPE_SD, BIAS_SD = 0.5, 2.0


@dataclass(frozen=True)
class Correction:
    """A head's new logits are slope × its old ones + bias + its standardised vector @ kernel."""

    slope: float = 1.0
    bias: np.ndarray | float = 0.0
    kernel: np.ndarray | None = None


@dataclass(frozen=True)
class Version:
    """The parent, or a changed one. The first two have an entry for each of its models."""

    corrections: Sequence[Correction]
    members: Sequence[Calibration]
    calibration: Calibration


def patients_a_row(part: Predictions) -> float:
    """What one row weighs as evidence. A patient counts once for each of their labels."""
    return len(set(zip(part.units, part.rows["label"], strict=True))) / len(part.rows)


@dataclass
class LocalCases:
    task: Task
    rows: pd.DataFrame
    # For each case, models × tiles × width. Only a case that is `summed` up has several tiles.
    logits: Sequence[np.ndarray]
    summed: np.ndarray
    # For each model, the standardised vectors that its head read, if it is to be refitted on them.
    vectors: Sequence[np.ndarray] = ()

    def _of_cases(self, tiles: np.ndarray, rows: np.ndarray, fit: Calibration) -> np.ndarray:
        """From the logits of these rows' tiles, end to end."""
        if not self.summed[rows].any():
            return tiles
        ends = np.cumsum([self.logits[row].shape[1] for row in rows])
        each = [
            pool_logits(self.task, own, fit) if summed else own[0]
            for own, summed in zip(np.split(tiles, ends[:-1]), self.summed[rows], strict=True)
        ]
        return np.array(each)

    def _tiles(self, rows: np.ndarray) -> np.ndarray:
        return np.concatenate([self.logits[row] for row in rows], axis=1)

    def logits_under(self, version: Version, rows: np.ndarray) -> np.ndarray:
        """As the `Predictor` will give them."""
        each = self._tiles(rows)
        for model, change in enumerate(version.corrections):
            each[model] = change.slope * each[model] + change.bias
            if change.kernel is not None:
                each[model] += self.vectors[model][rows] @ change.kernel
        tiles = ensemble_logits(self.task, list(each), version.members)
        return self._of_cases(tiles, rows, version.calibration)

    def predictions(self, version: Version, rows: np.ndarray) -> Predictions:
        logits = self.logits_under(version, rows)
        return Predictions.of(self.task, self.rows.iloc[rows], logits, version.calibration)

    def correction(
        self, model: int, fit: Calibration, rows: np.ndarray, kernel_sd: float
    ) -> Correction:
        """Of one model's head, where no case is summed up. A `kernel_sd` of 0 fits no kernel."""
        raw = self._tiles(rows)[model]
        x = self.vectors[model][rows] if kernel_sd else raw[:, :0]
        return self._likeliest(raw, x, fit, rows, kernel_sd)

    def with_rule(self, version: Version, aggregate: AggregateName, rows: np.ndarray) -> Version:
        """With a rule for large pictures. Its slope and bias follow the pooling.

        Put on the tiles, they would change which of those count, and so the pictures' order.
        """

        def under(rule: PictureRule) -> Version:
            fit = version.calibration.model_copy(update={"for_pictures": rule})
            return replace(version, calibration=fit)

        rows = rows[self.summed[rows]]
        if not len(rows):
            return version
        raw = self.logits_under(under(PictureRule(aggregate=aggregate)), rows)
        found = self._likeliest(raw, raw[:, :0], version.calibration, rows, 0)
        bias = np.ravel(found.bias).tolist()
        return under(PictureRule(aggregate=aggregate, slope=found.slope, bias=bias))

    def _likeliest(
        self, raw: np.ndarray, x: np.ndarray, fit: Calibration, rows: np.ndarray, kernel_sd: float
    ) -> Correction:
        """Of the logits `raw` of these rows, drawn towards none."""
        part = Predictions.of(self.task, self.rows.iloc[rows], raw, fit := fit.of_image)
        given, likelihood = fit.natural(raw), self.task.in_unit_of(fit).likelihood(part.labels)
        # `fit_linear` gives the slope a prior of SD 1, so all else is scaled instead.
        centre, unit = given.mean(axis=0), SLOPE_SD**2
        weight = unit * patients_a_row(part)

        def loss(outputs: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = likelihood(outputs + centre)
            return weight * value, weight * gradient

        mean = x.mean(axis=0)
        size = np.sqrt(x.var(axis=0).sum()) or 1.0
        terms, penalty = (given - centre)[..., None], unit / (kernel_sd or 1) ** 2
        kernel, bias, (slope,) = fit_linear(
            loss, (x - mean) / size, self.task.width, penalty, terms, 1, unit / BIAS_SD**2
        )
        kernel /= size
        bias += (slope - 1) * (fit.natural(np.zeros(1)) - centre) - mean @ kernel
        # Back in the head's own units.
        scale = fit.temperature
        return Correction(float(slope), scale * bias, scale * kernel if kernel_sd else None)
