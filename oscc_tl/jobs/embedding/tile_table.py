"""One table of vectors for all the tiles. It grows in parts, which a kill does not lose."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from oscc_tl.images.source import Source, short_digest
from oscc_tl.runs.arrays import read_arrays, write_arrays

TABLE = "embeddings.npz"
# What each row of the table was made from. It is written after the table, and so never ahead.
_STAMPS = ".stamps.npz"
_PARTS = ".parts"
_CURE = "Pass --overwrite to start again."


class TileTable:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._parts: list[Sequence[Source]] = []

    def unfinished(self, parts: Sequence[Sequence[Source]]) -> list[Sequence[Source]]:
        in_table = self._in_table()
        self._parts = [p for p in parts if any(_key(source) not in in_table for source in p)]
        return self._parts

    def file_of(self, part: Sequence[Source]) -> Path:
        return self._folder / _PARTS / (short_digest("\0".join(map(_key, part))) + ".npz")

    def missing(self, part: Sequence[Source]) -> list[Source]:
        known = self._in_table() | set(_vectors_in(self.file_of(part), "key"))
        return [source for source in part if _key(source) not in known]

    def add(self, part: Sequence[Source], vectors: dict[Source, np.ndarray]) -> None:
        file, new = self.file_of(part), {_key(source): v for source, v in vectors.items()}
        _write_vectors(file, "key", _vectors_in(file, "key") | new)

    def _in_table(self) -> set[str]:
        if not ((self._folder / TABLE).exists() and (self._folder / _STAMPS).exists()):
            return set()
        return set(read_arrays(self._folder / _STAMPS, _CURE)["key"].tolist())

    def gather(self, paths: Sequence[str]) -> None:
        """In this process's turn: move its parts into the table, which gets a row for each path."""
        files = [self.file_of(part) for part in self._parts]
        table, keys = _vectors_in(self._folder / TABLE, "path"), self._in_table()
        before, key_of = list(table), {_path_in(key): key for key in keys}
        for file in files:
            for key, vector in _vectors_in(file, "key").items():
                table[_path_in(key)], key_of[_path_in(key)] = vector, key
        table = {path: table[path] for path in paths if path in table}
        if not table:
            (self._folder / TABLE).unlink(missing_ok=True)
        elif list(table) != before or any(map(Path.exists, files)):
            _write_vectors(self._folder / TABLE, "path", table)
            stamped = [key_of[path] for path in table if path in key_of]
            write_arrays(self._folder / _STAMPS, {"key": np.array(stamped, str)})
        for file in files:
            file.unlink(missing_ok=True)


def _key(source: Source) -> str:
    return f"{source.stamp} {source.path}"


def _path_in(key: str) -> str:
    return key.partition(" ")[2]


def _vectors_in(file: Path, by: str) -> dict[str, np.ndarray]:
    if not file.exists():
        return {}
    arrays = read_arrays(file, _CURE)
    return dict(zip(arrays[by].tolist(), arrays["features"], strict=True))


def _write_vectors(file: Path, by: str, vectors: dict[str, np.ndarray]) -> None:
    write_arrays(file, {by: np.array(list(vectors)), "features": np.array(list(vectors.values()))})
