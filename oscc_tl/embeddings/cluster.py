"""The store's work, done by the workers of a Dask cluster."""

import asyncio
import logging
import uuid
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from oscc_tl.embeddings.store import HALF_PRECISIONS, Result, VectorStore, Work
from oscc_tl.embeddings.worker import Answer, Parcel, answer, weights_in_pieces
from oscc_tl.images.reading import is_slide
from oscc_tl.images.source import Case, short_digest
from oscc_tl.messages.errors import UserError, import_extra
from oscc_tl.messages.events import announce
from oscc_tl.messages.notices import Notice, notice
from oscc_tl.version import source_digest

if TYPE_CHECKING:
    from oscc_tl.embeddings.encoder import Encoder

PATIENCE_SECONDS = 5
# Cases of one tile travel together, as pixels.
TILES_IN_TASK = 64
# Photographs travel together too, so that a GPU's batches are full.
PHOTOGRAPHS_IN_TASK = 8
# Tasks sent ahead for each worker, so that one long slide idles none of them.
TASKS_A_WORKER = 4
# `embed` holds a file open for each picture that is under way, and Linux allows 1,024.
MOST_PICTURES_AHEAD = 800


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
    except (OSError, ValueError, TypeError, MemoryError, RuntimeError) as error:
        if scheduler.startswith("tls://") or isinstance(error, RuntimeError):
            raise UserError(
                f"No Dask scheduler answers at {scheduler} over TLS. Its address must start with "
                "tls://, and Dask's settings must hold its certificates: distributed.comm.tls."
                "ca-file, .client.cert and .client.key."
            ) from error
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
        self._encoder, self._client = encoder, client
        # What the scheduler holds for the workers: the pieces of the weights, and then the parcel.
        self._published: list[str] = []
        self._hindrance: Notice | None = None
        self._told_of_precision = False

    @property
    def _maker(self) -> str:
        """The workers round to 16 bits in their own way, which need not be this machine's."""
        if self._encoder.precision in HALF_PRECISIONS:
            return short_digest(f"{self._encoder.key_in(self._encoder.precision)} on a cluster")
        return self._encoder.key

    def close(self) -> None:
        with suppress(OSError):
            while self._published and self._client.status == "running":
                self._client.unpublish_dataset(self._published.pop())

    def results(self, cases: Iterable[Case]) -> Iterator[tuple[Case, Result]]:
        waiting: deque[tuple[list[Work], Any]] = deque()
        for group in _groups(cases):
            works = list(map(self._looked_up, group))
            left = [work.case for work in works if work.result is None]
            waiting.append((works, self._submitted(left) if left else None))
            room = TASKS_A_WORKER * max(len(self._client.nthreads()), 1)
            if pictures := sum(case.is_cut for case in group):
                room = min(room, MOST_PICTURES_AHEAD // pictures)
            while len(waiting) > room or (waiting and _is_ready(waiting[0][1])):
                yield from self._gathered(*waiting.popleft())
        while waiting:
            yield from self._gathered(*waiting.popleft())
        if self._cache:
            self._cache.trim()

    def _publish(self, content: object) -> None:
        name = f"oscc_tl-{uuid.uuid4().hex}"
        self._client.publish_dataset(**{name: content})
        self._published.append(name)

    def _submitted(self, cases: list[Case]) -> Any:
        from distributed.protocol import serialize_bytes

        if not self._published:
            self._say_what_hinders()
            for piece in weights_in_pieces(self._encoder):
                self._publish(piece)
            self._publish(Parcel(self._encoder, self._published))
        key = f"{self._encoder.key} {self._encoder.options}"
        task = answer, self._published[-1], key, list(map(_from_anywhere, cases)), self._views
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            run = _only_with_code(source_digest())
            return self._client.submit(run, serialize_bytes(task), pure=False)

    def _say_what_hinders(self) -> None:
        """Once, each time that it changes."""
        total = len(self._client.nthreads())
        paused = total - len(self._client.sync(self._client.scheduler.ncores_running))
        hindrance = None if total else notice("waiting_for_worker")
        if paused > 0:
            hindrance = notice("workers_paused", count=paused, total=total)
        if hindrance and hindrance != self._hindrance:
            announce(hindrance)
        self._hindrance = hindrance

    def _awaited(self, future: Any) -> Answer:
        while not future.done():
            try:
                future.exception(PATIENCE_SECONDS)
            except TimeoutError:
                # If the scheduler has gone, the future is about to say so.
                with suppress(OSError):
                    self._say_what_hinders()
        found: Answer | str = future.result()
        if isinstance(found, str):
            raise UserError(
                f"The worker at {found} has another version or commit of oscc_tl, or none. "
                "Start the workers again, from an installation like this one."
            )
        if found.precision != self._encoder.precision and not self._told_of_precision:
            self._told_of_precision = True
            announce(notice("worker_precision", asked=self._encoder.precision))
        return found

    def _gathered(self, works: list[Work], future: Any) -> Iterator[tuple[Case, Result]]:
        if future:
            self._receive([work for work in works if work.result is None], future)
        return map(self._finish, works)

    def _receive(self, works: list[Work], future: Any) -> None:
        try:
            found, seconds, _ = self._awaited(future)
        except import_extra("distributed", "cluster").KilledWorker:
            if len(works) > 1 and any(work.case.is_cut for work in works):
                # One photograph must not fail those that it travelled with.
                for work in works:
                    self._receive([work], self._submitted([work.case]))
                return
            cause = "Each worker that took it died. Give them more memory, or copy it again."
            found, seconds = [UserError(f"{w.case.source.path}: {cause}") for w in works], 0
        self._seconds += [seconds / self._views] if seconds else []
        for work, result in zip(works, found, strict=True):
            self._keep(work, result)


def _only_with_code(digest: str) -> Callable[[bytes], object]:
    """Its function unpacks and does a task, or gives the address of a worker whose code differs.

    That function is local, so Dask sends it whole, and it needs nothing of the worker's oscc_tl.
    """

    def vectors(task: bytes) -> object:
        from distributed import get_worker
        from distributed.protocol import deserialize_bytes

        try:
            from oscc_tl.version import source_digest
        except ImportError:
            return get_worker().address
        if source_digest() != digest:
            return get_worker().address
        function, *arguments = deserialize_bytes(task)
        return function(*arguments)

    return vectors


def _is_ready(future: Any) -> bool:
    return future is None or future.done()


def _cases_in_task(case: Case) -> int:
    if not case.is_cut:
        return TILES_IN_TASK
    return 1 if is_slide(case.source.path) else PHOTOGRAPHS_IN_TASK


def _groups(cases: Iterable[Case]) -> Iterator[list[Case]]:
    group: list[Case] = []
    most = TILES_IN_TASK
    for case in cases:
        group.append(case)
        most = min(most, _cases_in_task(case))
        if len(group) >= most:
            yield group
            group, most = [], TILES_IN_TASK
    if group:
        yield group


def _from_anywhere(case: Case) -> Case:
    """A worker has a working folder of its own, and not this process's scratch files."""
    if case.known:
        case = replace(case, whole=case.known.read(), known=None)
    return replace(case, source=replace(case.source, path=str(Path(case.source.path).absolute())))
