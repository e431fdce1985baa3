"""A job's own process, `python -m oscc_tl.app.runner FOLDER NAME`. It calls the commands."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from importlib import import_module
from pathlib import Path

from filelock import FileLock

from oscc_tl.app.folders import Home
from oscc_tl.app.forms import FORMS, INPUTS, Call
from oscc_tl.app.journal import Journal
from oscc_tl.images.walk import walk
from oscc_tl.messages.errors import Question
from oscc_tl.messages.events import listen_with
from oscc_tl.messages.notices import Notice
from oscc_tl.terminal.command_line import Stopped, ending_in_one_message
from oscc_tl.terminal.console import Terminal, work_in_hand

_TELL_SECONDS = 1
# A long step in a library cannot be interrupted. A run that is killed resumes as well.
_PATIENCE_SECONDS = 8
_INTERRUPTED = 130
_MOST_NOTICES = 200


class _Witness(Terminal):
    """Prints as ever, into the job's log, and keeps the notices for the page."""

    def __init__(self) -> None:
        self.notices: list[Notice] = []
        self.has_turn = False

    def announce(self, said: Notice) -> None:
        super().announce(said)
        if said not in self.notices and len(self.notices) < _MOST_NOTICES:
            self.notices.append(said)


@contextmanager
def _watched(journal: Journal, name: str, witness: _Witness) -> Iterator[None]:
    """Keep the journal up to date, and end the work if it was stopped or its app is gone."""
    done = threading.Event()

    def watch() -> None:
        while not done.wait(_TELL_SECONDS):
            with journal.changing(name) as job:
                waiting = "Waiting for another run in this folder", 0.0, ""
                job.progress = work_in_hand() if witness.has_turn else waiting
                job.notices = list(witness.notices)
            if job.status != "running" or job.owner != owner:
                signal.raise_signal(signal.SIGTERM)
                if not done.wait(_PATIENCE_SECONDS):
                    os._exit(_INTERRUPTED)

    owner, watcher = journal.read(name).owner, threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()


def _check_reach(home: Home, call: Call) -> None:
    """A command follows links, and reads the files that a manifest lists."""
    for path in (home.existing(call.keywords[key]) for key in INPUTS if key in call.keywords):
        home.check(walk(path) if path.is_dir() else [])
    if pictures := call.keywords.get("data") or call.keywords.get("images"):
        home.check(_listed_in(Path(pictures), call.command == "train"))


def _listed_in(path: Path, trains: bool) -> list[str]:
    from oscc_tl.data.bags import is_bag
    from oscc_tl.data.listing import list_manifest
    from oscc_tl.data.tables.rows import SHEET_SUFFIXES

    if (path / "manifest.csv").is_file() and any(map(is_bag, walk(path))):
        path = path / "manifest.csv"
    # `train` takes any file for a manifest.
    listed = path.is_file() and (trains or path.suffix.lower() in SHEET_SUFFIXES)
    return list_manifest(path, labelled=False).table["path"].tolist() if listed else []


def run_job(journal: Journal, name: str) -> None:
    job, witness, stop = journal.read(name), _Witness(), None
    earlier, owner = listen_with(witness), job.owner
    # Another app may have been started on the same folder.
    turn = FileLock(journal.place(".turn")) if FORMS[job.kind].waits else nullcontext()
    try:
        with ending_in_one_message(), _watched(journal, name, witness), turn:
            witness.has_turn = True
            for call in job.calls:
                _check_reach(journal.home, call)
                again = {"resume" if job.kind == "train" else "overwrite": job.resumed}
                command = getattr(import_module(f"oscc_tl.{call.command}"), call.command)
                command(**call.keywords, **again)
    except Stopped as error:
        stop = error
    finally:
        listen_with(earlier)
    with journal.changing(name) as job:
        # A stopped job may have been resumed by a new app meanwhile.
        if job.owner != owner:
            return
        job.notices, job.progress = witness.notices, None
        if not stop:
            job.status = "finished"
        elif stop.code == _INTERRUPTED:
            job.status = "stopping"
        else:
            job.status, job.failure = "failed", stop.message
            if isinstance(asked := stop.__context__, Question):
                job.failure = asked.doubt
                job.question = vars(asked) | {"offers": list(asked.offers.items())}


if __name__ == "__main__":
    run_job(Journal(Home(Path(sys.argv[1]))), sys.argv[2])
