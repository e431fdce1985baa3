"""Who is writing a place: one process alone, or several that share it.

The system frees the lock of a killed process, and the next one removes its file. Where a file
system has no locks, as a cluster's often does not, the file itself is the lock.
"""

import os
import tempfile
import threading
import uuid
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import filelock

from oscc_tl.messages.errors import UserError
from oscc_tl.outputs.place import PREFIX, Place

FOREVER = -1.0
# Those who share a place hold its door only in passing. Whoever holds it longer is alone in it.
DOOR_SECONDS = 10.0
# Nobody can ask another machine whether a holder lives, so a holder keeps touching its file.
ABANDONED_SECONDS = 120.0

warnings.filterwarnings("ignore", category=filelock.SoftFileLockLifetimeWarning)


def _has_locks(folder: Path) -> bool:
    with tempfile.TemporaryFile(dir=folder, prefix=PREFIX) as file:
        try:
            filelock.lock_descriptor(file.fileno())
        except OSError:
            return False
    return True


def _lock_at(path: Path) -> filelock.BaseFileLock:
    if _has_locks(path.parent):
        return filelock.FileLock(path)
    return filelock.SoftFileLock(path, lifetime=ABANDONED_SECONDS)


def _keep_touching(path: Path, released: threading.Event) -> None:
    while not released.wait(ABANDONED_SECONDS / 10):
        with suppress(OSError):
            os.utime(path)


@contextmanager
def attempt(path: Path, seconds: float = 0) -> Iterator[bool]:
    """Hold the lock `path` if it comes free in time, and say whether it did."""
    lock, released = _lock_at(path), threading.Event()
    with suppress(filelock.Timeout):
        lock.acquire(timeout=seconds)
    if lock.is_locked and isinstance(lock, filelock.SoftFileLock):
        threading.Thread(target=_keep_touching, args=(path, released), daemon=True).start()
    try:
        yield lock.is_locked
    finally:
        released.set()
        if lock.is_locked and not isinstance(lock, filelock.SoftFileLock):
            # Windows refuses while it is open, and there the lock removes it itself.
            with suppress(OSError):
                path.unlink()
        lock.release()


def _busy(place: Place, shown: Path) -> UserError:
    text = f"Another process is writing {shown}. Wait for it, or choose another --out."
    if not _has_locks(place.folder):
        text += f" If it was killed on another machine, wait {ABANDONED_SECONDS:.0f} seconds."
    return UserError(text)


def _is_shared(place: Place) -> bool:
    start, alive = place.hidden(".sharer-").name, False
    for path in [path for path in place.folder.iterdir() if path.name.startswith(start)]:
        with attempt(path) as free:
            alive |= not free
    return alive


@contextmanager
def held(place: Place, shown: Path, shared: bool, tidy: Callable[[], None]) -> Iterator[None]:
    """Keep other writers out. The first to come and the last to go call `tidy`."""
    door, patience = place.hidden(".lock"), DOOR_SECONDS if shared else 0
    with ExitStack() as staying:
        with ExitStack() as passing:
            if not (passing if shared else staying).enter_context(attempt(door, patience)):
                raise _busy(place, shown)
            if not _is_shared(place):
                tidy()
            elif not shared:
                raise _busy(place, shown)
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
