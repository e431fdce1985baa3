"""One pass over the files: each is read and decoded once, and all later steps use the result."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from oscc_tl.images.cameras import surveyed
from oscc_tl.images.reading import SlideGiven, decode_image, read_file
from oscc_tl.images.samples import USUAL_READING, Reading
from oscc_tl.images.scenes import Photograph
from oscc_tl.images.slides import open_scene
from oscc_tl.images.source import THUMBNAIL_SIDE, Source, extent_of, short_digest
from oscc_tl.images.tiling import Extent
from oscc_tl.leakage.copies import SIGNATURE_LENGTH, find_copies, signature_of
from oscc_tl.process.parallel import map_in_threads
from oscc_tl.terminal.errors import UserError

_POWERS = np.arange(256.0)[:, None] ** np.arange(3)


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
    # With the depths of the set's cameras.
    reading: Reading

    def copies_among(self, rows: np.ndarray) -> np.ndarray:
        """Pairs i < j of positions in `rows` that show one picture.

        Of identical files, each is paired with the first, which alone is paired with others.
        """
        digests = self.digests[rows].astype(str)
        identical = identical_pairs(digests)
        first = np.arange(len(rows))
        first[identical[:, 1]] = identical[:, 0]
        # A large family is not listed in full, and what is listed must not depend on names.
        by_content = np.argsort(digests, kind="stable")
        alike = np.sort(first[by_content[find_copies(self.signatures[rows[by_content]])]])
        # Equal bytes prove a copy even of a near-blank tile. Only flat tiles are equal by chance.
        textured = self.colour[rows[identical[:, 0]], 3:].max(1) >= 0.5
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


def _picture_in(path: Path, slides: bool, reading: Reading) -> tuple[bytes, Image.Image, Extent]:
    """What tells the file from others, its picture and its extent. A slide gives a thumbnail."""
    try:
        content = read_file(path)
        image = decode_image(content, path, reading)
        return content, image, extent_of(Photograph(image))
    except SlideGiven:
        if not slides:
            raise
    with open_scene(path, reading=reading) as slide:
        image = Image.fromarray(slide.thumbnail(THUMBNAIL_SIDE))
        return image.tobytes(), image, extent_of(slide)


def scan_images(
    paths: Sequence[str],
    keep: Callable[[int, Image.Image], None],
    slides: bool = False,
    reading: Reading = USUAL_READING,
) -> Scan:
    """Describe every file, and hand its row number and picture to `keep`, in any thread."""
    count, reading = len(paths), surveyed(reading, [Source(path, path) for path in paths])
    scan = Scan(
        digests=np.full(count, "", object),
        formats=np.full(count, "", object),
        sizes=np.zeros((count, 2), np.int32),
        colour=np.zeros((count, 6), np.float32),
        signatures=np.zeros((count, SIGNATURE_LENGTH), np.int8),
        extents={},
        problems={},
        reading=reading,
    )

    def describe(row: int) -> str | None:
        try:
            content, image, extent = _picture_in(Path(paths[row]), slides, reading)
        except SlideGiven:
            raise
        except UserError as error:
            return str(error)
        scan.digests[row] = short_digest(content)
        scan.formats[row] = image.format
        scan.sizes[row], scan.extents[row] = extent.size, extent
        scan.colour[row] = _colour_of(image)
        # Thumbnails of serial sections look alike, though the slides are no copies.
        scan.signatures[row] = signature_of(image) if image.format else 0
        keep(row, image)
        return None

    for row, problem in enumerate(map_in_threads(describe, range(count), "Reading images")):
        if problem:
            scan.problems[row] = problem
    return scan
