"""The photographs or slides that a run's tiles or bags were made from, as counts."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from oscc_tl.data.listing import read_left_out
from oscc_tl.images.reading import is_slide
from oscc_tl.messages.notices import shared_reasons
from oscc_tl.runs.record import RunRecord

# As `patches` names a tile: its picture's folder, then its place.
_TILE = re.compile(r"([^/\\]+)[/\\]\1_x\d+_y\d+\.png$")


@dataclass
class Origins:
    noun: str
    used: int
    # Those that gave any tile or bag, and the median number of tiles in use from one.
    cut: int
    tiles: int
    # Where the rows are tiles: the whole pictures among the record's files left out, by reason.
    left_out: dict[str, int]


def origins_of(folder: Path, record: RunRecord, rows: pd.DataFrame) -> Origins | None:
    """None unless the rows are the output of `patches` or `embed`."""
    tiles = "tissue_rule" in rows and "side" in rows
    ours = tiles or (record.data.bags and "microns_per_pixel" in rows)
    if not ours or "source" not in rows or (rows["source"] == "").any():
        return None
    sizes = rows["source"].value_counts()
    noun = "slide" if 2 * sum(map(is_slide, sizes.index)) > len(sizes) else "photograph"
    gone = [row for row in read_left_out(folder) if row.path and tiles]
    whole = Counter(row.reason for row in gone if not _TILE.search(row.path))
    paths = [*rows["path"], *(row.path for row in gone)] if gone else []
    cut = {found[1] for found in map(_TILE.search, paths) if found}
    return Origins(
        noun, len(sizes), max(len(cut), len(sizes)), int(sizes.median()), shared_reasons(whole)
    )
