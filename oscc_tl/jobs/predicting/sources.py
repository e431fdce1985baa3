"""What is to be scored: files, folders, manifests and arrays, as one list."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from oscc_tl.data.bags import is_bag
from oscc_tl.data.labels import identity
from oscc_tl.data.listing import NAME, Listing, absolute
from oscc_tl.data.scenes import given_scales
from oscc_tl.data.sources import list_data
from oscc_tl.images.reading import find_images, is_slide
from oscc_tl.images.samples import as_rgb
from oscc_tl.images.slides import Photograph, Scene, open_scene
from oscc_tl.images.walk import walk
from oscc_tl.outputs import without_own_output
from oscc_tl.terminal.errors import UserError

_MANIFEST_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xls", ".ods")
_COLUMNS = ["path", NAME, "label", "group", "microns_per_pixel"]
# A run's scale is the median of scales that may differ by this factor.
_SAME_SCALE = 1.1


@dataclass(frozen=True, eq=False)
class Source:
    """One file, or one array, which then has `pixels` and a path such as array-0."""

    path: str
    # Starts the names of its own output files.
    name: str
    label: str = ""
    group: str = ""
    microns_per_pixel: float | None = None
    pixels: np.ndarray | None = None

    def open(self) -> Scene:
        if self.pixels is None:
            return open_scene(self.path, self.microns_per_pixel)
        image = Image.fromarray(self.pixels.astype(np.uint8, copy=False))
        return Photograph(as_rgb(image), self.microns_per_pixel)


def _pictures_in(given: np.ndarray | Image.Image) -> list[np.ndarray]:
    array = np.asarray(given.convert("RGBA") if isinstance(given, Image.Image) else given)
    batch = array if array.ndim == 4 else array[None]
    if not (array.size and (array.ndim == 2 or (batch.ndim == 4 and batch.shape[3] in (3, 4)))):
        raise UserError(
            f"An array of shape {array.shape} is no image. Give height × width × 3, in RGB order, "
            "or a batch of those."
        )
    if array.dtype.kind not in "iu" or array.min() < 0 or array.max() > 255:
        raise UserError(
            f"The array holds {array.dtype} values, and pixels must be whole numbers from 0 to "
            "255. Convert it to uint8, multiplying by 255 first if it runs from 0 to 1."
        )
    return list(batch)


def _items(given: Any) -> Iterator[Path | pd.DataFrame | np.ndarray]:
    if isinstance(given, str | os.PathLike):
        if not (path := absolute(os.fspath(given))).exists():
            raise UserError(f"{path} does not exist. Give image files, folders or a manifest.")
        yield path
    elif isinstance(given, pd.DataFrame):
        yield given
    elif isinstance(given, Image.Image):
        yield from _pictures_in(given)
    elif hasattr(given, "__array__") and np.asarray(given).dtype.kind not in "OU":
        yield from _pictures_in(np.asarray(given))
    else:
        for item in given:
            yield from _items(item)


def _is_manifest(item: object) -> bool:
    if isinstance(item, Path):
        return item.suffix.lower() in _MANIFEST_SUFFIXES and item.is_file()
    return isinstance(item, pd.DataFrame)


def _rows_of(path: Path, top: Path, classes: Sequence[str], bags: bool) -> Iterator[dict[str, str]]:
    """A folder named after one of the run's classes labels what is in it."""
    known = {identity(name): name for name in classes}
    files = [path]
    if path.is_dir():
        files = without_own_output(path, filter(is_bag, walk(path))) if bags else []
        files = files or without_own_output(path, find_images(path, include_slides=True))
    for file in files:
        below = file.relative_to(top)
        labels = (known.get(identity(folder)) for folder in below.parts[:-1])
        yield {"path": str(file), NAME: below.as_posix(), "label": next(filter(None, labels), "")}


def list_sources(
    given: Any, root: str | Path | None, classes: Sequence[str], bags: bool = False
) -> tuple[Listing, dict[str, np.ndarray], list[str | Path]]:
    """Everything in the order given, each file once; the arrays; and every path that is read.

    With `bags`, a folder gives its bags, and its images only where it has none.
    """
    items = list(_items(given))
    if root and not any(map(_is_manifest, items)):
        raise UserError("--root goes with a manifest, and none is given. Drop it.")
    paths = [item for item in items if isinstance(item, Path) and not _is_manifest(item)]
    folders = [path if path.is_dir() else path.parent for path in paths]
    # As in training, a group pattern sees the path below the folder that was given.
    top = Path(os.path.commonpath(folders)) if folders else Path()
    rows: list[dict[str, str]] = []
    arrays: dict[str, np.ndarray] = {}
    warnings: list[str] = []
    for item in items:
        if isinstance(item, np.ndarray):
            arrays[name := f"array-{len(arrays)}"] = item
            rows.append({"path": name, NAME: name})
        elif _is_manifest(item):
            listed = list_data(item, root, labelled=False)
            rows += listed.table.filter(_COLUMNS).to_dict("records")
            warnings += listed.warnings
        else:
            rows += _rows_of(item, top, classes, bags)
    if not rows:
        raise UserError(f"There are no images in {', '.join(map(str, paths[:5])) or 'the list'}.")
    table = pd.DataFrame(rows, columns=_COLUMNS, dtype=str).fillna("").drop_duplicates("path")
    read = [*(item for item in items if isinstance(item, Path)), *table["path"]]
    return Listing(table.reset_index(drop=True), warnings=warnings), arrays, read


def _usable_scale(path: str, stated: float | None, trained: float | None) -> float | None:
    """A manifest's scale counts for a tile only where it differs from the run's."""
    if stated is None or is_slide(path):
        return stated
    if trained is None or max(stated / trained, trained / stated) <= _SAME_SCALE:
        return trained
    return stated


def sources_of(
    table: pd.DataFrame,
    given_scale: float | None,
    trained_scale: float | None,
    arrays: dict[str, np.ndarray] | None = None,
) -> list[Source]:
    """Namesakes from different folders get a number."""
    names = [Path(path).name for path in table["path"]]
    uses = Counter(name.casefold() for name in names)
    names = [
        name if uses[name.casefold()] == 1 else f"{name}.{n}" for n, name in enumerate(names, 1)
    ]
    stated = zip(
        table["path"], given_scales(Listing(table.assign(**{NAME: names})), None), strict=True
    )
    scales = [given_scale or _usable_scale(*pair, trained_scale) for pair in stated]
    pixels = map((arrays or {}).get, table["path"])
    columns = table["path"], names, table["label"], table["group"], scales, pixels
    return [Source(*parts) for parts in zip(*columns, strict=True)]
