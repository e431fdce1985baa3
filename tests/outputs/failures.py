"""Makes each of a command's writes fail in turn, and checks that its old output stays whole."""

import errno
import itertools
import os
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

from oscc_tl import UserError

_CHANGES = ("os.mkdir", "os.rename", "os.remove", "os.rmdir", "shutil.rmtree")
_listeners = []
sys.addaudithook(lambda event, details: _listeners and _listeners[-1](event, details))


def _changes(event, details, folder):
    writes = event in _CHANGES or (event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR))
    if not (writes and isinstance(details[0], str | Path)):
        return False
    # Making a folder that is there fails harmlessly anyway.
    path = Path(details[0])
    return path.is_relative_to(folder) and not (event == "os.mkdir" and path.is_dir())


@contextmanager
def at_each_write(folder, action):
    """Call `action(number, path)` just before anything under `folder` is written or moved."""
    numbers, busy = itertools.count(), []

    def listen(event, details):
        if not busy and _changes(event, details, folder):
            busy.append(True)
            try:
                action(next(numbers), details[0])
            finally:
                busy.clear()

    _listeners.append(listen)
    try:
        yield
    finally:
        _listeners.pop()


def contents(folder, hidden=False):
    """Every file's bytes, by its path from `folder`."""
    files = {path.relative_to(folder): path for path in folder.rglob("*") if path.is_file()}
    return {
        name.as_posix(): path.read_bytes()
        for name, path in files.items()
        if hidden or not any(part.startswith(".") for part in name.parts)
    }


def leavings(folder):
    """Hidden files and folders, other than the records of what was written."""
    return [path.name for path in folder.rglob(".*") if path.suffix != ".files"]


def check_every_failure(command, folder):
    """`command` replaces earlier output under `folder` with something else. Returns the writes.

    The disk is full at its first write, then at its second, and so on until it succeeds.
    """
    before = contents(folder)
    for failing in itertools.count():
        struck = []

        def fill(number, path, failing=failing, struck=struck):
            if number == failing:
                struck.append(path)
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path))

        with at_each_write(folder, fill), suppress(OSError, UserError):
            command()
            break
        assert struck, "it failed of itself"
        assert contents(folder) == before, f"after a failure at {struck[0]}"
    assert contents(folder) != before, "the new output must differ from the old"
    return failing
