"""Running one function over many items on all cores, in bounded memory."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

from oscc_tl.messages.events import progress
from oscc_tl.process.cgroups import cpu_quota

Item = TypeVar("Item")
Result = TypeVar("Result")


def _visible_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def usable_cores() -> int:
    """Within a container's quota, which hides no core."""
    return math.ceil(min(_visible_cores(), cpu_quota()))


def keep_to_quota() -> None:
    """The backends and BLAS start a thread for each core that they see, and are then throttled."""
    if (cores := usable_cores()) == _visible_cores():
        return
    # TensorFlow's, JAX's, and that of any BLAS that is loaded later.
    for variable in ("TF_NUM_INTRAOP_THREADS", "PJRT_NPROC", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(variable, str(cores))
    for library in ThreadpoolController().lib_controllers:
        library.set_num_threads(min(library.num_threads, cores))


# Finding the libraries is slow.
_libraries = cache(ThreadpoolController)


def one_blas_thread() -> AbstractContextManager[object]:
    """For small linear algebra, where NumPy's and SciPy's own threads only wait for each other.

    On a busy machine they made a fit twenty times slower.
    """
    return _libraries().limit(limits=1, user_api="blas")


def on_each_core(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    with one_blas_thread(), ThreadPoolExecutor(usable_cores()) as pool:
        return list(pool.map(function, items))


def map_in_threads(
    function: Callable[[Item], Result], items: Sequence[Item], step: str, **values: object
) -> Iterator[Result]:
    """Results in the order of the items, with the progress of this `step`."""
    workers = usable_cores()
    chunk = max(1, min(32, len(items) // (4 * workers)))
    waiting: deque[Future[list[Result]]] = deque()

    def work(start: int) -> list[Result]:
        return [function(item) for item in items[start : start + chunk]]

    pool = ThreadPoolExecutor(workers)
    try:
        with progress(step, len(items), False, **values) as advance:
            starts = deque(range(0, len(items), chunk))
            while starts or waiting:
                while starts and len(waiting) < 2 * workers:
                    waiting.append(pool.submit(work, starts.popleft()))
                for result in waiting.popleft().result():
                    yield result
                    advance(1)
    finally:
        pool.shutdown(cancel_futures=True)
