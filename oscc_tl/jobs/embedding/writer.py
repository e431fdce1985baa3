"""Writes the store's vectors for other tools. Processes that share a folder divide the work."""

import json
import time
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

import h5py
import numpy as np

from oscc_tl.data.bags import write_bag
from oscc_tl.embeddings.store import Embeddings, VectorStore, cases_of
from oscc_tl.images.positions import Positions
from oscc_tl.images.reading import is_slide
from oscc_tl.images.source import Case, Source, short_digest
from oscc_tl.images.stamps import sampled_stamp
from oscc_tl.images.tiling import EVERY_SIZE, Tiling
from oscc_tl.jobs.embedding.tile_table import TABLE, TileTable
from oscc_tl.messages.events import progress
from oscc_tl.outputs import Output

if TYPE_CHECKING:
    from oscc_tl.embeddings.encoder import Encoder

BAGS = "bags"
_TILES_IN_PART = 1024
# Each claim is an open file, and a Mac allows 256 of those.
_PHOTOGRAPHS_AT_ONCE = 128
_SECONDS_BETWEEN_TRIES = 0.5


def encoder_attributes(encoder: "Encoder") -> dict[str, Any]:
    return {
        "encoder": encoder.record.name,
        "encoder_key": encoder.stored_key,
        "encoder_source": json.dumps(encoder.source),
        "weights_sha256": encoder.record.weights.sha256,
        "licence": encoder.record.weights.licence,
    }


@dataclass
class _ClaimedPart:
    sources: Sequence[Source]
    claim: ExitStack
    vectors: dict[Source, np.ndarray] = field(default_factory=dict)


