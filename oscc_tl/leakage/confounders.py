"""Confounders: columns, such as the hospital or scanner, that tell the label across a split."""

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from oscc_tl.messages.notices import Notice, notice
from oscc_tl.storage.names import identity
from oscc_tl.storage.owners import owners_of

# What the package itself puts in a manifest to say which tile is which.
_BOOKKEEPING = {"_name", "path", "label", "group", "digest", "split", "fold"}
_BOOKKEEPING |= {"x", "y", "side", "tissue", "tiles", "patient", "kept_together"}
_MOST_VALUES = 1000
# A shortcut is worth a warning once it has come this share of the way from chance to perfect.
SHORTCUT_GAIN = 0.25
# Of many columns and few patients, one would otherwise fit by chance.
_SIGNIFICANCE = 0.01


def confounder_warnings(table: pd.DataFrame, places: pd.Series) -> list[Notice]:
    """`places` is each row's split or fold. A group counts once for each value and label."""
    unit = owners_of(table)
    warnings = []
    for column in (name for name in table if name not in _BOOKKEEPING):
        values = table[column].unique()
        if not 1 < len(values) <= _MOST_VALUES:
            continue
        value = table[column].map({value: identity(value) for value in values})
        cases = pd.DataFrame({"value": value, "label": table["label"], "place": places})
        cases = cases.assign(unit=unit)[table[column] != ""].drop_duplicates()
        if (score := _score_across(cases)) is None:
            continue
        separable = cases.groupby("label")["value"].nunique().max() > 1
        code, chance = (
            "confounder" if separable else "inseparable_confounder",
            1 / cases["label"].nunique(),
        )
        warnings.append(notice(code, column=column, score=score, chance=chance))
    return warnings


def _score_across(cases: pd.DataFrame) -> float | None:
    """Of guessing each label from the same value's cases in other places. None if it is poor."""
    (value, values), (label, labels) = pd.factorize(cases["value"]), pd.factorize(cases["label"])
    if len(values) < 2 or len(labels) < 2:
        return None

    def count(rows: np.ndarray) -> np.ndarray:
        counts = np.zeros((len(values), len(labels)))
        np.add.at(counts, (value[rows], label[rows]), 1)
        return counts

    total = count(np.arange(len(cases)))
    expected = np.outer(total.sum(1), total.sum(0)) / len(cases)
    chi_squared = ((total - expected) ** 2 / expected).sum()
    if chdtrc((len(values) - 1) * (len(labels) - 1), chi_squared) > _SIGNIFICANCE:
        return None
    right = np.zeros(len(labels))
    for rows in cases.groupby("place").indices.values():
        here = count(rows)
        elsewhere = (total - here) / total.sum(0)
        # A value not seen elsewhere ties all classes, and so scores chance.
        best = elsewhere == elsewhere.max(1, keepdims=True)
        right += (here * best / best.sum(1, keepdims=True)).sum(0)
    score, chance = float((right / total.sum(0)).mean()), 1 / len(labels)
    return score if score > chance + SHORTCUT_GAIN * (1 - chance) else None
