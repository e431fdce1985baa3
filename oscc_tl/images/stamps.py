"""Telling a file by its content, without reading a large one again for every command."""

import hashlib
import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import tifffile

from oscc_tl.process.cache import Cache
from oscc_tl.settings import CACHE_GB

_SAMPLED_BYTES = 2**16
# The digests of larger files are kept in the cache.
_QUICKLY_READ = 2**25
_OME_SUFFIXES = (".ome.tif", ".ome.tiff")


def sampled_stamp(path: Path) -> str:
    """Of its size and three samples. It finds a file that has moved, but misses an edit."""
    content = b""
    with suppress(OSError, ValueError):  # Reading its pixels names the fault.
        if path.is_file():
            size = path.stat().st_size
            content = str(size).encode()
            with path.open("rb") as file:
                for start in sorted({0, size // 2, max(0, size - _SAMPLED_BYTES)}):
                    file.seek(start)
                    content += file.read(_SAMPLED_BYTES)
    return hashlib.sha256(content).hexdigest()[:16]


def content_stamp(path: Path) -> str:
    """Of every byte, also in the other files over which a slide is spread."""
    digest = hashlib.sha256()
    with suppress(OSError, ValueError):  # Reading its pixels names the fault.
        for file in filter(Path.is_file, [path, *_other_parts(path)]):
            status = file.stat()
            if status.st_size < _QUICKLY_READ:
                digest.update(_read_whole(file).encode())
            else:
                state = status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino
                digest.update(_recalled(file.absolute(), state).encode())
    return digest.hexdigest()[:16]


def _other_parts(path: Path) -> list[Path]:
    if path.suffix.lower() == ".mrxs":
        return sorted(path.with_suffix("").glob("*"))
    if not path.name.lower().endswith(_OME_SUFFIXES):
        return []
    names = set()
    with suppress(Exception), tifffile.TiffFile(path) as file:  # Its reader names any damage.
        names = set(re.findall(r'FileName="([^"/\\]+)"', file.ome_metadata or ""))
    return [path.with_name(name) for name in sorted(names - {path.name})]


def _read_whole(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


@lru_cache(4096)
def _recalled(file: Path, state: tuple[int, ...]) -> str:
    """Any write changes the `state`."""
    return Cache("stamps", CACHE_GB).recalled(ascii((file, state)), lambda: _read_whole(file))
