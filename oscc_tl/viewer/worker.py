"""Slow work, such as running the network, done in one thread while the page keeps asking."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from concurrent.futures import Future, wait
from time import monotonic
from typing import Any

_WAIT_SECONDS = 0.5
# Work for which no page has asked this long is dropped: its user has stepped on.
_ABANDONED_SECONDS = 3
_KEPT = 32

Reply = dict[str, Any]
# Work calls it to say what it is doing, and is ended by it if no longer wanted.
Tell = Callable[[str], None]


class _Abandoned(Exception):
    pass


class _Job:
    def __init__(self) -> None:
        self.result: Future[Reply] = Future()
        self.asked, self.doing = monotonic(), "Working…"

    def tell(self, doing: str) -> None:
        if monotonic() - self.asked > _ABANDONED_SECONDS:
            raise _Abandoned
        self.doing = doing


class Worker:
    """No request waits for long, so that a browser's few connections stay free for pixels."""

    def __init__(self) -> None:
        self._jobs: OrderedDict[Hashable, _Job] = OrderedDict()
        self._listing, self._working = threading.Lock(), threading.Lock()

    def _run(self, job: _Job, work: Callable[[Tell], Reply]) -> None:
        with self._working:
            try:
                job.tell(job.doing)
                job.result.set_result(work(job.tell))
            except Exception as error:
                job.result.set_exception(error)

    def reply(self, key: Hashable, work: Callable[[Tell], Reply]) -> Reply:
        """The result of the work, or what it is `waiting` for. One that failed is tried again."""
        with self._listing:
            job = self._jobs.pop(key, None)
            if job is None:
                job = _Job()
                # A daemon, so that Ctrl-C need not wait for a slide.
                threading.Thread(target=self._run, args=(job, work), daemon=True).start()
            self._jobs[key], job.asked = job, monotonic()
            if len(self._jobs) > _KEPT:
                self._jobs.popitem(last=False)
        if not wait([job.result], _WAIT_SECONDS).done:
            return {"waiting": job.doing}
        if error := job.result.exception():
            with self._listing:
                self._jobs.pop(key, None)
            if isinstance(error, _Abandoned):
                return {"waiting": job.doing}
        return job.result.result()
