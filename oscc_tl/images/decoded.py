"""Keeps decoded photographs in a scratch file, so that a command decodes each only once."""

import shutil
import tempfile
import threading
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import IO, Any, NamedTuple

from PIL import Image

from oscc_tl.storage.files import cache_folder

# A tile is decoded about as quickly as it is read back.
FEWEST_PIXELS = 512**2
# Pictures beyond either limit are decoded again.
MOST_BYTES, MOST_OF_FREE_DISK = 8 * 10**9, 0.1


class _Kept(NamedTuple):
    start: int
    size: tuple[int, int]
    format: str | None
    info: dict[Any, Any]


class _Store:
    """Threads may share it."""

    def __init__(self) -> None:
        self._room: float = MOST_BYTES
        self._end = 0
        self._kept: dict[Hashable, _Kept] = {}
        self._lock = threading.Lock()

    @cached_property
    def _file(self) -> IO[bytes]:
        folder = cache_folder("scratch")
        self._room = min(self._room, MOST_OF_FREE_DISK * shutil.disk_usage(folder).free)
        return tempfile.TemporaryFile(buffering=0, dir=folder)

    def get(self, key: Hashable) -> Image.Image | None:
        with self._lock:
            if not (kept := self._kept.get(key)):
                return None
            self._file.seek(kept.start)
            content = self._file.read(3 * kept.size[0] * kept.size[1])
        image = Image.frombytes("RGB", kept.size, content)
        image.format, image.info = kept.format, dict(kept.info)
        return image

    def put(self, key: Hashable, image: Image.Image) -> None:
        pixels = image.width * image.height
        if pixels <= FEWEST_PIXELS or self._end + 3 * pixels > self._room:
            return
        content = image.tobytes()
        with self._lock, suppress(OSError):  # Without room on the disk it is decoded again.
            self._file.seek(self._end)
            if self._file.write(content) == len(content):
                self._kept[key] = _Kept(self._end, image.size, image.format, dict(image.info))
                self._end += len(content)

    def close(self) -> None:
        with self._lock:
            self._kept, self._room = {}, 0
            if "_file" in vars(self):
                self._file.close()


_stores: list[_Store] = []


def current_store() -> _Store | None:
    return _stores[-1] if _stores else None


@contextmanager
def decoding_once(cuts: bool = True) -> Iterator[None]:
    """Around work that opens a photograph several times, as all that `cuts` one into tiles does."""
    store = _Store()
    if cuts:
        _stores.append(store)
    try:
        yield
    finally:
        if cuts:
            _stores.remove(store)
        store.close()
