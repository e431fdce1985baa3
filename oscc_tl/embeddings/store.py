"""The one store of vectors: every command gets a case's from here, computed at most once."""

import json
import time
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

import cv2
import numpy as np

from oscc_tl.images.source import Case, Source
from oscc_tl.images.tiling import Tiling
from oscc_tl.messages.errors import UserError
from oscc_tl.process.cache import Cache
from oscc_tl.process.parallel import map_in_threads

# Identical images read each other's vectors, so a few come from the cache in any pass.
NOTICEABLE_SHARE = 0.05
# Of vectors that may wait in line behind a batch that is not yet full.
MOST_BYTES_IN_LINE = 2**24
# Libraries agree in float32, and only one computes int8. In these, each has its own vectors.
HALF_PRECISIONS = ("bfloat16", "float16")
_BOX, _COLOUR = 4, 6


class Encodes(Protocol):
    width: int
    batch_size: int
    image_size: int

    @property
    def key(self) -> str: ...

    def __call__(self, images: np.ndarray) -> np.ndarray: ...


@dataclass
class Embeddings:
    """Of one case: a row for each of its tiles."""

    vectors: np.ndarray
    # Left, top, width and height in full-resolution pixels, where they are known.
    boxes: np.ndarray | None
    # Each channel's mean, then each channel's SD. Zeros where the pixels are gone.
    colour: np.ndarray
    # How many other tiles were not kept, by reason.
    dropped: Counter[str] = field(default_factory=Counter)
    # Whether they were cut from a larger picture.
    is_cut: bool = False

    @classmethod
    def without_pixels(cls, vectors: np.ndarray, boxes: np.ndarray | None = None) -> "Embeddings":
        return cls(vectors, boxes, np.zeros((len(vectors), _COLOUR), "float32"))

    @classmethod
    def of_images(cls, images: np.ndarray, encoder: Encodes, views: int = 1) -> "Embeddings":
        """Of a few tiles that are at hand, at the network's size."""
        each = [encoder(np.array([view_of(x, view) for x in images])) for view in range(views)]
        return cls(np.mean(each, axis=0), None, np.array(list(map(colour_of, images))))


Result = Embeddings | UserError


def view_of(image: np.ndarray, view: int) -> np.ndarray:
    """One of the square's eight symmetries, numbered as `FlipsAndTurns` numbers them."""
    mirrored = image[:: -1 if view & 2 else 1, :: -1 if view & 1 else 1]
    return mirrored.swapaxes(0, 1) if view & 4 else mirrored


def colour_of(image: np.ndarray) -> np.ndarray:
    return np.ravel(cv2.meanStdDev(image))


def cases_of(
    sources: Sequence[Source], tiling: Tiling, size: int, failures: dict[str, str]
) -> Iterator[Case]:
    """Opened by other threads, a little ahead of their use. Faults go into `failures`, by path."""

    def opened(source: Source) -> Case | None:
        try:
            return source.case(tiling, size)
        except UserError as error:
            failures[source.path] = str(error)
            return None

    return filter(None, map_in_threads(opened, sources, "computing_features"))


@dataclass
class Work:
    case: Case
    key: str = ""
    result: Result | None = None
    # For each finished tile its box, colour and vector. A slide's are large, and never copied.
    rows: bytearray = field(default_factory=bytearray)
    # The boxes and colours of the tiles that wait for a batch, and the first one's views so far.
    places: deque[np.ndarray] = field(default_factory=deque)
    views: list[np.ndarray] = field(default_factory=list)
    dropped: Counter[str] = field(default_factory=Counter)


def _is_long(line: Sequence[Work]) -> bool:
    found = (work.result for work in line if isinstance(work.result, Embeddings))
    cached = sum(tiles.vectors.nbytes for tiles in found)
    return cached + sum(len(work.rows) for work in line) > MOST_BYTES_IN_LINE


