"""The vectors of a whole set, each computed at most once."""

import time
from collections.abc import Callable, Iterator
from itertools import islice, product
from typing import NamedTuple

import numpy as np

from oscc_tl.features.cache import VectorCache
from oscc_tl.features.encoder import Encoder
from oscc_tl.terminal.console import progress

# Identical images read each other's vectors, so a few come from the cache in any pass.
NOTICEABLE_SHARE = 0.05


class Pass(NamedTuple):
    """The network's run over a set."""

    # 0 where it had nothing to do.
    seconds_an_image: float
    cut_short_by_cache: bool


def view_of(image: np.ndarray, view: int) -> np.ndarray:
    """One of the square's eight symmetries, numbered as `FlipsAndTurns` numbers them."""
    mirrored = image[:: -1 if view & 2 else 1, :: -1 if view & 1 else 1]
    return mirrored.swapaxes(0, 1) if view & 4 else mirrored


def vectors_of(
    images: Callable[[list[int]], np.ndarray],
    count: int,
    encoder: Encoder,
    views: int,
    cache: VectorCache | None,
) -> tuple[np.ndarray, Pass]:
    """Each row's vector, averaged over its first `views` views. `images` gives rows' pixels."""
    seconds, cached = [], count * views
    vectors = np.zeros((count, encoder.width), "float32")

    def missing(advance: Callable[[float], None]) -> Iterator[tuple[int, np.ndarray]]:
        for row, view in product(range(count), range(views)):
            image = view_of(images([row])[0], view)
            kept = cache.read(cache.entry_of(image)) if cache else None
            if kept is None:
                yield row, image
            else:
                vectors[row] += kept
            advance(1)

    with progress("Computing features", count * views) as advance:
        waiting = missing(advance)
        while batch := list(islice(waiting, encoder.batch_size)):
            started = time.perf_counter()
            computed = encoder(np.stack([image for _, image in batch]))
            seconds.append((time.perf_counter() - started) * views / encoder.batch_size)
            cached -= len(batch)
            for (row, image), vector in zip(batch, computed, strict=True):
                vectors[row] += vector
                if cache:
                    cache.write(cache.entry_of(image), vector)
    if cache:
        cache.trim()
    vectors /= views
    pace = float(np.median(seconds)) if seconds else 0.0
    return vectors, Pass(pace, cached > NOTICEABLE_SHARE * count * views)
