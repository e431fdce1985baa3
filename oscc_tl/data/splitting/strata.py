"""What splits keep balanced where the answer is a number or survival, in place of classes."""

from typing import Protocol

import numpy as np
import pandas as pd

OF_NUMBERS = ["low", "middle", "high"]
OF_SURVIVAL = ["early event", "late event", "censored"]


class StrataSettings(Protocol):
    number_column: str | None
    time_column: tuple[str, ...]
    blind_to_test: bool


def with_own_strata(rows: pd.DataFrame, settings: StrataSettings) -> pd.DataFrame:
    """Cut among these rows alone, so that no other patient's truth has a say in their division."""
    if not (settings.blind_to_test and (settings.number_column or settings.time_column)):
        return rows
    return rows.assign(label=(of_numbers if settings.number_column else of_survival)(rows))


def of_numbers(rows: pd.DataFrame) -> np.ndarray:
    numbers = rows["number"].astype(float)
    return np.take(OF_NUMBERS, (3 * (numbers.rank() - 0.5) // len(numbers)).astype(int))


def of_survival(rows: pd.DataFrame) -> np.ndarray:
    time, event = rows["time"].astype(float), rows["event"].astype(int)
    return np.take(OF_SURVIVAL, np.where(event, time > time[event > 0].median(), 2))
