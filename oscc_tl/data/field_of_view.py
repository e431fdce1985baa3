"""Gives a training set one field of view: which pictures are tiles, and how the others are cut."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from oscc_tl.data.listing import Listing
from oscc_tl.data.scenes import beside_run, given_scales, sources_of, were_cut
from oscc_tl.images.reading import SlideGiven, is_slide, size_of
from oscc_tl.images.source import Case
from oscc_tl.images.tiling import (
    EVERY_SIZE,
    SAME_FIELD,
    SAME_SCALE,
    Extent,
    FieldTooSmall,
    Tiling,
    check_scale,
    is_tile_sized,
)
from oscc_tl.images.tissue import CUTTING_RULE, OUTLINING_RULE, TissueRule
from oscc_tl.messages.errors import UserError, some_of
from oscc_tl.messages.notices import Notice, notice
from oscc_tl.process.cache import Cache
from oscc_tl.process.parallel import map_in_threads
from oscc_tl.settings import Settings

# That of a 20× scan, on which pathology encoders were trained.
ENCODERS_MICRONS = 0.5
MICRONS_AT_POWER = {"high": ENCODERS_MICRONS, "low": 2 * ENCODERS_MICRONS}
NO_TISSUE, NARROW = "no tile of sharp tissue", "a smaller field of view than the others"
_FILES_ASKED = 201
_OUTLINING_STRIDE = 0.75
# Coarser tiles can be cut to a finer scale, and not the reverse. So the scale is the finest that
# this share of the tiles has.
_FINEST_SHARE = 0.1


def are_tiles(table: pd.DataFrame, input_px: int) -> bool:
    """Whether half of the pictures or more are tiles already. Only headers are read."""
    if were_cut(table):
        return True
    paths = np.sort(table["path"].to_numpy(object))[:: len(table) // _FILES_ASKED + 1]
    small = [not is_slide(path) and is_tile_sized(size_of(Path(path)), input_px) for path in paths]
    return 2 * sum(small) >= len(small)


def _one_scale(scales: list[float], warnings: list[Notice], whole: bool) -> float | None:
    if not scales:
        return None
    if max(scales) <= SAME_SCALE * min(scales):
        return float(np.median(scales))
    if whole:
        warnings.append(notice("no_one_scale"))
        return None
    return float(np.quantile(scales, _FINEST_SHARE, method="lower"))


def _tiling(listing: Listing, extents: list[Extent], settings: Settings, input_px: int) -> Tiling:
    slides, whole = any(e.is_slide for e in extents), settings.treat_as == "tiles"
    scales = [e.microns_per_pixel for e in extents if e.microns_per_pixel and not e.is_slide]
    scale = settings.microns_per_pixel or listing.microns_per_pixel
    if settings.treat_as == "bags":
        field, rule = (input_px, input_px), replace(CUTTING_RULE, judged_px=input_px)
        rule = replace(OUTLINING_RULE, judged_px=input_px) if settings.outlines else rule
        scale = scale or (MICRONS_AT_POWER[settings.power] if slides else None)
    else:
        sizes = [extent.size for extent in extents]
        field = tuple(np.median(sizes, axis=0).round().astype(int).tolist())
        rule = TissueRule.commonest(listing.table.get("tissue_rule", ()))
    scale = scale or _one_scale(scales, listing.warnings, whole)
    if slides and whole:
        raise SlideGiven(Path(listing.table["path"][[e.is_slide for e in extents]].iloc[0]))
    if slides and not scale:
        raise UserError(
            "There are slides among the tiles, whose scale is unknown. Give it as "
            "--microns-per-pixel, and the slides will be cut to match."
        )
    changes: dict[str, Any] = {
        "min_tissue": settings.min_tissue,
        "min_sharpness": settings.min_sharpness,
        "detector": listing.detector,
    }
    rule = replace(rule, **{name: value for name, value in changes.items() if value is not None})
    largest = EVERY_SIZE if whole else (min(field) * SAME_FIELD, max(field) * SAME_FIELD)
    low = settings.power == "low"
    tiling = Tiling(field, scale, rule, largest=largest, of_run=True, low_power=low)
    if not settings.outlines:
        return tiling
    # No picture is reduced to one tile, and tiles overlap, so that they leave no seams.
    return replace(tiling, largest=(1, 1), stride=round(input_px * _OUTLINING_STRIDE))


def one_field_of_view(
    listing: Listing, stated: dict[int, Extent], settings: Settings, input_px: int, cache: Cache
) -> tuple[Tiling, dict[int, Case], dict[int, str]]:
    """The tiling and, by row, the cases that are cut and what is wrong with any file's scale.

    Pictures that cannot show the set's field of view are left out of the listing.
    """
    check_scale(settings.microns_per_pixel)
    table, cuts = listing.table, settings.treat_as == "bags"
    for_all = settings.source_microns_per_pixel or (None if cuts else settings.microns_per_pixel)
    # A slide's own scale is not that of the tiles beside it.
    extents = [stated[row] for row in table.index]
    given = [
        own if extent.is_slide and not settings.source_microns_per_pixel else for_all or own
        for extent, own in zip(extents, given_scales(table, None), strict=True)
    ]
    extents = [
        extent._replace(microns_per_pixel=scale or extent.microns_per_pixel)
        for extent, scale in zip(extents, given, strict=True)
    ]
    tiling = _tiling(listing, extents, settings, input_px)
    cut, problems, narrow, resized = {}, {}, [], []
    for row, source, extent in zip(table.index, sources_of(table, given), extents, strict=True):
        if source.microns_per_pixel:
            scale = beside_run(source.path, source.microns_per_pixel, tiling.microns_per_pixel)
            extent = extent._replace(microns_per_pixel=scale or extent.microns_per_pixel)
            source = replace(source, microns_per_pixel=scale)
        source = replace(source, reading=listing.reading, scanned=table["digest"].at[row])
        try:
            if not tiling.is_one_tile(extent, source.path):
                cut[row] = Case(source, tiling, input_px, extent)
                cut[row].boxes()
            elif max(extent.size) * SAME_FIELD < max(tiling.field):
                resized.append(source.name)
        except FieldTooSmall:
            narrow.append(row)
        except UserError as error:
            problems[row] = str(error)
    cut = {row: case for row, case in cut.items() if row not in problems}
    listing.leave_out(listing.table.index.isin(narrow), NARROW)
    _leave_out_empty(listing, cut, problems, cache)
    if settings.treat_as != "tiles":
        _name_odd_ones(listing, tiling, [] if cuts else list(cut.values()), resized)
    return tiling, cut, problems


def _leave_out_empty(
    listing: Listing, cut: dict[int, Case], problems: dict[int, str], cache: Cache
) -> None:
    """Before the split is made, which a picture without tiles would spoil."""

    def is_empty(row: int) -> bool:
        try:
            return cache.recalled(f"empty {cut[row].key}", lambda: not cut[row].sample(1))
        except UserError as error:
            problems[row] = str(error)
            return False

    rows = list(cut)
    found = map_in_threads(is_empty, rows, "finding_tissue")
    empty = [row for row, is_so in zip(rows, found, strict=True) if is_so]
    if len(empty) == len(listing.table):
        raise UserError("No picture has a tile to use. Lower --min-tissue or --min-sharpness.")
    listing.leave_out(listing.table.index.isin(empty), NO_TISSUE)


def _name_odd_ones(
    listing: Listing, tiling: Tiling, larger: list[Case], smaller: list[str]
) -> None:
    field = "{} × {} px".format(*tiling.field)
    if larger:
        listing.warnings.append(
            notice(
                "pictures_cut", field=field, names=some_of([case.source.name for case in larger])
            )
        )
    if smaller:
        listing.warnings.append(notice("pictures_enlarged", field=field, names=some_of(smaller)))
