"""File systems without flock, as Lustre often is."""

import errno
import os
import time

import pytest

from oscc_tl import UserError
from oscc_tl.outputs import adding, locks
from oscc_tl.storage.files import write_text
from tests.outputs.failures import leavings

fcntl = pytest.importorskip("fcntl")
pytestmark = pytest.mark.filterwarnings("ignore::filelock.SoftFileLockLifetimeWarning")


@pytest.fixture(autouse=True, params=[errno.ENOSYS, errno.ENOLCK])
def no_flock(request, monkeypatch):
    def refuse(*_):
        raise OSError(request.param, os.strerror(request.param))

    monkeypatch.setattr(fcntl, "flock", refuse)


def test_a_fresh_place_is_written_and_others_are_kept_out(tmp_path):
    with adding(tmp_path / "out", "patches"):
        write_text(tmp_path / "out/a.txt", "ours")
        with pytest.raises(UserError, match="Another process"), adding(tmp_path / "out", "patches"):
            pytest.fail("it came in")
    assert not leavings(tmp_path)


def test_sharers_divide_the_work(tmp_path):
    with adding(tmp_path, "embed", shared=True) as a, adding(tmp_path, "embed", shared=True) as b:
        with a.claim("x") as first, b.claim("x") as second, b.claim("y") as third:
            assert (first, second, third) == (True, False, True)
        with b.claim("x") as later:
            assert later
    assert not leavings(tmp_path)


def test_the_lock_of_a_job_killed_on_another_machine_expires(tmp_path):
    path = tmp_path / "lock"
    path.write_text("4242\nanother-node\n")
    with locks.attempt(path) as free:
        assert not free
    os.utime(path, (0, time.time() - locks.ABANDONED_SECONDS - 1))
    with locks.attempt(path) as free:
        assert free


def test_a_living_holder_renews_its_lock(tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "ABANDONED_SECONDS", 0.1)
    with locks.attempt(tmp_path / "lock"):
        os.utime(tmp_path / "lock", (0, 0))
        for _ in range(1000):
            if (tmp_path / "lock").stat().st_mtime:
                return
            time.sleep(0.01)
    pytest.fail("it was never touched")
