"""From a listing to its sources: the photographs and slides, each with its scale."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from oscc_tl.data.bags import is_bag
from oscc_tl.data.listing import NAME, Listing, absolute
from oscc_tl.data.sources import list_data
from oscc_tl.images.reading import is_image, is_slide
from oscc_tl.images.samples import AS_STORED, Reading
from oscc_tl.images.source import Source
from oscc_tl.images.tiling import SAME_SCALE, check_scale
from oscc_tl.images.tissue import TissueRule
from oscc_tl.messages.errors import UserError
from oscc_tl.messages.events import announce
from oscc_tl.messages.notices import notice


def list_scenes(
    data: str | Path | pd.DataFrame, root: str | Path | None, masks: Path | None = None
) -> Listing:
    """Like any listing, but one image will do, and masks are not sources."""
    if not isinstance(data, pd.DataFrame) and absolute(data).is_file() and is_image(absolute(data)):
        row = {"path": str(absolute(data)), "label": "", "group": "", NAME: Path(data).name}
        listing = Listing(pd.DataFrame([row]))
    else:
        listing = list_data(data, root, labelled=False)
    paths = listing.table["path"]
    if is_bag(paths.iloc[0]):
        raise UserError(f"{paths.iloc[0]} holds vectors. Give the slides or photographs.")
    if masks:
        is_mask = paths.map(lambda path: Path(path).is_relative_to(absolute(masks)))
        if is_mask.all():
            raise UserError("--masks holds the images too. Put the masks in a folder of their own.")
        listing.table = listing.table[~is_mask].reset_index(drop=True)
    return listing


def given_scales(table: pd.DataFrame, for_all: float | None) -> list[float | None]:
    """Each source's microns per pixel by the flag or else the manifest. None leaves the file's."""
    check_scale(for_all)
    cells = table.get("microns_per_pixel", pd.Series("", table.index))
    scales = pd.to_numeric(cells.str.replace(",", "."), errors="coerce")
    if (wrong := (cells != "") & ~scales.between(0.01, 100)).any():
        raise UserError(
            f"The microns_per_pixel of {table['path'][wrong].iloc[0]} is '{cells[wrong].iloc[0]}'. "
            "Give a number from 0.01 to 100, or leave the cell empty."
        )
    return [for_all or (scale if cell else None) for cell, scale in zip(cells, scales, strict=True)]


def sources_of(table: pd.DataFrame, scales: Sequence[float | None]) -> list[Source]:
    """Each is named as its file is. Namesakes from different folders get a number."""
    names = [Path(path).name for path in table["path"]]
    uses = Counter(name.casefold() for name in names)
    names = [
        name if uses[name.casefold()] == 1 else f"{name}.{n}" for n, name in enumerate(names, 1)
    ]
    return [Source(*parts) for parts in zip(table["path"], names, scales, strict=True)]


def were_cut(table: pd.DataFrame) -> bool:
    """What `patches` cut is a tile, whatever its size."""
    return "side" in table and "source" in table


def reading_of(table: pd.DataFrame) -> Reading:
    """A run on what `patches` cut reads new pictures as the tiles' own were read."""
    if not (were_cut(table) and "tissue_rule" in table):
        return Reading()
    if not TissueRule.commonest(table["tissue_rule"]).by_region:  # An earlier release cut them.
        return AS_STORED
    stated = [Reading.parse(text) for text in set(table.get("pixel_reading", ())) if text]
    return Reading(camera_bits=tuple(sorted({bits for r in stated for bits in r.camera_bits})))


def beside_run(path: str, stated: float | None, trained: float | None) -> float | None:
    """A manifest's scale counts for a photograph only where it differs from the run's."""
    if stated is None or (trained and max(stated / trained, trained / stated) > SAME_SCALE):
        return stated
    return stated if is_slide(path) else trained


def warn_of_mixed_scales(manifest: pd.DataFrame) -> None:
    scales = pd.to_numeric(manifest["microns_per_pixel"], errors="coerce")
    if scales.max() > SAME_SCALE * scales.min():
        announce(notice("slides_differ_in_scale"))
