"""Finding a run's files where they have been moved to."""

import os
from pathlib import Path

import pandas as pd

from oscc_tl.messages.errors import UserError


def below_common_folder(paths: pd.Series) -> tuple[list[str], pd.Series]:
    """The folders that all the paths start with, and the rest of each. Any system's paths."""
    paths = paths.str.replace("\\", "/")
    start = os.path.commonprefix(paths[paths != ""].tolist()).rpartition("/")  # noqa: RUF071
    return start[0].split("/"), paths.str[len(start[0] + start[1]) :]


def missing_among(paths: pd.Series) -> list[str]:
    return [path for path in paths.tolist() if path and not os.path.isfile(path)]  # noqa: PTH113


def located(paths: pd.Series, root: Path | None) -> pd.Series:
    """The paths under `root`, if the files are there.

    All move together: file by file, another patient's picture of the same name could be taken.
    """
    if root is None or (paths == "").all():
        return paths
    if not root.is_dir():
        raise UserError(f"--root {root} is not a folder. Give the folder that holds the images.")
    shared, rest = below_common_folder(paths)
    homes = [root.absolute().joinpath(*shared[cut:]) for cut in range(len(shared) + 1)]
    moved = [(f"{home}/" + rest).where(rest != "", "") for home in homes if home.is_dir()]
    found = [sum(map(os.path.isfile, candidate)) for candidate in moved]
    return moved[found.index(max(found))] if any(found) else paths
