"""Writing files so that a crash or a second run loses nothing."""

import errno
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

import platformdirs

PARTIAL_PREFIX = ".partial-"
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class Watcher(Protocol):
    """What keeps the record of a folder that is filled file by file: see `outputs`."""

    @property
    def scratch(self) -> Path:
        """Where unfinished files lie."""

    def admit(self, path: Path, content: Path) -> None:
        """Record that `content` is about to become `path`, or refuse it."""


_WATCHERS: dict[Path, list[Watcher | None]] = {}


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
def watched(folder: Path, watcher: Watcher | None) -> Iterator[None]:
    """Send every atomic write below `folder` past `watcher`. The innermost folder decides."""
    key = folder.resolve()
    _WATCHERS.setdefault(key, []).append(watcher)
    try:
        yield
    finally:
        _WATCHERS[key].pop()


def watcher_of(path: Path) -> Watcher | None:
    above = (path.parent.resolve() / path.name).parents
    return next((_WATCHERS[folder][-1] for folder in above if _WATCHERS.get(folder)), None)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Make a failure to write an OSError that names `path`, whichever library met it."""
    try:
        yield
    except Exception as error:
        # TensorFlow and HDF5 raise errors of their own that quote the system's.
        codes = (code for code in NO_ROOM if os.strerror(code) in str(error))
        if code := next(codes, None):
            raise OSError(code, os.strerror(code), str(path)) from error
        if isinstance(error, OSError) and not error.filename:
            raise OSError(error.errno, error.strerror or str(error), str(path)) from error
        raise


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary name for a file or folder, which becomes `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    watcher = watcher_of(path)
    # The suffix is kept, since Keras, NumPy and Pillow choose the format by it.
    name = f"{PARTIAL_PREFIX}{os.getpid()}-{uuid.uuid4().hex[:8]}{path.suffix}"
    partial = (watcher.scratch if watcher else path.parent) / name
    try:
        with writing(path):
            yield partial
            if watcher:
                watcher.admit(path, partial)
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