class VectorStore:
    """A vector is the mean over a tile's first `views` views: test-time augmentation.

    `cache_gb` 0 keeps none on disk.
    """

    def __init__(self, encoder: Encodes, cache_gb: float, views: int = 1) -> None:
        self.encoder, self._cache_gb, self._views = encoder, cache_gb, views
        self._batch: list[tuple[Work, np.ndarray]] = []
        self._seconds: list[float] = []
        self._cached = self._tiles = 0

    @cached_property
    def _cache(self) -> Cache | None:
        return Cache(self._maker, self._cache_gb) if self._cache_gb else None

    @property
    def _maker(self) -> str:
        return self.encoder.key

    @property
    def seconds_a_tile(self) -> float:
        """0 where the network had nothing to do."""
        return float(np.median(self._seconds or [0])) * self._views

    @property
    def cut_short_by_cache(self) -> bool:
        return self._cached > NOTICEABLE_SHARE * self._tiles

    def each(
        self, cases: Iterable[Case], failures: dict[str, str] | None = None
    ) -> Iterator[tuple[Case, Embeddings]]:
        """In order. A case that fails stops the work, unless its path may go into `failures`."""
        for case, result in self.results(cases):
            if isinstance(result, Embeddings):
                yield case, result
            elif failures is None:
                raise result
            else:
                failures[case.source.path] = str(result)

    def results(self, cases: Iterable[Case]) -> Iterator[tuple[Case, Result]]:
        """Tiles of several cases share a batch, and only one batch of pixels is held."""
        waiting: deque[Work] = deque()
        self._batch = []
        for case in cases:
            waiting.append(self._begin(case))
            # Cases from the cache must not pile up behind a batch that is slow to fill.
            if len(waiting) > self.encoder.batch_size * 4 or (case.is_cut and _is_long(waiting)):
                self._run_batch()
            while waiting and not (self._batch and self._batch[0][0] is waiting[0]):
                yield self._finish(waiting.popleft())
        self._run_batch()
        yield from map(self._finish, waiting)
        if self._cache:
            self._cache.trim()

    def _looked_up(self, case: Case) -> Work:
        work = Work(case)
        try:
            if self._cache:
                work.key = f"{case.key[:32]}-{self._views}"
                if content := self._cache.read(work.key):
                    dropped = content[: content.index(b"\n") + 1]
                    rows = np.frombuffer(content, "<f4", offset=len(dropped))
                    work.result = self._tiles_in(rows, Counter(json.loads(dropped)))
                    self._cached += len(work.result.vectors)
        except UserError as error:
            work.result = error
        return work

    def _begin(self, case: Case) -> Work:
        if (work := self._looked_up(case)).result:
            return work
        try:
            for box, pixels in case.tiles(work.dropped):
                work.places.append(np.concatenate([box, colour_of(pixels)]))
                for view in range(self._views):
                    self._batch.append((work, view_of(pixels, view)))
                    if len(self._batch) == self.encoder.batch_size:
                        self._run_batch()
        except UserError as error:
            work.result = error
        return work

    def _run_batch(self) -> None:
        if not self._batch:
            return
        started = time.perf_counter()
        vectors = self.encoder(np.stack([pixels for _, pixels in self._batch]))
        self._seconds.append((time.perf_counter() - started) / len(vectors))
        for (work, _), vector in zip(self._batch, vectors, strict=True):
            work.views.append(vector)
            if len(work.views) == self._views:
                mean = np.mean(work.views, axis=0) if self._views > 1 else vector
                work.rows += np.concatenate([work.places.popleft(), mean], dtype="<f4").data
                work.views = []
        self._batch = []

    def _finish(self, work: Work) -> tuple[Case, Result]:
        if work.result is None:
            self._keep(work, self._tiles_in(np.frombuffer(work.rows, "<f4"), work.dropped))
        assert work.result
        if isinstance(work.result, Embeddings):
            self._tiles += len(work.result.vectors)
            work.result.is_cut = work.case.is_cut
        return work.case, work.result

    def _keep(self, work: Work, result: Result) -> None:
        work.result = result
        if self._cache and isinstance(result, Embeddings):
            assert result.boxes is not None
            parts = result.boxes, result.colour, result.vectors
            rows = memoryview(work.rows or np.hstack(parts, dtype="<f4").tobytes())
            dropped = json.dumps(result.dropped).encode()
            # Spaces align the numbers that follow.
            self._cache.write(work.key, dropped + b" " * (3 - len(dropped) % 4) + b"\n", rows)

    def _tiles_in(self, rows: np.ndarray, dropped: Counter[str]) -> Embeddings:
        rows = rows.reshape(-1, _BOX + _COLOUR + self.encoder.width)
        boxes, colour, vectors = np.hsplit(rows, [_BOX, _BOX + _COLOUR])
        return Embeddings(vectors, boxes.astype(int), colour, dropped)
