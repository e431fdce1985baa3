"""Nothing is fitted after the probe. A patient's areas are the sums of their files'."""

import numpy as np
import pandas as pd

from oscc_tl.messages.errors import UserError
from oscc_tl.tasks.calibration import Calibration
from oscc_tl.tasks.calibrator import Calibrator
from oscc_tl.tasks.predictions import Predictions
from oscc_tl.tasks.segmentation.metrics import agreement_columns
from oscc_tl.tasks.segmentation.task import Segmentation


def _sums(values: np.ndarray, units: np.ndarray) -> np.ndarray:
    sums = np.zeros((units.max() + 1, *values.shape[1:]))
    np.add.at(sums, units, values)
    return sums


class SegmentationCalibrator(Calibrator[Segmentation]):
    def aggregated(self, part: Predictions, units: np.ndarray) -> np.ndarray:
        return self.task.logits_of(_sums(np.exp(part.logits.astype(np.float64)), units))

    def shares(self, part: Predictions, units: np.ndarray) -> dict[str, np.ndarray]:
        """A patient has an area only if every one of their files has."""
        areas = part.rows.filter([f"area_mm2_{name}" for name in self.task.classes])
        numbers = areas.apply(pd.to_numeric, errors="coerce").to_numpy(float)
        columns = dict(zip(areas, _sums(numbers, units).T, strict=True))
        columns["tiles"] = _sums(part.column("tiles").astype(float), units).astype(int)
        if part.overlaps is not None:
            columns |= agreement_columns(_sums(part.overlaps, units))
        return columns

    def calibrate(self, part: Predictions, cohort: pd.DataFrame) -> Calibration:
        return Calibration()

    def of_folds(self, out_of_fold: Predictions) -> Calibration:
        return Calibration()

    def at_prevalence(self, calibration: Calibration, prevalence: float) -> Calibration:
        raise UserError("--prevalence is for diagnoses, and this run outlines. Leave it out.")
