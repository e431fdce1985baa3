"""Starts each job in a process of its own: a check at once, and the others in turn."""

import os
import secrets
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Self

from oscc_tl.app.folders import Home
from oscc_tl.app.forms import FORMS
from oscc_tl.app.journal import Job, Journal, Owner
from oscc_tl.messages.errors import UserError

LOG = "log.txt"
_CHECKS_KEPT_SECONDS = 24 * 3600


class Queue:
    """Leaving it stops its jobs."""

    def __init__(self, home: Home) -> None:
        self.home, self.journal = home, Journal(home)
        self._in_turn, self._at_once = ThreadPoolExecutor(1), ThreadPoolExecutor(2)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for job in self.jobs():
            if job.is_active and job.owner.pid == os.getpid():
                self.stop(job.name)
        self._in_turn.shutdown()
        self._at_once.shutdown()

    def jobs(self) -> list[Job]:
        found = []
        for name in self.journal.names():
            with suppress(UserError):
                found.append(self.journal.read(name))
        return found

    def start(self, kind: str, asked: Any) -> Job:
        form, journal = FORMS[kind].model_validate(asked), self.journal
        with journal.locked():
            for old in self.jobs():
                if old.kind == "check" and time.time() - old.made > _CHECKS_KEPT_SECONDS:
                    journal.forget(old.name)
            # A check leaves the name free for its run.
            name = journal.free_name(form.name if form.waits else f"check-{secrets.token_hex(4)}")
            calls = form.calls(self.home, journal.out(name, kind))
            job = Job(name=name, kind=kind, asked=form.model_dump(), calls=calls)
            journal.write(job)
        self._submit(job)
        return job

    def stop(self, name: str) -> None:
        """The job's process sees it, and ends as after Ctrl-C. Windows has no such signal."""
        with self.journal.changing(name) as job:
            if job.is_active:
                job.status = "stopped" if job.status == "waiting" else "stopping"

    def resume(self, name: str) -> None:
        with self.journal.changing(name) as job:
            if job.status not in ("stopped", "failed"):
                return
            job.status, job.owner, job.resumed = "waiting", Owner(), True
            job.notices, job.failure, job.question, job.progress = [], "", None, None
        self._submit(job)

    def _submit(self, job: Job) -> None:
        (self._in_turn if FORMS[job.kind].waits else self._at_once).submit(self._run, job.name)

    def _run(self, name: str) -> None:
        with self.journal.changing(name) as job:
            if job.status != "waiting":
                return
            job.status = "running"
        log, died = self.journal.place(name, LOG), True
        try:
            with log.open("ab") as file:
                process = subprocess.run(
                    [sys.executable, "-m", "oscc_tl.app.runner", self.home.folder, name],
                    stdin=subprocess.DEVNULL,
                    stdout=file,
                    stderr=subprocess.STDOUT,
                    env=os.environ | {"PYTHONIOENCODING": "utf-8", "PYTHONUNBUFFERED": "1"},
                    # Ctrl-C is for the app, which then stops its jobs.
                    start_new_session=True,
                )
            died = process.returncode != 0
        finally:
            with self.journal.changing(name) as job:
                if job.status == "stopping":
                    job.status = "stopped"
                elif died and job.status == "running":
                    job.status = "failed"
                    job.failure = (
                        "It ended without a message, as it does when memory runs out. Close other "
                        f"programs, and try again. What it printed is in {log}."
                    )
