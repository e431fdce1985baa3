"""What the audit sees in the files themselves, whatever their labels."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from PIL import Image

from oscc_tl.data.bags import shared_attributes, summarise_bags
from oscc_tl.data.scan import Scan, identical_pairs, scan_images
from oscc_tl.images.tissue import MIN_SHARPNESS, sharpness, tissue_fraction
from oscc_tl.leakage.copies import families_of
from oscc_tl.leakage.overlaps import OverlapSearch
from oscc_tl.messages.errors import UserError
from oscc_tl.messages.notices import Notice, notice

_BLANK_BELOW = 0.05
# Focus is judged at about the size at which a network sees the picture.
_JUDGED_SIDE = 256

# For two rows, the lower first: the kind of link, the shared area and the agreeing keypoints.
Links = dict[tuple[int, int], tuple[str, float, int]]


@dataclass
class Examination:
    # Empty for a file that cannot be read.
    digests: np.ndarray
    links: Links
    # A row, its problem and a detail.
    problems: list[tuple[int, str, str]]
    # What a classifier could see without looking at the tissue: by name, a row for each file.
    properties: dict[str, np.ndarray]
    warnings: list[Notice] = field(default_factory=list)


def examine_images(paths: Sequence[str]) -> Examination:
    search = OverlapSearch(len(paths))
    quality = np.full((len(paths), 2), np.nan)
    # The same pixels are looked at once, under the row of whichever file came first.
    seen: dict[object, int] = {}
    twin = np.arange(len(paths))

    def look_at(row: int, image: Image.Image) -> None:
        twin[row] = seen.setdefault((image.size, hashlib.sha256(image.tobytes()).digest()), row)
        if twin[row] == row:
            search.add(row, image)
            tile = np.asarray(image.reduce(max(1, min(image.size) // _JUDGED_SIDE)))
            quality[row] = tissue_fraction(tile), sharpness(tile)

    scan = scan_images(paths, look_at)
    if len(scan.problems) == len(paths):
        raise UserError(f"No image can be read. {scan.problems[0]}")
    tissue, focus = quality[twin].T
    blank = np.flatnonzero(tissue < _BLANK_BELOW)
    blurred = np.flatnonzero((tissue >= _BLANK_BELOW) & (focus < MIN_SHARPNESS))
    problems: list[tuple[int, str, str]] = [
        *((row, "unreadable", message) for row, message in scan.problems.items()),
        *((row, "blurred", f"sharpness {focus[row]:.2f}") for row in blurred.tolist()),
        *((row, "blank", f"{tissue[row]:.0%} tissue") for row in blank.tolist()),
    ]
    properties = {
        "mean colour": scan.colour[:, :3],
        "image size": scan.sizes,
        "file format": pd.get_dummies(scan.formats).to_numpy(),
    }
    return Examination(scan.digests.astype(str), _links(scan, search, twin), problems, properties)


def _links(scan: Scan, search: OverlapSearch, twin: np.ndarray) -> Links:
    # In the order of their contents, so that names and the order of files change nothing.
    by_content = np.argsort(scan.digests.astype(str), kind="stable")
    distinct = by_content[~pd.Series(twin[by_content]).duplicated()]
    copies = scan.copies_among(np.arange(len(twin)))
    family = families_of(len(twin), copies)
    links: Links = {}
    inliers = {}
    for pair, found in search.matches(twin[distinct]).items():
        a, b = sorted(distinct[list(pair)].tolist())
        inliers[a, b] = found.inliers
        if family[a] != family[b]:
            kind = "warped" if found.warped else "overlap"
            links[a, b] = (kind, round(found.overlap, 2), found.inliers)
    for a, b in copies.tolist():
        kind = "identical" if scan.digests[a] == scan.digests[b] else "copy"
        links[a, b] = (kind, 1.0, inliers.get((a, b), 0))
    return links


def examine_bags(paths: Sequence[str]) -> Examination:
    bags, problems = summarise_bags(paths)
    if not bags:
        raise UserError(f"No bag can be read. {problems[0]}")
    try:
        warnings = shared_attributes({paths[row]: bag for row, bag in bags.items()})[1]
    except UserError as mixed:
        warnings = [notice("bags_cannot_be_mixed", error=mixed)]
    rows = np.array(list(bags))
    digests, tiles = np.full(len(paths), "", object), np.zeros((len(paths), 1))
    digests[rows], tiles[rows, 0] = zip(*((b.digest, b.tiles) for b in bags.values()), strict=True)
    pairs = rows[identical_pairs(digests[rows].astype(str))].tolist()
    return Examination(
        digests.astype(str),
        dict.fromkeys(map(tuple, pairs), ("identical", 1.0, 0)),
        [(row, "unreadable", message) for row, message in problems.items()],
        {"number of tiles": tiles},
        warnings,
    )
