"""Who is writing a place: one process alone, or several that share it.

The system frees the lock of a killed process, and the next one removes its file.
"""

import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import filelock

from oscc_tl.outputs.place import Place
from oscc_tl.terminal.errors import UserError

FOREVER = -1.0
# Those who share a place hold its door only in passing. Whoever holds it longer is alone in it.
DOOR_SECONDS = 10.0


def _acquire(path: Path, seconds: float) -> filelock.BaseFileLock | None:
    while True:
        lock = filelock.FileLock(path)
        path.touch()
        with suppress(FileNotFoundError):
            before = path.stat().st_ino
            try:
                lock.acquire(timeout=seconds)
            except filelock.Timeout:
                return None
            # The last holder removes the file, and a lock on a removed file keeps nobody out.
            if path.stat().st_ino == before:
                return lock
        lock.release()


@contextmanager
def attempt(path: Path, seconds: float = 0) -> Iterator[bool]:
    """Hold the lock `path` if it comes free in time, and say whether it did."""
    lock = _acquire(path, seconds)
    try:
        yield lock is not None
    finally:
        if lock:
            # Windows refuses while it is open, and there the lock removes it itself.
            with suppress(OSError):
                path.unlink()
            lock.release()


def _is_shared(place: Place) -> bool:
    start, alive = place.hidden(".sharer-").name, False
    for path in [path for path in place.folder.iterdir() if path.name.startswith(start)]:
        with attempt(path) as free:
            alive |= not free
    return alive


@contextmanager
def held(place: Place, shown: Path, shared: bool, tidy: Callable[[], None]) -> Iterator[None]:
    """Keep other writers out. The first to come and the last to go call `tidy`."""
    busy = UserError(f"Another process is writing {shown}. Wait for it, or choose another --out.")
    door, patience = place.hidden(".lock"), DOOR_SECONDS if shared else 0
    with ExitStack() as staying:
        with ExitStack() as passing:
            if not (passing if shared else staying).enter_context(attempt(door, patience)):
                raise busy
            if not _is_shared(place):
                tidy()
            elif not shared:
                raise busy
            if shared:
                staying.enter_context(attempt(place.hidden(f".sharer-{uuid.uuid4().hex}")))
        try:
            yield
        finally:
            # What cannot be tidied now is left to the next command, and hides no error.
            with suppress(OSError):
                if shared:
                    staying.close()
                    if staying.enter_context(attempt(door, patience)) and not _is_shared(place):
                        tidy()
                else:
                    tidy()
