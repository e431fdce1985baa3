"""What a comparison of runs has for classes alone: tests of right and wrong, and ROC curves."""

from typing import TYPE_CHECKING, Any

import numpy as np

from oscc_tl.stats.mcnemar import mcnemar_two_models
from oscc_tl.stats.roc import delong_p, mean_roc_curve, roc_band
from oscc_tl.stats.sign_flip import sign_flip_p

if TYPE_CHECKING:
    from oscc_tl.runs.predictions import Predictions


def paired_tests(a: "Predictions", b: "Predictions", at_risk: int | None) -> dict[str, Any]:
    tests: dict[str, Any] = mcnemar_two_models(a.right, b.right)
    tests["sign_flip_p"] = sign_flip_p(a.right, b.right, a.units)
    independent = a.units.max() + 1 == len(a.labels)
    if at_risk is not None and independent and a.target.classes == b.target.classes:
        p = delong_p(a.labels == at_risk, a.answers[:, at_risk], b.answers[:, at_risk])
        if not np.isnan(p):
            tests |= {"auroc_test": "DeLong", "auroc_p": p}
    return tests


def curve(part: "Predictions", at_risk: int | None) -> dict[str, Any]:
    fpr, tpr = mean_roc_curve(part.labels, part.answers, at_risk)
    band = None
    if at_risk is not None:
        band = roc_band(part.labels == at_risk, part.answers[:, at_risk], part.units)
    return {"fpr": fpr, "tpr": tpr, "band": band}
