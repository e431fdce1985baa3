"""One HDF5 file for each slide or photograph."""

import json
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import h5py

from oscc_tl.data.bags import write_bag
from oscc_tl.images.slides import Photograph, open_scene
from oscc_tl.images.tiler import reasons
from oscc_tl.images.tiling import Tiling
from oscc_tl.jobs.bagging import embed_scene
from oscc_tl.jobs.embedding.sources import Source, short_digest, work_through
from oscc_tl.outputs import Output
from oscc_tl.terminal.console import say, warn
from oscc_tl.terminal.errors import UserError

if TYPE_CHECKING:
    from oscc_tl.features.encoder import Encoder

BAGS = "bags"


def encoder_attributes(encoder: "Encoder") -> dict[str, Any]:
    return {
        "encoder": encoder.record.name,
        "encoder_key": encoder.key,
        "encoder_source": json.dumps(encoder.source),
        "weights_sha256": encoder.record.weights.sha256,
        "licence": encoder.record.weights.licence,
    }


class BagWriter:
    def __init__(
        self, output: Output, encoder: "Encoder", tiling: Tiling, photographs_at_scale: bool
    ) -> None:
        """With `photographs_at_scale`, one that has no scale is taken to have the tiles'."""
        self._output, self._encoder, self._tiling = output, encoder, tiling
        self._photographs_at_scale = photographs_at_scale
        # By source: the manifest's cells for each finished bag, and why each other one failed.
        self.rows: dict[Path, dict[str, str]] = {}
        self.failures: dict[Path, str] = {}
        self.made = 0

    def write(self, sources: Sequence[Source]) -> None:
        self._total = len(sources)
        self._uses = Counter(_stem(source).casefold() for source in sources)
        self._stamps = Counter(source.stamp for source in sources)
        self._output.check_names([self._name_of(source) for source in sources])
        work_through(sources, self._attempt)

    def _name_of(self, source: Source) -> str:
        """The image's own name, as CLAM and TRIDENT expect, unless another image has it too."""
        plain = f"{BAGS}/{_stem(source)}.h5"
        if found := self._attributes(plain):
            earlier = Path(found.get("source", ""))
            has_moved = found.get("source_stamp") == source.stamp and not earlier.exists()
            is_free = earlier == Path(_printable(source.path)) or has_moved
        else:
            is_free = self._uses[_stem(source).casefold()] == 1
        # Only copies of one file need their places to tell them apart.
        is_copy = self._stamps[source.stamp] > 1
        mark = short_digest(source.name) if is_copy else source.stamp
        unique = f"{BAGS}/{_stem(source)}-{mark[:8]}.h5"
        return plain if is_free and not (self._output.folder / unique).exists() else unique

    def _attributes(self, name: str) -> dict[str, Any]:
        with suppress(OSError), h5py.File(self._output.folder / name, locking=False) as file:
            return dict(file.attrs)
        return {}

    def _attempt(self, source: Source) -> bool:
        name = self._name_of(source)
        with self._output.claim(name.casefold()) as mine:
            # A job with other inputs may just have taken the name.
            if not mine or name != self._name_of(source):
                return False
            found = self._attributes(name)
            given = found.get("source_stamp"), found.get("given_microns_per_pixel")
            count = f"[{len(self.rows) + len(self.failures) + 1:,}/{self._total:,}]"
            if given != (source.stamp, source.microns_per_pixel):
                try:
                    found, summary = self._embed(source, self._output.folder / name)
                except UserError as error:
                    self.failures[source.path] = str(error)
                    warn(f"{count} {error}")
                    return True
                say(f"{count} {source.name}: {summary}")
                self.made += 1
        self.rows[source.path] = {
            "path": name,
            "source": str(source.path),
            "microns_per_pixel": str(found.get("microns_per_pixel", "")),
        }
        return True

    def _embed(self, source: Source, path: Path) -> tuple[dict[str, Any], str]:
        tiling, flag = self._tiling, "--source-microns-per-pixel"
        with open_scene(source.path, source.microns_per_pixel) as scene:
            if self._photographs_at_scale and isinstance(scene, Photograph):
                scene.given_scale = scene.microns_per_pixel or tiling.microns_per_pixel
            found = embed_scene(scene, source.path, self._encoder, tiling, flag)
        attributes = encoder_attributes(self._encoder) | tiling.attributes()
        attributes |= {
            "microns_per_pixel": tiling.microns_per_pixel or scene.microns_per_pixel,
            "patch_size_level0": int(found.boxes[0, 2]),
            "level0_width": scene.size[0],
            "level0_height": scene.size[1],
            "source": _printable(source.path),
            "source_stamp": source.stamp,
            "given_microns_per_pixel": source.microns_per_pixel,
        }
        # Other tools read a slide from its file's corner, not from that of the scanned area.
        write_bag(path, found.vectors, found.boxes[:, :2] + scene.origin, attributes)
        known = {name: value for name, value in attributes.items() if value is not None}
        return known, f"{len(found.boxes):,} tiles{reasons(found.dropped)}"


def _stem(source: Source) -> str:
    return source.path.stem.removesuffix(".ome").lstrip(".")[:120]


def _printable(path: Path) -> str:
    """HDF5 holds only UTF-8."""
    return str(path).encode(errors="backslashreplace").decode()
