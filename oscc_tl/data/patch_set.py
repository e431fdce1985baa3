"""Turning photographs and slides into a folder of tiles with a manifest."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from oscc_tl.console import say, warn
from oscc_tl.data.listing import NAME, Listing, absolute
from oscc_tl.data.sources import list_data
from oscc_tl.errors import UserError, some_of
from oscc_tl.files import atomic
from oscc_tl.images.cutting import Rules, Source, cut, safe_name
from oscc_tl.images.reading import find_images
from oscc_tl.images.tiling import reasons
from oscc_tl.tables import write_table


def list_scenes(
    data: str | Path, root: str | Path | None, out: Path, masks: Path | None
) -> Listing:
    """Like any listing, but one image will do, and masks and earlier tiles are not sources."""
    path = absolute(data)
    if path.is_file() and path in find_images(path.parent, include_slides=True):
        row = {"path": str(path), "label": "", "group": "", NAME: path.name}
        listing = Listing(pd.DataFrame([row]))
    else:
        listing = list_data(data, root, labelled=False)
    paths = listing.table["path"].map(Path)
    written = absolute(out) / "tiles"
    earlier = paths.map(lambda path: path.is_relative_to(written))
    if earlier.all() or path == absolute(out) / "manifest.csv":
        raise UserError(f"Writing to {out} would replace the input. Choose another --out.")
    is_mask = paths.map(lambda path: bool(masks) and path.is_relative_to(absolute(masks or "")))
    if (earlier | is_mask).all():
        raise UserError("--masks holds the images too. Put the masks in a folder of their own.")
    listing.table = listing.table[~(earlier | is_mask)].reset_index(drop=True)
    return listing


def pair_with_regions(
    table: pd.DataFrame, annotations: Path | None, masks: Path | None
) -> list[Source]:
    """Regions go by their image's name. GeoJSON that lies beside an image is used unasked."""
    for folder in (annotations, masks):
        if folder and not folder.is_dir():
            raise UserError(f"{folder} is not a folder. Give the folder that holds the regions.")
    paths = [Path(path) for path in table["path"]]
    if annotations:
        drawn = _match(paths, annotations.rglob("*.*json"), annotations)
    else:
        drawn = [_geojson_beside(path) for path in paths]
        bare = [path.name for path, file in zip(paths, drawn, strict=True) if not file]
        if bare and any(drawn):
            warn(f"These have no GeoJSON beside them, and are cut whole: {some_of(bare)}.")
    masked = _match(paths, find_images(masks), masks) if masks else [None] * len(paths)
    keys = [safe_name(path.stem) for path in paths]
    uses = Counter(key.casefold() for key in keys)
    keys = [key if uses[key.casefold()] == 1 else f"{key}+{n}" for n, key in enumerate(keys, 1)]
    columns = paths, table["label"], keys, drawn, masked, _stated_scales(table)
    return [Source(*parts) for parts in zip(*columns, strict=True)]


def _stated_scales(table: pd.DataFrame) -> list[float | None]:
    cells = table.get("microns_per_pixel", pd.Series("", table.index))
    scales = pd.to_numeric(cells.str.replace(",", "."), errors="coerce")
    if (wrong := (cells != "") & ~scales.between(0.01, 100)).any():
        raise UserError(
            f"The microns_per_pixel of {table[NAME][wrong].iloc[0]} is '{cells[wrong].iloc[0]}'. "
            "Give a number from 0.01 to 100, or leave the cell empty."
        )
    return [scale if cell else None for cell, scale in zip(cells, scales, strict=True)]


def _geojson_beside(image: Path) -> Path | None:
    names = (f"{image.stem}.geojson", f"{image.name}.geojson")
    return next(filter(Path.is_file, map(image.with_name, names)), None)


def _match(images: list[Path], files: Iterable[Path], folder: Path) -> list[Path | None]:
    by_name = defaultdict(list)
    for file in files:
        by_name[file.stem.casefold().removesuffix("_mask").removesuffix("-mask")].append(file)
    uses = Counter(image.stem.casefold() for image in images)
    matched: list[Path | None] = []
    for image in images:
        found = by_name[image.stem.casefold()] + by_name[image.name.casefold()]
        if len(found) > 1 or uses[image.stem.casefold()] > 1:
            found = [file for file in found if file.parent.name == image.parent.name]
        if len(found) != 1:
            raise UserError(
                f"{folder} needs exactly one file named {image.stem} for {image}. Where images "
                "share a name, put their regions in subfolders named like the images' own."
            )
        matched.append(found[0])
    return matched


def write_patch_set(
    table: pd.DataFrame, sources: list[Source], rules: Rules, out: Path, skip_broken: bool
) -> None:
    """`table` has a row for each source, whose columns pass to its tiles."""
    rows: list[dict] = []
    dropped: Counter[str] = Counter()
    manifest_file = out / "manifest.csv"
    if (out / "tiles").exists() != manifest_file.exists():
        raise UserError(
            f"{out} holds a folder tiles or a manifest.csv that patches did not write. "
            "Choose another --out."
        )
    with atomic(out / "tiles") as folder:
        for source, given in zip(sources, table.to_dict("records"), strict=True):
            try:
                tiles, lost = cut(source, rules, folder)
            except UserError as error:
                if not skip_broken:
                    raise UserError(f"{error} (--skip-broken passes over such images.)") from error
                warn(f"Skipped: {error}")
                continue
            say(f"{given[NAME]}: {len(tiles):,} tiles{reasons(lost)}")
            given["group"] = given["group"] or given[NAME]
            rows += [given | tile | {"path": f"tiles/{tile['path']}"} for tile in tiles]
            dropped += lost
        if not rows:
            raise UserError(
                f"No tile was kept{reasons(dropped)}. Lower --size, --min-tissue, "
                "--min-sharpness or --min-inside."
            )
    manifest = pd.DataFrame(rows).drop(columns=NAME)
    write_table(manifest_file, manifest)
    cut_count = manifest["source"].nunique()
    say(f"Kept {len(rows):,} tiles from {cut_count} of {len(sources)} images{reasons(dropped)}.")
    if unlabelled := (manifest["label"] == "").sum():
        warn(f"{unlabelled:,} tiles have no label. Use class folders or classified annotations.")
    scales = pd.to_numeric(manifest["microns_per_pixel"], errors="coerce")
    if scales.max() > 1.1 * scales.min():
        warn("The slides differ in scale. Give --microns-per-pixel for one field of view.")
