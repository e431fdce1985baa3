"""Pictures with two labels, and copies or groups on both sides of a split."""

import numpy as np
import pandas as pd

from oscc_tl.leakage.copies import families_of


def under_two_labels(labels: pd.Series, copies: np.ndarray) -> np.ndarray:
    """Which rows show a picture that also appears with another label."""
    family = families_of(len(labels), copies)
    return (labels.groupby(family).transform("nunique") > 1).to_numpy()


def crossing_groups(table: pd.DataFrame, column: str) -> dict[str, list[str]]:
    """The groups that lie in several splits or folds, with those."""
    places = table.loc[table["group"] != "", ["group", column]].drop_duplicates()
    places = places[places["group"].duplicated(keep=False)]
    return {str(name): sorted(map(str, part[column])) for name, part in places.groupby("group")}


def describe_leaks(table: pd.DataFrame, copies: np.ndarray, column: str) -> list[str]:
    """A line for each pair of copies and each group that crosses `column`: split or fold."""
    place, path = table[column].to_numpy(), table["path"].to_numpy()
    lines = [
        f"{path[a]} ({column} {place[a]}) is the same picture as {path[b]} ({column} {place[b]})"
        for a, b in copies
        if place[a] != place[b]
    ]
    return lines + [
        f"the group {group} is in the {column}s {' and '.join(places)}"
        for group, places in crossing_groups(table, column).items()
    ]