class VectorWriter:
    def __init__(
        self, output: Output, encoder: "Encoder", store: VectorStore, tiling: Tiling
    ) -> None:
        self._output, self._encoder, self._tiling = output, encoder, tiling
        self._store = store
        self.table = TileTable(output.folder)
        # By source: the manifest's cells for each finished one, and why each other one failed.
        self.rows: dict[str, dict[str, str]] = {}
        self.failures: dict[str, str] = {}
        # How many this process computed, under BAGS and TABLE.
        self.made: Counter[str] = Counter()
        # The tiles of those bags, and why others were dropped.
        self.kept, self.dropped = 0, Counter[str]()

    def write(self, large: Sequence[Source], tiles: Sequence[Source], all_at_once: bool) -> None:
        """A bag for each of the `large`, and the `tiles` in parts of the table.

        Unless `all_at_once`, as on a cluster, a slide or part is written before the next is begun.
        """
        self._uses = Counter(_stem(source).casefold() for source in large)
        self._samples = {source: sampled_stamp(Path(source.path)) for source in large}
        self._copies = Counter(self._samples.values())
        self._output.check_names([self._name_of(source) for source in large])
        parts = [tiles[n : n + _TILES_IN_PART] for n in range(0, len(tiles), _TILES_IN_PART)]
        parts = list(self.table.unfinished(parts))
        self._waiting = dict.fromkeys(large)
        with progress("computing_vectors", len(large) + sum(map(len, parts))) as self._advance:
            # What another process has stays waiting. That one may be killed.
            while True:
                for group in [[*self._waiting]] if all_at_once else _in_groups([*self._waiting]):
                    self._bags(group)
                turns = [parts] if all_at_once else [[part] for part in parts]
                parts = [part for turn in turns for part in self._parts(turn)]
                if not (parts or self._waiting):
                    break
                time.sleep(_SECONDS_BETWEEN_TRIES)
        self.rows |= {s.path: {"path": s.path} for s in tiles if s.path not in self.failures}

    def _parts(self, parts: Sequence[Sequence[Source]]) -> list[Sequence[Source]]:
        """Each is claimed when the store is ready for it. Returns those that others have."""
        whole, of_others = replace(self._tiling, largest=EVERY_SIZE), []
        held: deque[_ClaimedPart] = deque()
        part_of: dict[Source, _ClaimedPart] = {}

        def claimed(claims: ExitStack) -> Iterator[Case]:
            for part in parts:
                claim = claims.enter_context(ExitStack())
                if not claim.enter_context(self._output.claim(self.table.file_of(part).name)):
                    claim.close()
                    of_others.append(part)
                    continue
                with self._output.turn():
                    left = self.table.missing(part)
                held.append(_ClaimedPart(part, claim))
                for case in cases_of(left, whole, self._encoder.image_size, self.failures):
                    part_of[case.source] = held[-1]
                    yield case

        with ExitStack() as claims:
            for case, tiles in self._store.each(claimed(claims), self.failures):
                own = part_of.pop(case.source)
                # Results come in order, so the parts before this one are whole.
                while held[0] is not own:
                    self._write_part(held.popleft())
                own.vectors[case.source] = tiles.vectors[0]
                self._advance(1)
            while held:
                self._write_part(held.popleft())
        return of_others

    def _write_part(self, part: _ClaimedPart) -> None:
        if part.vectors:
            self.table.add(part.sources, part.vectors)
        part.claim.close()
        self._advance(len(part.sources) - len(part.vectors))
        self.made[TABLE] += len(part.vectors)

    def _bags(self, sources: Sequence[Source]) -> None:
        """Each is claimed only when the store is ready for it, and let go once it is written."""
        held: dict[Source, tuple[str, ExitStack]] = {}

        def claimed(claims: ExitStack) -> Iterator[Case]:
            for source in sources:
                name, claim = self._name_of(source), claims.enter_context(ExitStack())
                mine = claim.enter_context(self._output.claim(name.casefold()))
                # A job with other inputs may just have taken the name.
                if not mine or name != self._name_of(source):
                    claim.close()
                    continue
                cases = []
                if not self._is_finished(source, name):
                    size = self._encoder.image_size
                    cases = list(cases_of([source], self._tiling, size, self.failures))
                held[source] = name, claim
                yield from cases
                if not cases:
                    self._settle(source, *held[source])

        with ExitStack() as claims:
            for case, tiles in self._store.results(claimed(claims)):
                source = case.source
                if isinstance(tiles, Embeddings):
                    self._write_bag(self._output.folder / held[source][0], case, tiles)
                    self.kept += len(tiles.vectors)
                    self.dropped += tiles.dropped
                    self.made[BAGS] += 1
                else:
                    self.failures[source.path] = str(tiles)
                self._settle(source, *held[source])

    def _is_finished(self, source: Source, name: str) -> bool:
        found, bag = self._attributes(name), self._output.folder / name
        given = found.get("source_stamp"), found.get("given_microns_per_pixel")
        # Reading the whole file now, before its tiles, means that a later edit will show.
        if (source.stamp, *given) == (found.get("source_digest"), *self._known_by(source)):
            return True
        # Before format 4 a bag kept only the samples, so the file's date must vouch for the rest.
        undigested = "source_digest" not in found and given == self._known_by(source)
        return undigested and Path(source.path).stat().st_mtime <= bag.stat().st_mtime

    def _known_by(self, source: Source) -> tuple[str, float | None]:
        return self._samples[source], source.microns_per_pixel

    def _settle(self, source: Source, name: str, claim: ExitStack) -> None:
        claim.close()
        del self._waiting[source]
        self._advance(1)
        if source.path in self.failures:
            return
        scale = str(self._attributes(name).get("microns_per_pixel", ""))
        self.rows[source.path] = {"path": name, "source": source.path, "microns_per_pixel": scale}

    def _write_bag(self, path: Path, case: Case, tiles: Embeddings) -> None:
        assert case.extent and tiles.boxes is not None
        source, tiling = case.source, self._tiling
        attributes = encoder_attributes(self._encoder) | tiling.attributes()
        width, height = case.extent.file_size or case.extent.size
        attributes |= source.reading.attributes() | {
            "microns_per_pixel": tiling.microns_per_pixel or case.extent.microns_per_pixel,
            "patch_size_level0": int(tiles.boxes[0, 2]),
            "level0_width": width,
            "level0_height": height,
            "source": _printable(source.path),
            "source_stamp": self._samples[source],
            "source_digest": source.stamp,
            "given_microns_per_pixel": source.microns_per_pixel,
        }
        corners = Positions(tiles.boxes[:, :2], "scanned area", case.extent.origin)
        write_bag(path, tiles.vectors, corners, attributes)

    def _name_of(self, source: Source) -> str:
        """The image's own name, as CLAM and TRIDENT expect, unless another image has it too."""
        plain, sample = f"{BAGS}/{_stem(source)}.h5", self._samples[source]
        if found := self._attributes(plain):
            earlier = Path(found.get("source", ""))
            has_moved = found.get("source_stamp") == sample and not earlier.exists()
            is_free = earlier == Path(_printable(source.path)) or has_moved
        else:
            is_free = self._uses[_stem(source).casefold()] == 1
        # Only copies of one file need their places to tell them apart.
        mark = short_digest(source.name) if self._copies[sample] > 1 else sample
        unique = f"{BAGS}/{_stem(source)}-{mark[:8]}.h5"
        return plain if is_free and not (self._output.folder / unique).exists() else unique

    def _attributes(self, name: str) -> dict[str, Any]:
        with suppress(OSError), h5py.File(self._output.folder / name, locking=False) as file:
            return dict(file.attrs)
        return {}


def _in_groups(sources: Sequence[Source]) -> list[list[Source]]:
    """Photographs share batches. A slide fills its own, and should not wait for the next."""
    groups: list[list[Source]] = []
    for are_slides, run in groupby(sources, lambda source: is_slide(source.path)):
        alike, size = list(run), 1 if are_slides else _PHOTOGRAPHS_AT_ONCE
        groups += [alike[n : n + size] for n in range(0, len(alike), size)]
    return groups


def _stem(source: Source) -> str:
    return Path(source.path).stem.removesuffix(".ome").lstrip(".")[:120]


def _printable(path: str) -> str:
    """HDF5 holds only UTF-8."""
    return path.encode(errors="backslashreplace").decode()
