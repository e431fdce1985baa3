"""Real processes, whose commands fail before they import TensorFlow."""

import time
from subprocess import CompletedProcess

import pytest
from filelock import FileLock

from oscc_tl.app.folders import RUNS
from oscc_tl.app.journal import Owner
from oscc_tl.app.queue import Queue
from tests.app.using import User


def until(user, name, field, wanted):
    for _ in range(1200):
        if wanted in str((job := user.get(f"job/{name}"))[field]):
            return job
        time.sleep(0.05)
    raise AssertionError(job)


@pytest.mark.slow
def test_jobs_wait_their_turn_stop_with_the_app_and_resume_in_the_next(home):
    user = User(home, Queue)
    user.queue.journal.locked()
    with FileLock(user.queue.journal.place(".turn")), user.queue:
        first, second = (user.post("start/export", run=".")["name"] for _ in range(2))
        until(user, first, "progress", "Waiting for another run")
        assert user.get(f"job/{second}")["status"] == "waiting"
    user = User(home, Queue)
    assert [job["status"] for job in user.get("runs")["jobs"]] == ["stopped"] * 2
    with user.queue:
        user.post(f"resume/{first}")
        assert "is not a run folder" in until(user, first, "status", "failed")["failure"]
    user.post(f"forget/{first}")
    assert [job["name"] for job in user.get("runs")["jobs"]] == [second]


@pytest.mark.slow
def test_a_job_ends_when_its_app_is_killed(home):
    user = User(home, Queue)
    user.queue.journal.locked()
    with FileLock(user.queue.journal.place(".turn")):
        name = user.post("start/export", run=".")["name"]
        until(user, name, "progress", "Waiting for another run")
        with user.queue.journal.changing(name) as job:
            job.owner = Owner(began=0)
        user.queue._in_turn.shutdown()
    assert user.get(f"job/{name}")["status"] == "stopped"


def test_a_process_that_dies_leaves_a_message(home, monkeypatch):
    monkeypatch.setattr("subprocess.run", lambda words, **_: CompletedProcess(words, -9))
    user = User(home, Queue)
    name = user.post("start/export", run=".")["name"]
    assert "ended without a message" in until(user, name, "status", "failed")["failure"]


def test_no_name_is_used_twice_or_leaves_the_runs_folder(home, user):
    (home / RUNS / "Mine").mkdir(parents=True)
    typed = ["mine", "mine", "../../x y", "", "NUL", "Größe"]
    given = [user.post("start/train", data=".", name=name)["name"] for name in typed]
    assert given == ["mine-2", "mine-3", "x-y", "run", "NUL-run", "Größe"]
    assert "There is no run" in user.get("job/.app")["problem"]
