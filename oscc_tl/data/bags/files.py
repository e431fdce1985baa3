"""Reading one bag from HDF5, PyTorch's or NumPy's file, and writing one."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from oscc_tl.data.bags.attributes import Attributes, for_trident, in_our_words, of_stamp_1
from oscc_tl.images.positions import Origin, Positions
from oscc_tl.messages.errors import UserError, some_of
from oscc_tl.storage.files import atomic
from oscc_tl.storage.torch_files import StoredArray, read_arrays

HDF5_SUFFIXES = (".h5", ".hdf5")
BAG_SUFFIXES = (*HDF5_SUFFIXES, ".pt", ".npy")
MAX_BAG_VALUES = 500_000_000
# The last is a file's only array.
_VECTORS = ("features", "feats", "")
_MARGIN = ("scanned_area_left", "scanned_area_top")


@dataclass
class Bag:
    """Where the file gives them, `attributes` has `encoder`, `weights_sha256`, and the tiles'
    `microns_per_pixel` and `patch_size`, beside whatever else it holds.

    Its `feat_type` is STAMP's word for what a vector describes: a tile, slide or patient.
    """

    # Tiles × width, float32.
    features: np.ndarray
    # Each tile's left and top, in `unit`, or None.
    coords: np.ndarray | None
    attributes: Attributes

    @property
    def unit(self) -> str:
        """Of `coords` and `tile_side`: STAMP's "um", or "px" of the full-resolution slide."""
        return "um" if self.attributes.get("unit") == "um" else "px"

    @property
    def tile_side(self) -> float | None:
        side = self.attributes.get("tile_size_um" if self.unit == "um" else "patch_size_level0")
        return float(side) if isinstance(side, int | float) else None

    @property
    def knows_margin(self) -> bool:
        """Only `embed` records where a slide's scanned area begins."""
        return all(isinstance(self.attributes.get(name), int) for name in _MARGIN)

    @property
    def positions(self) -> Positions | None:
        if self.coords is None or self.unit != "px":
            return None
        left, top = (int(self.attributes[name]) if self.knows_margin else 0 for name in _MARGIN)
        scanned = self.attributes.get("coords_origin") == "scanned area"
        origin: Origin = "scanned area" if scanned else "file"
        return Positions(self.coords, origin, (left, top))


def is_bag(path: str | Path) -> bool:
    return str(path).lower().endswith(BAG_SUFFIXES)


def write_bag(
    path: Path, features: np.ndarray, coords: Positions | np.ndarray, attributes: Mapping[str, Any]
) -> None:
    """TRIDENT's layout, whose `coords` count from the file's corner. None is not written."""
    known = {name: value for name, value in attributes.items() if value is not None}
    if isinstance(coords, Positions):
        known |= {"coords_origin": "file", **dict(zip(_MARGIN, coords.margin, strict=True))}
        coords = coords.counted_from("file")
    with atomic(path) as unfinished, h5py.File(unfinished, "w") as file:
        file["features"], file["coords"] = features, np.asarray(coords, np.int64).reshape(-1, 2)
        file.attrs.update(known)
        file["features"].attrs.update({name: known[name] for name in {"encoder"} & set(known)})
        file["coords"].attrs.update(for_trident(known))


@contextmanager
def _opened(path: Path) -> Iterator[tuple[dict[str, StoredArray], dict[str, Any]]]:
    """The arrays by name, and the attributes."""
    suffix = path.suffix.lower()
    kind = {".pt": "PyTorch", ".npy": "NumPy"}.get(suffix, "HDF5")
    try:
        if kind == "PyTorch":
            yield read_arrays(path), {}
        elif kind == "NumPy":
            mapped = np.lib.format.open_memmap(path, "r")
            yield {"": StoredArray(mapped.shape, partial(np.array, mapped))}, {}
        else:
            with h5py.File(path, "r", locking=False) as file:
                held = {n: item for n, item in file.items() if isinstance(item, h5py.Dataset)}
                holders = [held[name] for name in ("coords", *_VECTORS) if name in held]
                attributes = {n: v for each in (*holders, file) for n, v in each.attrs.items()}
                arrays = {
                    name: StoredArray(item.shape or (0,), partial(item.__getitem__, ()))
                    for name, item in held.items()
                }
                yield arrays, attributes
    except (OSError, KeyError, RuntimeError, ValueError) as error:
        raise UserError(f"{path} is not a readable {kind} file ({error}).") from error


def arrays_in(path: Path) -> set[str]:
    """Their names. A file that cannot be read has none."""
    try:
        with _opened(path) as (arrays, _):
            return set(arrays)
    except UserError:
        return set()


def holds_vectors(path: Path) -> bool:
    return not arrays_in(path).isdisjoint(_VECTORS)


def _without_spare_axes(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Published vectors often keep an axis of length one, such as a batch's."""
    kept = list(shape)
    while len(kept) > 2 and 1 in kept:
        kept.remove(1)
    return tuple(kept)


def _vectors_in(arrays: Mapping[str, StoredArray], path: Path) -> np.ndarray:
    stored = next((arrays[name] for name in _VECTORS if name in arrays), None)
    if stored is None:
        held = some_of(list(arrays)) or "nothing"
        raise UserError(f"{path} has no array named features or feats. It holds {held}.")
    shape = _without_spare_axes(stored.shape)
    if not math.prod(shape):
        raise UserError(f"{path} is an empty bag: it has no tiles.")
    if math.prod(shape) > MAX_BAG_VALUES:
        raise UserError(f"{path} holds over {MAX_BAG_VALUES:,} values, the limit for a bag.")
    values = stored.read()
    if len(shape) not in (1, 2) or values.dtype.kind not in "fiu":
        raise UserError(
            f"{path} holds {values.dtype} of shape {stored.shape}, not one row of numbers a tile."
        )
    return np.require(values.reshape(shape), np.float32, ("C", "W"))


def _described(features: np.ndarray, places: int) -> str | None:
    """What a vector describes. One row without a place may be a small slide's only tile."""
    if features.ndim == 2 and len(features) > 1:
        return "tile"
    # TRIDENT keeps the tiles' places beside a slide's one vector.
    return "tile" if places == 1 else "slide" if places or features.ndim == 1 else None


def read_bag(path: str | Path) -> Bag:
    """A bag that is damaged, empty or not finite is refused by name."""
    if not Path(path).is_file():
        raise UserError(f"{path} does not exist.")
    with _opened(Path(path)) as (arrays, stored):
        vectors, attributes = _vectors_in(arrays, Path(path)), in_our_words(stored)
        shape = _without_spare_axes(arrays["coords"].shape) if "coords" in arrays else ()
        places = math.prod(shape[:-1]) if shape[-1:] == (2,) else 0
        if described := _described(vectors, places):
            attributes.setdefault("feat_type", described)
        features, coords = np.atleast_2d(vectors), None
        if places == len(features):
            coords = arrays["coords"].read().reshape(-1, 2)
    if coords is not None and coords.dtype.kind not in "fiu":
        coords = None
    if coords is not None and "feats" in arrays:
        attributes, coords = of_stamp_1(attributes, coords)
    if spoilt := np.count_nonzero(~np.isfinite(features).all(1)):
        raise UserError(
            f"{path} has values that are not finite in {spoilt:,} of its {len(features):,} tiles."
        )
    return Bag(features, coords, attributes)
