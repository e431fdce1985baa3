"""Joins the columns to the image by pre-validation (Tibshirani and Efron 2002).

The image's logits enter as one more term, and only where its model had not seen the patient. So
the image's penalty never shrinks the columns, and any kind of image model can be joined.
"""

from typing import Any

import numpy as np
import pandas as pd

from oscc_tl.stats.aggregation import group_means, patients_of
from oscc_tl.stats.outcomes.linear import fit_linear
from oscc_tl.storage.owners import owners_of
from oscc_tl.tasks.calibration import Calibration
from oscc_tl.tasks.clinical.columns import codes_of, fit_columns
from oscc_tl.tasks.clinical.model import Clinical, Weights, terms_of
from oscc_tl.tasks.task import Task

# As a prior with an SD of 1 on each term. It matters only where a value has few patients.
_PENALTY = 1.0
_FOLDS = 5


def fit_clinical(
    task: Task, table: pd.DataFrame, rows: np.ndarray, logits: np.ndarray
) -> tuple[Clinical, np.ndarray, np.ndarray]:
    """From the training rows, and from the `rows` that have unseen `logits`.

    Also gives those rows' logits from both and from the columns alone, to calibrate on. Each is
    from a fit without that patient.
    """
    columns = fit_columns(task.settings.clinical, table)
    used = np.union1d(np.flatnonzero(table["split"] == "train"), rows).astype(int)
    cohort, scored = table.iloc[used], np.searchsorted(used, rows)
    truth, terms = task.truth(cohort), terms_of(columns, codes_of(columns, cohort))
    # Numbered by content, so that neither paths nor the order of rows matter.
    units = pd.factorize(cohort["digest"].groupby(owners_of(cohort)).transform("min"), sort=True)[0]
    first, patient = patients_of(units, truth)
    x, y = group_means(terms, patient), truth[first]
    # A patient without such logits gets the mean, and so teaches only the columns' weights.
    image, centre = np.zeros((len(first), task.width)), np.zeros(task.width)
    if len(rows):
        known, among = np.unique(patient[scored], return_inverse=True)
        means = group_means(logits, among)
        image[known] = means - (centre := means.mean(axis=0))

    def fitted(kept: np.ndarray, with_image: bool) -> Weights:
        loss, own = task.likelihood(y[kept]), image[kept, :, None] if with_image else None
        kernel, bias, slopes = fit_linear(loss, x[kept], task.width, _PENALTY, own)
        slope = slopes.sum()
        return Weights(kernel=kernel.tolist(), bias=(bias - slope * centre).tolist(), slope=slope)

    fold, unseen = units[first] % _FOLDS, np.zeros((2, *logits.shape))
    for number in np.unique(fold[patient[scored]]):
        held = fold[patient[scored]] == number
        for side, with_image in zip(unseen, (True, False), strict=True):
            weights = fitted(fold != number, with_image)
            side[held] = weights.logits(terms[scored[held]], logits[held])
    model = Clinical(columns=columns, both=fitted(fold >= 0, True), alone=fitted(fold >= 0, False))
    return model, unseen[0], unseen[1]


def joined(
    task: Task, fit: Calibration, rows: pd.DataFrame, logits: np.ndarray
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """From the head's logits: the joint ones, and those of each part alone."""
    if not (model := fit.clinical):
        return logits, {}
    terms = terms_of(model.columns, codes_of(model.columns, rows))
    image = task.in_unit_of(fit).logits_of(task.answers(logits, fit.of_image))
    both, alone = (w.logits(terms, image).astype("float32") for w in (model.both, model.alone))
    return both, {"clinical": alone, "image": logits}


def joint_answers(task: Task, fit: Calibration, image: Any, codes: Any, ops: Any = np) -> Any:
    """What an export gives, from the answers of the image alone."""
    assert fit.clinical
    terms = terms_of(fit.clinical.columns, codes, ops)
    logits = task.in_unit_of(fit).logits_of(image, ops)
    return task.answers(fit.clinical.both.logits(terms, logits, ops), fit, ops)
