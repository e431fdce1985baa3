"""One table of vectors for all the tiles. It grows in parts, which a kill does not lose."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from oscc_tl.images.reading import read_image, resize
from oscc_tl.jobs.bagging import embed_stream
from oscc_tl.jobs.embedding.sources import Source, short_digest, work_through
from oscc_tl.outputs import Output
from oscc_tl.process.parallel import map_in_threads
from oscc_tl.runs.arrays import read_arrays, write_arrays
from oscc_tl.terminal.console import say
from oscc_tl.terminal.errors import UserError

if TYPE_CHECKING:
    from oscc_tl.features.encoder import Encoder

TABLE = "embeddings.npz"
# What each row of the table was made from. It is written after the table, and so never ahead.
_STAMPS = ".stamps.npz"
_PARTS = ".parts"
_TILES_IN_PART = 1024
_CURE = "Pass --overwrite to start again."


class TileWriter:
    def __init__(self, output: Output, encoder: "Encoder") -> None:
        self._output, self._encoder, self._folder = output, encoder, output.folder
        self.rows: dict[Path, dict[str, str]] = {}
        self.failures: dict[Path, str] = {}
        self.made = 0

    def write(self, sources: Sequence[Source]) -> None:
        parts = [sources[n : n + _TILES_IN_PART] for n in range(0, len(sources), _TILES_IN_PART)]
        in_table = self._in_table()
        self._parts = [p for p in parts if any(_key(source) not in in_table for source in p)]
        work_through(range(len(self._parts)), self._attempt)
        self.rows = {s.path: {"path": str(s.path)} for s in sources if s.path not in self.failures}

    def _file_of(self, part: Sequence[Source]) -> Path:
        return self._folder / _PARTS / f"{short_digest(*map(_key, part))}.npz"

    def _in_table(self) -> set[str]:
        if not ((self._folder / TABLE).exists() and (self._folder / _STAMPS).exists()):
            return set()
        return set(read_arrays(self._folder / _STAMPS, _CURE)["key"].tolist())

    def _attempt(self, number: int) -> bool:
        part, count = self._parts[number], f"[{number + 1:,}/{len(self._parts):,}]"
        file, size = self._file_of(part), self._encoder.record.image_size
        with self._output.claim(file.name) as mine:
            if not mine:
                return False
            with self._output.turn():
                stored, in_table = _vectors_in(file, "key"), self._in_table()
            left = [s for s in part if _key(s) not in stored and _key(s) not in in_table]

            def read(source: Source) -> tuple[str, np.ndarray] | None:
                try:
                    return _key(source), resize(read_image(source.path), size)
                except UserError as error:
                    self.failures[source.path] = str(error)
                    return None

            images = filter(None, map_in_threads(read, left, f"{count} Embedding"))
            keys, vectors = embed_stream(images, self._encoder, len(left))
            if keys:
                _write_vectors(file, "key", stored | dict(zip(keys, vectors, strict=True)))
                say(f"{count} {len(keys):,} tiles")
            self.made += len(keys)
        return True

    def gather(self, paths: Sequence[str]) -> None:
        """In this process's turn: move its parts into the table, which gets a row for each path."""
        files = [self._file_of(part) for part in self._parts]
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
