"""The store's work, done by the workers of a Dask cluster."""

import asyncio
import logging
import uuid
import warnings
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from oscc_tl.embeddings.store import Result, VectorStore, Work
from oscc_tl.images.source import Case
from oscc_tl.messages.errors import UserError, import_extra
from oscc_tl.messages.events import announce
from oscc_tl.messages.notices import notice

if TYPE_CHECKING:
    from oscc_tl.embeddings.encoder import Encoder

PATIENCE_SECONDS = 5
# Cases of one tile travel together, as pixels.
TILES_IN_TASK = 64
# Tasks sent ahead for each worker, so that one long slide idles none of them.
TASKS_A_WORKER = 4


def check_scheduler(scheduler: str | None) -> None:
    """Dask's own client waits for ever at a port that is open and silent, as a dashboard's is."""
    if not scheduler:
        return
    distributed = import_extra("distributed", "cluster")

    async def greet() -> None:
        async with asyncio.timeout(PATIENCE_SECONDS):
            secured = distributed.Security().get_connection_args("client")
            await (await distributed.connect(scheduler, **secured)).close()

    try:
        # In a thread, since a notebook's own has an event loop already.
        with ThreadPoolExecutor(1) as pool:
            pool.submit(asyncio.run, greet()).result()
    except (OSError, ValueError, TypeError, MemoryError) as error:
        raise UserError(
            f"No Dask scheduler answers at {scheduler}. Start one with: dask scheduler. Then "
            "give --scheduler the address that it prints, such as tcp://HOST:8786."
        ) from error


@contextmanager
def open_store(
    encoder: "Encoder", cache_gb: float, views: int = 1, scheduler: str | None = None
) -> Iterator[VectorStore]:
    if not scheduler:
        yield VectorStore(encoder, cache_gb, views)
        return
    check_scheduler(scheduler)
    from distributed import Client

    log = logging.getLogger("distributed.client")
    level = log.level
    try:
        with Client(scheduler, set_as_default=False) as client:
            store = ClusterStore(encoder, cache_gb, views, client)
            try:
                yield store
            except Exception as error:
                if client.status == "running" and not isinstance(error, CancelledError):
                    raise
                # As it closes, the client would log its attempts to reconnect.
                log.setLevel(logging.CRITICAL)
                raise UserError(
                    f"The scheduler at {scheduler} has gone. Start it again, and repeat the "
                    "command: embed as it was, and train with --resume."
                ) from error
            finally:
                store.close()
    finally:
        log.setLevel(level)


class ClusterStore(VectorStore):
    """Dask gives a lost worker's tasks to another. The cache is this machine's."""

    def __init__(self, encoder: "Encoder", cache_gb: float, views: int, client: Any) -> None:
        super().__init__(encoder, cache_gb, views)
        self._encoder, self._client, self._parcel = encoder, client, ""

    def close(self) -> None:
        if self._parcel and self._client.status == "running":
            with suppress(OSError):
                self._client.unregister_worker_plugin(self._parcel)

    def results(self, cases: Iterable[Case]) -> Iterator[tuple[Case, Result]]:
        waiting: deque[tuple[list[Work], Any]] = deque()
        for group in _groups(cases):
            works = list(map(self._looked_up, group))
            left = [work.case for work in works if work.result is None]
            waiting.append((works, self._submitted(left) if left else None))
            room = TASKS_A_WORKER * max(len(self._client.nthreads()), 1)
            while len(waiting) > room or (waiting and _is_ready(waiting[0][1])):
                yield from self._gathered(*waiting.popleft())
        while waiting:
            yield from self._gathered(*waiting.popleft())
        if self._cache:
            self._cache.trim()

    def _submitted(self, cases: list[Case]) -> Any:
        from oscc_tl.embeddings.worker import Parcel, results_on_worker

        if not self._parcel:
            if not self._client.nthreads():
                announce(notice("waiting_for_worker"))
            self._parcel = f"oscc_tl-{uuid.uuid4().hex}"
            try:
                # The scheduler hands it to each worker, also to one that joins later.
                self._client.register_plugin(Parcel(self._encoder), name=self._parcel)
            except ImportError as error:
                raise UserError(
                    f"The scheduler or a worker lacks a package ({error}). Start them from an "
                    "installation of oscc_tl like this one."
                ) from error
        task = self._parcel, list(map(_from_anywhere, cases)), self._views
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._client.submit(results_on_worker, *task, pure=False)

    def _gathered(self, works: list[Work], future: Any) -> Iterator[tuple[Case, Result]]:
        left = [work for work in works if work.result is None]
        try:
            found, seconds = future.result() if future else ([], 0)
        except import_extra("distributed", "cluster").KilledWorker:
            cause = "Each worker that took it died. Give them more memory, or copy it again."
            found, seconds = [UserError(f"{w.case.source.path}: {cause}") for w in left], 0
        self._seconds += [seconds / self._views] if seconds else []
        for work, result in zip(left, found, strict=True):
            self._keep(work, result)
        return map(self._finish, works)


def _is_ready(future: Any) -> bool:
    return future is None or future.done()


def _groups(cases: Iterable[Case]) -> Iterator[list[Case]]:
    group: list[Case] = []
    for case in cases:
        group.append(case)
        if case.is_cut or len(group) == TILES_IN_TASK:
            yield group
            group = []
    if group:
        yield group


def _from_anywhere(case: Case) -> Case:
    """A worker has a working folder of its own, and not this process's scratch files."""
    if case.known:
        case = replace(case, whole=case.known.read(), known=None)
    return replace(case, source=replace(case.source, path=str(Path(case.source.path).absolute())))
