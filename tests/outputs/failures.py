"""Stops a command at each of its writes in turn, and checks that its old output stays whole."""

import errno
import itertools
import os
import random
import shutil
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

from oscc_tl import UserError
from oscc_tl.outputs import reserved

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
    numbers, one_at_a_time, thread = itertools.count(), threading.Lock(), threading.local()

    def listen(event, details):
        if not getattr(thread, "acting", False) and _changes(event, details, folder):
            thread.acting = True
            try:
                with one_at_a_time:
                    action(next(numbers), details[0])
            finally:
                thread.acting = False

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
    return [p.name for p in folder.rglob(".*") if not p.name.endswith((".files", ".stamps.npz"))]


def check_kills(command, folder, key):
    """`command` replaces the output in `folder`. Returns how often it writes.

    A copy made just before a write is what a kill at that moment leaves.
    """
    before, copies = contents(folder), []

    def copy(number, path):
        copies.append(shutil.copytree(folder, folder.parent / f"killed-{number}" / folder.name))

    with at_each_write(folder, copy):
        command()
    after = contents(folder)
    assert after != before and not leavings(folder)
    for killed in copies:
        with reserved(killed, key):
            assert contents(killed) in (before, after), killed
        # A replacement of a run stays, to be resumed.
        assert not leavings(killed) or (killed / ".oscc_tl.run.new" / "resumable").exists(), killed
        shutil.rmtree(killed.parent)
    return len(copies)


def check_full_disks(command, folder, writes, sample=None):
    """The disk is full at each of the `writes` in turn, or at a seeded `sample` of them."""
    chosen = sorted(random.Random(0).sample(range(writes), sample)) if sample else range(writes)
    before, failures = contents(folder), 0
    for failing in chosen:
        struck = []

        def fill(number, path, failing=failing, struck=struck):
            if number == failing:
                struck.append(path)
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path))

        try:
            with at_each_write(folder, fill):
                command()
        except (OSError, UserError) as error:
            assert struck and os.strerror(errno.ENOSPC) in str(error)
            assert contents(folder) == before, f"after a failure at {struck[0]}"
            failures += 1
        else:
            # Failing to tidy up is no failure.
            before = contents(folder)
    assert failures >= len(chosen) / 3
