"""The images to embed, and how processes share them out."""

import hashlib
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from oscc_tl.data.listing import NAME, Listing
from oscc_tl.images.reading import is_slide, size_of
from oscc_tl.process.parallel import map_in_threads

_STAMPED_BYTES = 2**16
_SECONDS_BETWEEN_TRIES = 0.5
Task = TypeVar("Task")


@dataclass(frozen=True)
class Source:
    path: Path
    # As the user knows it, which stays when the folder moves.
    name: str
    stamp: str
    microns_per_pixel: float | None
    is_tile: bool


def short_digest(*texts: str) -> str:
    return hashlib.sha256("\0".join(texts).encode(errors="backslashreplace")).hexdigest()[:16]


def _stamp_of(path: Path) -> str:
    """Tells that a file was replaced without reading all of a slide. A copy keeps it."""
    digest = hashlib.sha256()
    with suppress(OSError, ValueError):  # Reading its pixels names the fault.
        if path.is_file():
            size = path.stat().st_size
            digest.update(str(size).encode())
            with path.open("rb") as file:
                for start in sorted({0, size // 2, max(0, size - _STAMPED_BYTES)}):
                    file.seek(start)
                    digest.update(file.read(_STAMPED_BYTES))
    return digest.hexdigest()[:16]


def survey(
    listing: Listing, scales: list[float | None], is_tile: Callable[[tuple[int, int] | None], bool]
) -> list[Source]:
    """`is_tile` is asked with an image's width and height, or with None for a slide."""

    def look_at(row: tuple[str, str, float | None]) -> Source:
        path = Path(row[0])
        size = None if is_slide(path) else size_of(path)
        return Source(path, row[1], _stamp_of(path), row[2], is_tile(size))

    columns = listing.table["path"], listing.table[NAME], scales
    return list(map_in_threads(look_at, list(zip(*columns, strict=True)), "Listing"))


def work_through(tasks: Iterable[Task], attempt: Callable[[Task], bool]) -> None:
    """`attempt` is False while another process has the task. That one may be killed, so wait."""
    while tasks := [task for task in tasks if not attempt(task)]:
        time.sleep(_SECONDS_BETWEEN_TRIES)
