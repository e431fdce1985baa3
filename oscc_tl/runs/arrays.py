"""The .npz files of a run. None holds a pickle."""

from collections.abc import Mapping
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from oscc_tl.messages.errors import UserError
from oscc_tl.storage.files import atomic


def write_arrays(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    # NumPy 2.1, which Colab has, would store allow_pickle=False as one more array.
    assert not any(np.asarray(array).dtype.hasobject for array in arrays.values())
    with atomic(path) as partial:
        np.savez(partial, **arrays)  # type: ignore[arg-type]


def read_arrays(path: Path, cure: str = "Restore it from a copy.") -> dict[str, np.ndarray]:
    try:
        with path.open("rb") as file, np.load(file) as stored:
            return dict(stored)
    except (OSError, EOFError, BadZipFile, ValueError) as error:
        raise UserError(f"{path} is missing or damaged. {cure}") from error
