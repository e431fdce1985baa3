"""One pass over the files: each is decoded at most once, and all later steps use the result."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import imagecodecs
import numpy as np
import PIL
import tifffile
from PIL import Image

from oscc_tl.images.cameras import surveyed
from oscc_tl.images.reading import SlideGiven, decode_image, read_file, read_image, spans_files
from oscc_tl.images.samples import USUAL_READING, Reading
from oscc_tl.images.scenes import Photograph
from oscc_tl.images.slides import open_scene
from oscc_tl.images.source import THUMBNAIL_SIDE, Source, extent_of, short_digest
from oscc_tl.images.tiling import Extent
from oscc_tl.leakage.copies import SIGNATURE_LENGTH, find_copies, signature_of
from oscc_tl.messages.errors import UserError
from oscc_tl.process.cache import NO_CACHE, Cache
from oscc_tl.process.parallel import map_in_threads
from oscc_tl.version import __version__

# Raise it when decoding, the rule for copies or that for tissue changes between releases.
FINDINGS_VERSION = 1
_POWERS = np.arange(256.0)[:, None] ** np.arange(3)

Keep = Callable[[Image.Image], object]
# A file's digest, its extent and the other facts.
Described = tuple[str, Extent, dict[str, Any]]


@dataclass
class Scan:
    """A row for each path. The rows in `problems` could not be read and hold nothing."""

    digests: np.ndarray
    formats: np.ndarray
    sizes: np.ndarray
    colour: np.ndarray
    signatures: np.ndarray
    # Each with the scale that its file states.
    extents: dict[int, Extent]
    problems: dict[int, str]
    # What `keep` answered, now or when it last saw the picture.
    notes: dict[int, Any]
    # With the depths of the set's cameras.
    reading: Reading

    def copies_among(self, rows: np.ndarray, cache: Cache = NO_CACHE) -> np.ndarray:
        """Pairs i < j of positions in `rows` that show one picture.

        Of identical files, each is paired with the first, which alone is paired with others.
        """
        digests = self.digests[rows].astype(str)
        identical = identical_pairs(digests)
        first = np.arange(len(rows))
        first[identical[:, 1]] = identical[:, 0]
        # A large family is not listed in full, and what is listed must not depend on names.
        by_content = np.argsort(digests, kind="stable")
        signatures = self.signatures[rows[by_content]]
        about = f"copies {short_digest(signatures.tobytes())}"
        found = cache.recalled(about, lambda: find_copies(signatures).tolist())
        alike = np.sort(first[by_content[np.array(found, int).reshape(-1, 2)]])
        textured = ~_is_flat(self.colour[rows[identical[:, 0]]])
        pairs = np.vstack([identical[textured], alike[alike[:, 0] != alike[:, 1]]])
        return np.unique(pairs, axis=0)


def identical_pairs(digests: np.ndarray) -> np.ndarray:
    """The first position of each repeated digest, paired with each later one."""
    _, first, which = np.unique(digests, return_index=True, return_inverse=True)
    pairs = np.column_stack([first[which], np.arange(len(digests))])
    return pairs[pairs[:, 0] != pairs[:, 1]]


def _colour_of(image: Image.Image) -> np.ndarray:
    """The three channels' means, then their standard deviations."""
    count, total, squares = (np.array(image.histogram(), float).reshape(3, 256) @ _POWERS).T
    mean = total / count
    return np.concatenate([mean, np.sqrt(np.maximum(squares / count - mean**2, 0))])


def _is_flat(colour: np.ndarray) -> np.ndarray:
    """Equal bytes prove a copy even of a near-blank tile. Only flat tiles are equal by chance."""
    return colour[..., 3:].max(axis=-1) < 0.5


def is_flat_file(path: str) -> bool:
    with suppress(UserError):  # A slide is not, and a broken file is named when it is scored.
        return bool(_is_flat(_colour_of(read_image(path))))
    return False


def scan_cache(size: int, limit_gb: float) -> Cache:
    """For what is found in pictures, by these decoders, for a network that takes `size` px."""
    versions = [__version__, *(each.__version__ for each in (PIL, imagecodecs, tifffile, cv2))]
    return Cache(short_digest(f"{FINDINGS_VERSION} {versions} {size}"), limit_gb)


def _facts(image: Image.Image, note: object) -> dict[str, Any]:
    return {
        "format": image.format,
        "colour": _colour_of(image).tolist(),
        # Thumbnails of serial sections look alike, though the slides are no copies.
        "signature": signature_of(image).tolist() if image.format else 0,
        "note": note,
    }


def _of_photograph(path: Path, reading: Reading, keep: Keep, cache: Cache) -> Described:
    """It is known by all of its bytes, so it is read, but need not be decoded again."""
    digest = short_digest(content := read_file(path))

    def decoded() -> dict[str, Any]:
        image = decode_image(content, path, reading)
        scale = Photograph(image).microns_per_pixel
        return _facts(image, keep(image)) | {"size": image.size, "scale": scale}

    facts = (NO_CACHE if spans_files(content) else cache).recalled(f"{digest} {reading}", decoded)
    return digest, Extent(tuple(facts["size"]), facts["scale"], is_slide=False), facts


def _of_slide(path: Path, reading: Reading, keep: Keep) -> Described:
    """It is known by its thumbnail, so nothing is gained by keeping what that shows."""
    with open_scene(path, reading=reading) as slide:
        image = Image.fromarray(slide.thumbnail(THUMBNAIL_SIDE))
        return short_digest(image.tobytes()), extent_of(slide), _facts(image, keep(image))


def scan_images(
    paths: Sequence[str],
    keep: Callable[[int, Image.Image], object],
    slides: bool = False,
    reading: Reading = USUAL_READING,
    cache: Cache = NO_CACHE,
) -> Scan:
    """Describe every file, and hand its row number and picture to `keep`, in any thread.

    A picture that the `cache` knows is not decoded, nor handed over.
    """
    count, reading = len(paths), surveyed(reading, [Source(path, path) for path in paths], cache)
    scan = Scan(
        digests=np.full(count, "", object),
        formats=np.full(count, "", object),
        sizes=np.zeros((count, 2), np.int32),
        colour=np.zeros((count, 6), np.float32),
        signatures=np.zeros((count, SIGNATURE_LENGTH), np.int8),
        extents={},
        problems={},
        notes={},
        reading=reading,
    )

    def described(path: Path, keep: Keep) -> Described:
        try:
            return _of_photograph(path, reading, keep, cache)
        except SlideGiven:
            if not slides:
                raise
        return _of_slide(path, reading, keep)

    def describe(row: int) -> str | None:
        try:
            scan.digests[row], extent, facts = described(Path(paths[row]), partial(keep, row))
        except SlideGiven:
            raise
        except UserError as error:
            return str(error)
        scan.sizes[row], scan.extents[row] = extent.size, extent
        scan.formats[row], scan.colour[row] = facts["format"], facts["colour"]
        scan.signatures[row], scan.notes[row] = facts["signature"], facts["note"]
        return None

    for row, problem in enumerate(map_in_threads(describe, range(count), "reading_images")):
        if problem:
            scan.problems[row] = problem
    return scan
