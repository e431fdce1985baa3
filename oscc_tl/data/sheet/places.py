"""The places in which a file may carry the name by which a sheet knows it."""

import functools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from oscc_tl.data.bags import BAG_SUFFIXES
from oscc_tl.data.listing import NAME, Listing
from oscc_tl.images.reading import IMAGE_SUFFIXES
from oscc_tl.images.scanners import SLIDE_SUFFIXES
from oscc_tl.messages.notices import Notice, notice
from oscc_tl.storage.names import unpadded

# A cell that gives a file's path is compared by this many of its last parts, at most.
MOST_PARTS = 4
_ENDINGS = "|".join(map(re.escape, {*IMAGE_SUFFIXES, *SLIDE_SUFFIXES, *BAG_SUFFIXES, ".ome"}))
_SUFFIX = re.compile(f"({_ENDINGS})+$", re.IGNORECASE)
_OF_A_CAMERA = re.compile(r"(?i)(img|image|dsc.?|pxl|photo|picture|snap|capture|scan)[\W_]+\d")


def stem_of(name: str) -> str:
    return _SUFFIX.sub("", name)


def tail_of(path: str, parts: int) -> str:
    return "/".join(stem_of(path).replace("\\", "/").split("/")[-parts:])


@dataclass(eq=False)
class Place:
    phrase: Notice
    kind: Literal["group", "column", "folder", "start", "file", "anywhere", "inside"]
    # The names that each file has here. The last of them that the sheet knows counts.
    choices: Iterable[list[str]]
    # Of a folder. The files' own names lie below all folders.
    depth: float = np.inf
    of_sources: bool = False

    @functools.cached_property
    def names(self) -> np.ndarray:
        """Files × choices, filled with blanks."""
        choices = list(self.choices)
        width = max(1, *map(len, choices))
        return np.array([names + [""] * (width - len(names)) for names in choices], object)

    @functools.cached_property
    def coded(self) -> tuple[np.ndarray, pd.Index]:
        """Each name's position among the distinct keys, or -1 for a blank; and those keys."""
        which, names = pd.factorize(self.names.ravel())
        codes, keys = pd.factorize(np.array([unpadded(name) or None for name in names], object))
        return codes[which].reshape(self.names.shape), pd.Index(keys, dtype=object)


def places_in(listing: Listing) -> Iterator[Place]:
    table = listing.table
    if listing.grouping:
        yield Place(listing.grouping, "group", ([group] for group in table["group"]))
    yield from _places_in_paths(table[NAME].tolist(), table["path"].tolist())
    # Tiles and bags also go by the name of the picture that they were made from.
    if "source" in table and stem_of(table["source"].iloc[0]) != table["source"].iloc[0]:
        sources = table["source"].str.replace("\\", "/").tolist()
        for place in _places_in_paths(sources, sources):
            yield replace(place, of_sources=True)


def places_inside_names(listing: Listing) -> Iterator[Place]:
    """As 007 stands in Resection_HE_007. They are tried only where no other place fits."""
    stems = [stem_of(name.rpartition("/")[2]) for name in listing.table[NAME]]
    stems = ["" if _OF_A_CAMERA.match(stem) else stem for stem in stems]
    later = [[stem[gap.end() :] for gap in re.finditer(r"[\W_]+", stem)] for stem in stems]
    for skipped in range(min(MOST_PARTS, max(map(len, later)))):
        # A name that recurs behind other words, as in Normal_1 and OSCC_1, is a counter.
        own = [rest[skipped] if len(rest) > skipped else "" for rest in later]
        if len(set(own) - {""}) >= 0.9 * len(set(stems)):
            yield Place(notice("by_part_of_names"), "inside", map(_starts, own))


def _starts(name: str) -> list[str]:
    stem = stem_of(name)
    return [*(stem[: gap.start()] for gap in re.finditer(r"(?<=[^\W_])[\W_]", stem)), stem]


def _places_in_paths(names: list[str], paths: list[str]) -> Iterator[Place]:
    parts = [name.split("/") for name in names]
    for depth in range(max(map(len, parts)) - 1):
        folders = [path[:-1][depth : depth + 1] for path in parts]
        yield Place(notice("by_folders"), "folder", folders, depth)
    starts = [_starts(path[-1]) for path in parts]
    yield Place(notice("by_start_of_names"), "start", starts)
    tails = ([tail_of(path, n) for n in range(1, MOST_PARTS + 1)] for path in paths)
    yield Place(notice("by_names"), "file", tails)
    if any(len(path) > 1 for path in parts):
        both = (path[:-1] + start for path, start in zip(parts, starts, strict=True))
        yield Place(notice("by_folders_and_names"), "anywhere", both)
