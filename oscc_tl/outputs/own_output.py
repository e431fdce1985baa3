"""Our own output inside a folder of data is not data."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from oscc_tl.outputs.place import PREFIX, RECORD_SUFFIX, Place, is_record


def _keys(folder: Path) -> Iterator[str]:
    for name in os.listdir(folder):  # noqa: PTH208 - it may hold 100,000 tiles
        if is_record(name):
            yield name.removeprefix(PREFIX).removesuffix(RECORD_SUFFIX)
        elif name == "run.json":
            yield "run"


def _own_files(folder: Path) -> set[Path]:
    return {folder / name for key in set(_keys(folder)) for name in Place(folder, key).files()}


def without_own_output(root: Path, paths: Iterable[Path]) -> list[Path]:
    """The `paths`, found under `root`, that no command of ours wrote.

    If `root` is itself an output, such as that of `embed`, and holds nothing else, it was meant.
    """
    paths = list(paths)
    inner: set[Path] = set()
    for folder in {path.parent for path in paths}:
        while folder not in inner and folder != root and folder != folder.parent:
            inner.add(folder)
            folder = folder.parent
    below = set().union(*map(_own_files, inner))
    paths = [path for path in paths if path not in below]
    at_root = _own_files(root)
    return [path for path in paths if path not in at_root] or paths
