"""The files in and beside a run's folder, or beside `predict`'s table."""

from pathlib import Path

import numpy as np
import pandas as pd

from oscc_tl.messages.errors import UserError
from oscc_tl.runs.arrays import read_arrays
from oscc_tl.runs.names import DETAILS, VECTORS
from oscc_tl.storage.tables import read_table


def stored_vectors(folder: Path) -> pd.DataFrame | None:
    """Indexed by their rows in the folder's split.csv."""
    if not (folder / VECTORS).is_file():
        return None
    stored = read_arrays(folder / VECTORS)
    return pd.DataFrame(stored["features"].astype(np.float32), stored["rows"])


def beside(scores: Path, word: str) -> Path:
    return scores.with_name(f"{scores.stem}_{word}")


def details_folder(source: Path) -> Path:
    return source if source.is_dir() else beside(source, "files")


def stored_table(path: Path, *needed: str) -> pd.DataFrame:
    try:
        table = read_table(path)
    except (ValueError, TypeError):
        table = pd.DataFrame()
    if table.empty or not set(needed) <= set(table):
        raise UserError(
            f"{path} is not a table of results as oscc_tl wrote it. Give the --out of train, "
            "evaluate or predict, or restore the file from a copy."
        )
    return table


def stored_details(source: Path) -> dict[str, np.ndarray]:
    path = details_folder(source) / DETAILS
    return read_arrays(path) if path.exists() else {}
