"""From a slide or photograph to its tiles' vectors, for `embed` and for runs on bags."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from oscc_tl.images.slides import Scene
from oscc_tl.images.tiler import Tiler
from oscc_tl.images.tiling import Tiling, grid
from oscc_tl.terminal.errors import UserError

if TYPE_CHECKING:
    from oscc_tl.features.encoder import Encoder

Key = TypeVar("Key")


@dataclass
class EmbeddedScene:
    # A row for each tile: left, top, width and height in full-resolution pixels.
    boxes: np.ndarray
    vectors: np.ndarray
    thumbnail: np.ndarray
    dropped: Counter[str]


def embed_stream(
    images: Iterable[tuple[Key, np.ndarray]], encoder: "Encoder", at_most: int
) -> tuple[list[Key], np.ndarray]:
    """Only one batch of pixels is held at a time."""
    # Rows that are never filled take no memory.
    vectors = np.empty((at_most, encoder.width), np.float32)
    keys: list[Key] = []
    stream: Iterator[tuple[Key, np.ndarray]] = iter(images)
    while batch := list(islice(stream, encoder.batch_size)):
        vectors[len(keys) : len(keys) + len(batch)] = encoder(np.stack([p for _, p in batch]))
        keys += [key for key, _ in batch]
    return keys, vectors[: len(keys)]


def embed_scene(
    scene: Scene,
    path: Path,
    encoder: "Encoder",
    tiling: Tiling,
    scale_flag: str = "--microns-per-pixel",
) -> EmbeddedScene:
    """`scale_flag` is the cure that is named if the scene's scale is needed and unknown."""
    side, stride = tiling.in_source(scene, path, scale_flag)
    if not (places := grid(scene.size, side, stride)):
        raise UserError(f"{path} is smaller than one tile, which spans {side:,} of its pixels.")
    tiler = Tiler(scene, tiling.tissue, f"Embedding {path.name}")
    boxes, vectors = embed_stream(
        tiler.cut(places, encoder.record.image_size), encoder, len(places)
    )
    if not boxes:
        raise tiler.why_empty(path)
    return EmbeddedScene(np.array(boxes), vectors, tiler.thumbnail, tiler.dropped)
