"""Two tests of one name: between two models, and between one model's two kinds of error."""

from typing import Any

import numpy as np
from statsmodels.stats.contingency_tables import cochrans_q, mcnemar


def _chi2(b: int, c: int, correction: bool) -> tuple[float | None, float]:
    if b + c == 0:
        return None, 1.0
    # statsmodels' correction overshoots at b = c, where there is no difference to shrink.
    result = mcnemar([[0, b], [c, 0]], exact=False, correction=correction and b != c)
    return float(result.statistic), float(result.pvalue)


def mcnemar_one_model(false_positives: int, false_negatives: int) -> dict[str, Any]:
    """Panigrahi et al.'s test of whether errors lean one way: uncorrected χ², 1 d.f."""
    chi2, p = _chi2(false_positives, false_negatives, correction=False)
    return {
        "false_positives": false_positives,
        "false_negatives": false_negatives,
        "chi2": chi2,
        "p": p,
    }


def mcnemar_two_models(right_a: np.ndarray, right_b: np.ndarray) -> dict[str, Any]:
    """Whether two models differ in accuracy, from which of the same images each got right."""
    only_a, only_b = int(np.sum(right_a > right_b)), int(np.sum(right_b > right_a))
    chi2, p = _chi2(only_a, only_b, correction=True)
    return {
        "only_a_right": only_a,
        "only_b_right": only_b,
        "mcnemar_exact_p": float(mcnemar([[0, only_a], [only_b, 0]], exact=True).pvalue),
        "mcnemar_chi2": chi2,
        "mcnemar_chi2_p": p,
    }


def cochran_q(right: np.ndarray) -> dict[str, Any]:
    """Whether any of several models differ in accuracy. `right` is images × models."""
    degrees = right.shape[1] - 1
    if (right == right[:, :1]).all():
        return {"q": None, "degrees_of_freedom": degrees, "p": 1.0}
    result = cochrans_q(right.astype(int))
    return {"q": float(result.statistic), "degrees_of_freedom": degrees, "p": float(result.pvalue)}
