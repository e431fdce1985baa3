"""Whose file a row of a table is."""

import pandas as pd


def owners_of(rows: pd.DataFrame) -> pd.Series:
    """A file without a group stands for itself, as it does in the scores."""
    return rows["group"].where(rows["group"] != "", rows["path"])
