"""Subgroups from a column of text, where a measurement such as age is cut into ranges."""

import re
from collections.abc import Iterable

import numpy as np

from oscc_tl.data.column_kinds import names_codes, number_in

_CODE = re.compile(r"0\d+|\d+[A-Z]\w*|[A-Z]+\d\w*")
_ID = re.compile(r"(\b|_)id\b", re.I)
_MOST_CATEGORIES = 10
_RANGES = 4


def holds_codes(column: str, texts: Iterable[str]) -> bool:
    """Whether a column's numbers name things, such as hospitals 05, 18 and 4B."""
    return names_codes(column) or bool(_ID.search(column)) or any(map(_CODE.fullmatch, texts))


def subgroup_names(cells: np.ndarray, units: np.ndarray | None) -> dict[str, str]:
    """The subgroup of each distinct cell, in the order in which to list them.

    Given units, numbers are cut into quarters of them if there are many, or if most units have
    their own. Other text among the numbers, such as "unknown", stays a subgroup of its own.
    """
    texts, which = np.unique(cells, return_inverse=True)
    numbers = np.array([number_in(text) for text in texts])
    # After the numbers, shorter first, so that 40x precedes 100x.
    order = np.lexsort(([len(text) * text[:1].isdigit() for text in texts], numbers))
    names = {str(text): str(text) for text in texts[order]}
    if units is None:
        return names
    numeric = np.isfinite(numbers)
    distinct = len(set(numbers[numeric]))
    most = np.clip(len(set(units[numeric[which]])) / 2, _RANGES, _MOST_CATEGORIES)
    if distinct <= most or distinct <= (~numeric).sum():
        return names
    # Each unit counts once for each value that it has.
    held = numbers[np.unique(np.column_stack([which, units]), axis=0)[:, 0]]
    shares = np.arange(1, _RANGES) / _RANGES
    ranges = np.searchsorted(np.quantile(held[np.isfinite(held)], shares), numbers)
    for number in np.unique(ranges[numeric]):
        members = order[(numeric & (ranges == number))[order]]
        ends = dict.fromkeys(f"{value:.10g}" for value in numbers[members[[0, -1]]])
        names |= dict.fromkeys(map(str, texts[members]), " to ".join(ends))
    return names
