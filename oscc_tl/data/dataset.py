"""A checked and split set of pictures or of stored bags, ready for training or evaluation."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from PIL import Image

from oscc_tl.data.bags import Attributes
from oscc_tl.data.pictures import Pictures
from oscc_tl.data.splitting.splits import SplitSettings, inner_folds
from oscc_tl.data.splitting.strata import with_own_strata
from oscc_tl.images.reading import resize
from oscc_tl.images.reduced_jpeg import at_low_power
from oscc_tl.images.samples import Reading
from oscc_tl.images.scenes import Scene
from oscc_tl.images.slides import open_scene
from oscc_tl.images.source import Case, Source
from oscc_tl.images.tiling import LARGEST_TILE_PX, Tiling
from oscc_tl.messages.errors import UserError
from oscc_tl.messages.events import progress
from oscc_tl.messages.notices import Notice

TWO_LABELS = "the same picture under two labels"
# Fine-tuning sees at most this many tiles of one picture.
TUNED_TILES = 64
BAG_PICTURE_SIDE = 320


@dataclass
class Cases:
    """Who is in a set, whatever its files hold."""

    table: pd.DataFrame
    classes: list[str]
    # path, label, reason and group. A patient without files has no path.
    left_out: pd.DataFrame
    # Before any was left out or joined to another; None without groups.
    groups_found: int | None
    groups_left_out: dict[str, int]
    warnings: list[Notice]
    fingerprint: str
    grouping: Notice | None
    synthetic: bool
    credit: str | None
    microns_per_pixel: float | None
    # The manifest's own folds, whether or not the run follows them.
    given_folds: pd.Series | None

    @cached_property
    def labels(self) -> np.ndarray:
        """Each row's position in `classes`."""
        return pd.Index(self.classes).get_indexer(self.table["label"])

    @property
    def files_left_out(self) -> dict[str, int]:
        return self.left_out["reason"][self.left_out["path"] != ""].value_counts().to_dict()

    @property
    def files_found(self) -> int:
        return len(self.table) + sum(self.files_left_out.values())

    def inner_folds(
        self, rows: np.ndarray, settings: SplitSettings
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """Positions in `rows` to fit on and to score, for tuning inside a training split."""
        given = None if self.given_folds is None else self.given_folds.iloc[rows]
        table = with_own_strata(self.table.iloc[rows], settings)
        return inner_folds(table, given, settings.seed, settings.split_by)


@dataclass
class Bags:
    """The vectors of a set's cases, row for row. A bag's own are read when they are needed."""

    means: np.ndarray
    # Of each case's tiles: the channels' means, then their SDs.
    colour: np.ndarray
    counts: np.ndarray
    read: Callable[[int], np.ndarray]
    # Where the tiles of a picture lie.
    boxes: Callable[[int], np.ndarray | None] = lambda row: None


class StoredBags(NamedTuple):
    width: int
    # The median number in a bag.
    tiles: int
    # Those on which all the bags agree.
    attributes: Attributes


class Thumbnails(NamedTuple):
    # Among the rows that were asked for.
    positions: np.ndarray
    images: np.ndarray
    # Each one's own width and height.
    sizes: np.ndarray


@dataclass
class Dataset(Cases, ABC):
    """Cases, each of which gives its tiles' embeddings. Arrays follow the rows of `table`.

    Only its two kinds know whether a file is a tile, a larger picture or a stored bag.
    """

    @abstractmethod
    def embeddings(self, encode: Callable[["ImageSet"], Bags]) -> Bags:
        """`encode` runs a network over pictures, if these are pictures."""

    @abstractmethod
    def thumbnails(self, rows: np.ndarray) -> Thumbnails | None:
        """Of those rows whose pixels are at hand."""

    @property
    def stored(self) -> "StoredBags | None":
        """What is known of embeddings that came from files."""
        return None

    @property
    def cut_rows(self) -> Collection[int]:
        """The pictures that are more than one tile."""
        return ()

    @cached_property
    def places(self) -> np.ndarray:
        """How many tiles a network reads of each case, at most."""
        return np.ones(len(self.table), int)

    @cached_property
    def tiles(self) -> tuple["Dataset", np.ndarray]:
        """What a network is fine-tuned on: a set of single tiles, and the row that each is of."""
        return self, np.arange(len(self.table))

    def scale_of(self, row: int) -> float | None:
        """The microns a pixel of a picture that is cut."""
        return None

    def colour_of(self, rows: np.ndarray | slice) -> np.ndarray | None:
        """For the baseline of colour alone."""
        return None

    def signatures_of(self, rows: np.ndarray | slice) -> np.ndarray | None:
        """By which a copy of a picture is known."""
        return None


@dataclass
class ImageSet(Dataset):
    # Of each whole picture: the means of red, green and blue, then their standard deviations.
    colour: np.ndarray
    signatures: np.ndarray
    # Width and height, and the rule by which the pictures are cut. A set to evaluate has none.
    sizes: np.ndarray
    tiling: Tiling | None
    reading: Reading
    # By row, the cases that are more than one tile.
    cut: dict[int, Case]
    _pictures: Pictures
    _stored_rows: np.ndarray

    def embeddings(self, encode: Callable[["ImageSet"], Bags]) -> Bags:
        return encode(self)

    def thumbnails(self, rows: np.ndarray) -> Thumbnails:
        images = self.images(rows)
        if self._pictures.size < BAG_PICTURE_SIDE and self.sizes.max() > LARGEST_TILE_PX:
            images = np.array(list(map(self._overview, rows)), "uint8")
        return Thumbnails(np.arange(len(rows)), images, self.sizes[rows])

    def _overview(self, row: int) -> np.ndarray:
        """At the network's size, a large picture would be too small to show its map."""
        with self.open(row) as scene:
            return scene.read(0, 0, *scene.size, BAG_PICTURE_SIDE)

    @contextmanager
    def open(self, row: int) -> Iterator[Scene]:
        """To be seen as a whole."""
        with (
            open_scene(self.table["path"].iat[row], None, self.reading) as usual,
            at_low_power(usual) as scene,
        ):
            yield scene

    @property
    def cut_rows(self) -> Collection[int]:
        return self.cut

    def scale_of(self, row: int) -> float | None:
        extent = self.cut[row].extent
        return extent.microns_per_pixel if extent else None

    def colour_of(self, rows: np.ndarray | slice) -> np.ndarray:
        return self.colour[rows]

    def signatures_of(self, rows: np.ndarray | slice) -> np.ndarray:
        return self.signatures[rows]

    def images(self, rows: Sequence[int] | np.ndarray) -> np.ndarray:
        """Each whole picture, at the network's size."""
        return self._pictures.take(self._stored_rows[np.asarray(rows, np.intp)])

    def case(self, row: int) -> Case:
        assert self.tiling
        if row in self.cut:
            return self.cut[row]
        path, tile = self.table["path"].iat[row], self._pictures.tile(self._stored_rows[row])
        return Case(Source(path, path), self.tiling, self._pictures.size, known=tile)

    @cached_property
    def places(self) -> np.ndarray:
        counts = np.ones(len(self.table), int)
        counts[list(self.cut)] = [len(case.boxes()) for case in self.cut.values()]
        return counts

    def some_tiles(self, rows: np.ndarray, count: int) -> np.ndarray:
        """At most `count`, from cases all over `rows`."""
        rows = evenly_spaced(rows, count)
        return np.array([t for row in rows for t in self.case(row).sample(count // len(rows))])

    @cached_property
    def tiles(self) -> tuple[Dataset, np.ndarray]:
        if not self.cut:
            return self, np.arange(len(self.table))
        pictures, owners = Pictures(self._pictures.size), list[int]()
        with progress("cutting_tiles", len(self.table)) as advance:
            for row in range(len(self.table)):
                for tile in self.case(row).sample(TUNED_TILES):
                    pictures.put(len(owners), Image.fromarray(tile))
                    owners.append(row)
                advance(1)
        # A picture's tiles stay together, even where it has no group.
        groups = self.table["group"].where(self.table["group"] != "", self.table["digest"])
        table, folds = self.table.assign(group=groups), self.given_folds
        tiles = replace(
            self,
            table=table.iloc[owners].reset_index(drop=True),
            given_folds=None if folds is None else folds.iloc[owners].reset_index(drop=True),
            cut={},
            _pictures=pictures,
            _stored_rows=np.arange(len(owners)),
        )
        return tiles, np.array(owners)


@dataclass
class BagSet(Dataset):
    bags: Bags
    attributes: Attributes

    def embeddings(self, encode: Callable[[ImageSet], Bags]) -> Bags:
        return self.bags

    def thumbnails(self, rows: np.ndarray) -> Thumbnails | None:
        """Of each slide or photograph that is still where it was."""
        sources = self.table["source"].iloc[rows] if "source" in self.table else []
        found = {}
        for position, path in enumerate(sources):
            if path:
                with suppress(UserError, OSError), open_scene(path, None) as scene:
                    found[position] = Image.fromarray(scene.thumbnail(BAG_PICTURE_SIDE))
        if not found:
            return None
        images = np.array([resize(image, BAG_PICTURE_SIDE) for image in found.values()])
        return Thumbnails(np.array([*found]), images, np.array([x.size for x in found.values()]))

    @property
    def stored(self) -> StoredBags:
        tiles = int(np.median(self.bags.counts))
        return StoredBags(self.bags.means.shape[1], tiles, self.attributes)


def evenly_spaced(rows: np.ndarray, most: int) -> np.ndarray:
    return rows[np.linspace(0, len(rows) - 1, min(most, len(rows))).round().astype(int)]
