"""Writing files so that a crash or a second run loses nothing."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import platformdirs

from oscc_tl.errors import UserError

PARTIAL_PREFIX = ".partial-"


def cache_folder(*parts: str) -> Path:
    """A folder for downloads and scratch data. The variable OSCC_TL_CACHE moves it."""
    folder = Path(os.environ.get("OSCC_TL_CACHE") or platformdirs.user_cache_dir("oscc_tl"), *parts)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary name for a file or folder, which becomes `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # The suffix is kept, since Keras, NumPy and Pillow choose the format by it.
    partial = path.with_name(f"{PARTIAL_PREFIX}{os.getpid()}-{path.name}")
    try:
        yield partial
        if partial.is_dir():
            remove(path)
        partial.replace(path)
    finally:
        remove(partial)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8", errors="backslashreplace")


def write_json(path: Path, content: Any) -> None:
    """Write strict JSON: an undefined number must be None, not NaN."""
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def refuse_existing(path: Path, overwrite: bool) -> None:
    """Stop before any work if the output is a file, or a folder with something in it."""
    taken = any(path.iterdir()) if path.is_dir() else path.exists()
    if taken and not overwrite:
        raise UserError(f"{path} already exists. Choose another --out, or pass --overwrite.")
