"""Each job's state, in a file that the app and the job's own process both write."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any, Literal

import psutil
from filelock import FileLock
from pydantic import BaseModel, Field

from oscc_tl.app.folders import Home
from oscc_tl.app.forms import Call
from oscc_tl.messages.errors import UserError
from oscc_tl.messages.notices import Notice
from oscc_tl.storage.files import remove, write_text

_STATE = "job.json"
_NAME = re.compile(r"\w[\w-]*")
_LONGEST_NAME = 50
_WINDOWS_DEVICES = re.compile(r"(?i)con|prn|aux|nul|(com|lpt)\d")

Status = Literal["waiting", "running", "stopping", "stopped", "failed", "finished"]


class Owner(BaseModel):
    """The app that started a job. A process's number alone may be used again."""

    pid: int = Field(default_factory=lambda: psutil.Process().pid)
    began: float = Field(default_factory=lambda: psutil.Process().create_time())

    def lives(self) -> bool:
        with suppress(psutil.Error):
            process = psutil.Process(self.pid)
            is_ours = abs(process.create_time() - self.began) < 5
            return is_ours and process.status() != psutil.STATUS_ZOMBIE
        return False


class Job(BaseModel):
    name: str
    # A key of FORMS, and that form as it was filled in.
    kind: str
    asked: dict[str, Any] = {}
    calls: list[Call] = []
    made: float = Field(default_factory=time.time)
    owner: Owner = Field(default_factory=Owner)
    status: Status = "waiting"
    resumed: bool = False
    # The step, its share that is done, and the time left.
    progress: tuple[str, float, str] | None = None
    notices: list[Notice] = []
    failure: str = ""
    # The `setting`, `offers` and `several` of a Question.
    question: dict[str, Any] | None = None

    @property
    def is_active(self) -> bool:
        return self.status in ("waiting", "running", "stopping")


class Journal:
    """A job writes into the folder of its name, and its state lies hidden beside those."""

    def __init__(self, home: Home) -> None:
        self.home = home

    def place(self, *names: str) -> Path:
        return self.home.inside(self.home.runs.joinpath(".app", *names))

    def out(self, name: str, kind: str = "") -> Path:
        """A check's plan is of no use without the app."""
        if not _NAME.fullmatch(name):
            raise UserError(f"There is no run '{name}'.")
        hidden = kind == "check"
        return self.place(name, "plan") if hidden else self.home.inside(self.home.runs / name)

    def free_name(self, typed: str) -> str:
        """Made of what was typed, and fit for a folder on any system."""
        stem = "-".join(re.findall(r"\w+", typed))[:_LONGEST_NAME] or "run"
        stem += "-run" if _WINDOWS_DEVICES.fullmatch(stem) else ""
        taken = {p.name.casefold() for top in (self.home.runs, self.place()) for p in top.glob("*")}
        names = (f"{stem}-{number}" if number > 1 else stem for number in count(1))
        return next(name for name in names if name.casefold() not in taken)

    def locked(self) -> FileLock:
        """For readers too: Windows cannot replace a file that is open."""
        self.place().mkdir(parents=True, exist_ok=True)
        return FileLock(self.place(".lock"), is_singleton=True)

    def names(self) -> list[str]:
        return [path.parent.name for path in self.place().glob(f"*/{_STATE}")]

    def read(self, name: str) -> Job:
        with self.locked():
            try:
                job = Job.model_validate_json(self.place(self.out(name).name, _STATE).read_bytes())
            except (FileNotFoundError, ValueError) as error:
                raise UserError(f"There is no run '{name}'. See the list of runs.") from error
        if job.is_active and not job.owner.lives():
            job.status = "stopped"
        return job

    def write(self, job: Job) -> None:
        with self.locked():
            write_text(self.place(job.name, _STATE), job.model_dump_json())

    @contextmanager
    def changing(self, name: str) -> Iterator[Job]:
        with self.locked():
            job = self.read(name)
            yield job
            self.write(job)

    def forget(self, name: str) -> None:
        with self.locked():
            if not self.read(name).is_active:
                remove(self.place(name))
