"""What is to be scored: files, folders, manifests and arrays, as one list."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image, ImageOps

from oscc_tl.data.bags import bags_or_images, is_bag
from oscc_tl.data.companions import without_companions
from oscc_tl.data.labels import column_identity, identity
from oscc_tl.data.listing import NAME, Listing, absolute
from oscc_tl.data.scenes import beside_run, given_scales, sources_of
from oscc_tl.data.sources import list_data
from oscc_tl.data.tables.rows import SHEET_SUFFIXES
from oscc_tl.images.cameras import read_alike
from oscc_tl.images.reading import file_behind, find_images
from oscc_tl.images.samples import Reading
from oscc_tl.images.source import Picture, Source
from oscc_tl.images.walk import walk
from oscc_tl.messages.errors import UserError
from oscc_tl.messages.notices import Notice, notice
from oscc_tl.outputs import without_own_output
from oscc_tl.runs.record import DataRecord
from oscc_tl.runs.tiling import ScaleFlags

_COLUMNS = ["path", NAME, "label", "group", "microns_per_pixel"]


def _of_pillow(image: Image.Image) -> Picture:
    if file := file_behind(image):
        return file
    upright = ImageOps.exif_transpose(image)
    deep = upright.mode.startswith("I") or upright.mode == "F"
    return _pictures_in(np.asarray(upright), deep)[0] if deep else upright


def _pictures_in(array: np.ndarray, deep: bool = False) -> list[np.ndarray]:
    deep = deep or (array.dtype.kind == "u" and array.dtype.itemsize == 2)
    batch = array if array.ndim == 4 else array[None]
    if not (array.size and (array.ndim == 2 or (batch.ndim == 4 and batch.shape[3] in (3, 4)))):
        raise UserError(
            f"An array of shape {array.shape} is no image. Give height × width × 3, in RGB order, "
            "or a batch of those."
        )
    if array.dtype.kind not in "iu" or array.min() < 0 or array.max() > (65535 if deep else 255):
        raise UserError(
            f"The array holds {array.dtype} values, and pixels must be whole numbers from 0 to "
            "255, or uint16. Convert it to uint8, multiplying by 255 first if it runs from 0 to 1."
        )
    return list(batch.astype(np.uint16 if deep else np.uint8, copy=False))


def _items(given: Any) -> Iterator[Path | pd.DataFrame | np.ndarray | Image.Image]:
    if isinstance(given, str | os.PathLike):
        if not (path := absolute(os.fspath(given))).exists():
            raise UserError(f"{path} does not exist. Give image files, folders or a manifest.")
        yield path
    elif isinstance(given, pd.DataFrame | Image.Image):
        yield given
    elif hasattr(given, "__array__") and np.asarray(given).dtype.kind not in "OU":
        yield from _pictures_in(np.asarray(given))
    else:
        for item in given:
            yield from _items(item)


def _is_manifest(item: object) -> bool:
    if isinstance(item, Path):
        return item.suffix.lower() in SHEET_SUFFIXES and item.is_file()
    return isinstance(item, pd.DataFrame)


def _rows_of(
    path: Path, top: Path, classes: Sequence[str], bags: bool, warnings: list[Notice]
) -> Iterator[dict[str, str]]:
    """A folder named after one of the run's classes labels what is in it."""
    known = {identity(name): name for name in classes}
    files = [path]
    if path.is_dir():
        files = without_own_output(path, filter(is_bag, walk(path))) if bags else []
        files = bags_or_images(files, [])[0]
        files = files or without_own_output(path, find_images(path, include_slides=True))
        files, passed_over = without_companions(files, path)
        warnings += passed_over
    for file in files:
        below = file.relative_to(top)
        labels = (known.get(identity(folder)) for folder in below.parts[:-1])
        yield {"path": str(file), NAME: below.as_posix(), "label": next(filter(None, labels), "")}


def list_sources(
    given: Any,
    root: str | Path | None,
    classes: Sequence[str],
    bags: bool = False,
    named: Sequence[str] = (),
) -> tuple[Listing, dict[str, Picture], list[str | Path]]:
    """Everything in the order given, each file once; the arrays; and every path that is read.

    With `bags`, a folder gives its bags, and its images only where it has none. A manifest
    also gives the columns that are `named`.
    """
    items = list(_items(given))
    if root and not any(map(_is_manifest, items)):
        raise UserError("--root goes with a manifest, and none is given. Drop it.")
    paths = [item for item in items if isinstance(item, Path) and not _is_manifest(item)]
    folders = [path if path.is_dir() else path.parent for path in paths]
    # As in training, a group pattern sees the path below the folder that was given.
    top = Path(os.path.commonpath(folders)) if folders else Path()
    rows: list[dict[str, str]] = []
    arrays: dict[str, Picture] = {}
    warnings: list[Notice] = []
    columns, wanted = list(_COLUMNS), set(map(column_identity, named))
    for item in items:
        if isinstance(item, np.ndarray | Image.Image):
            name = f"array-{len(arrays)}"
            arrays[name] = _of_pillow(item) if isinstance(item, Image.Image) else item
            rows.append({"path": name, NAME: name})
        elif _is_manifest(item):
            listed = list_data(item, root, labelled=False)
            asked = [name for name in listed.table if column_identity(name) in wanted]
            rows += listed.table.filter([*_COLUMNS, *asked]).to_dict("records")
            columns += [name for name in asked if name not in columns]
            warnings += listed.warnings
        else:
            rows += _rows_of(item, top, classes, bags, warnings)
    if not rows:
        raise UserError(f"There are no images in {', '.join(map(str, paths[:5])) or 'the list'}.")
    table = pd.DataFrame(rows, columns=columns, dtype=str).fillna("").drop_duplicates("path")
    read = [*(item for item in items if isinstance(item, Path)), *table["path"]]
    grouping = notice("by_manifest_groups") if (table["group"] != "").any() else None
    return Listing(table.reset_index(drop=True), warnings=warnings, grouping=grouping), arrays, read


def sources_for_run(
    table: pd.DataFrame,
    scale: ScaleFlags,
    trained: DataRecord,
    arrays: dict[str, Picture] | None = None,
) -> list[Source]:
    stated = zip(table["path"], given_scales(table, None), strict=True)
    ours = scale.trained_scale(trained)
    scales = [scale.microns_per_pixel or beside_run(*pair, ours) for pair in stated]
    sources = [replace(s, pixels=(arrays or {}).get(s.path)) for s in sources_of(table, scales)]
    return read_alike(Reading.parse(trained.reading), sources)
