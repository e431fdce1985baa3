"""Bags: one slide's tile vectors in an HDF5 file, as `embed`, CLAM, TRIDENT and STAMP write it."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from oscc_tl.process.parallel import map_in_threads
from oscc_tl.storage.files import atomic
from oscc_tl.terminal.errors import UserError, some_of

BAG_SUFFIXES = (".h5", ".hdf5")
MAX_BAG_VALUES = 500_000_000
# STAMP's names for what TRIDENT and `embed` record too.
_SYNONYMS = {"extractor": "encoder", "tile_size_px": "patch_size"}
# Where TRIDENT looks for these attributes.
_BESIDE = {"features": ("encoder",), "coords": ("patch_size", "patch_size_level0")}

Attributes = dict[str, str | int | float]


@dataclass
class Bag:
    """Where the file gives them, `attributes` has `encoder`, `weights_sha256`, and the tiles'
    `microns_per_pixel` and `patch_size`, beside whatever else it holds."""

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
        return None if side is None else float(side)


def is_bag(path: str | Path) -> bool:
    return str(path).lower().endswith(BAG_SUFFIXES)


def write_bag(
    path: Path, features: np.ndarray, coords: np.ndarray, attributes: Mapping[str, Any]
) -> None:
    """CLAM's and TRIDENT's layout: `coords` are full-resolution pixels. None is not written."""
    known = {name: value for name, value in attributes.items() if value is not None}
    with atomic(path) as partial, h5py.File(partial, "w") as file:
        file["features"], file["coords"] = features, np.asarray(coords, np.int64).reshape(-1, 2)
        file.attrs.update(known)
        for array, names in _BESIDE.items():
            file[array].attrs.update({name: known[name] for name in names if name in known})


def read_bag(path: str | Path) -> Bag:
    """A bag that is damaged, empty or not finite is refused by name."""
    if not Path(path).is_file():
        raise UserError(f"{path} does not exist.")
    try:
        with h5py.File(path, "r", locking=False) as file:
            stored = _vectors_in(file, path)
            features = np.atleast_2d(stored[()]).astype(np.float32, copy=False)
            coords = file.get("coords")
            placed = getattr(coords, "shape", None) == (len(features), 2)
            attributes = _attributes_of([file, stored, coords] if placed else [file, stored])
            bag = Bag(features, coords[()] if placed else None, attributes)
    except (OSError, KeyError, RuntimeError) as error:
        raise UserError(f"{path} is not a readable HDF5 file ({error}).") from error
    if spoilt := np.count_nonzero(~np.isfinite(features).all(1)):
        raise UserError(
            f"{path} has values that are not finite in {spoilt:,} of its {len(features):,} tiles."
        )
    return bag


def _vectors_in(file: h5py.File, path: str | Path) -> h5py.Dataset:
    stored = file.get("features", file.get("feats"))
    if not isinstance(stored, h5py.Dataset):
        held = some_of(list(file)) or "nothing"
        raise UserError(f"{path} has no array named features or feats. It holds {held}.")
    if not stored.size:
        raise UserError(f"{path} is an empty bag: it has no tiles.")
    if stored.ndim not in (1, 2) or stored.dtype.kind not in "fiu":
        raise UserError(
            f"{path} holds {stored.dtype} of shape {stored.shape}, not one row of numbers a tile."
        )
    if stored.size > MAX_BAG_VALUES:
        raise UserError(f"{path} holds over {MAX_BAG_VALUES:,} values, the limit for a bag.")
    return stored


def _attributes_of(holders: Sequence[h5py.HLObject]) -> Attributes:
    found: Attributes = {}
    for holder in holders:
        for name, value in holder.attrs.items():
            value = value.item() if isinstance(value, np.generic) else value
            value = value.decode(errors="replace") if isinstance(value, bytes) else value
            if isinstance(value, str | int) or (isinstance(value, float) and np.isfinite(value)):
                found.setdefault(_SYNONYMS.get(name, name), value)
    microns, pixels = found.get("tile_size_um"), found.get("patch_size")
    if isinstance(microns, int | float):
        found.setdefault("unit", "um")
        if isinstance(pixels, int | float) and pixels > 0:
            found.setdefault("microns_per_pixel", microns / pixels)
    return found


@dataclass
class BagSummary:
    digest: str
    tiles: int
    mean: np.ndarray
    attributes: Attributes


def summarise_bags(paths: Sequence[str]) -> tuple[dict[int, BagSummary], dict[int, str]]:
    """One pass. By row: a summary of each usable bag, and what is wrong with each other one."""

    def summarise(path: str) -> BagSummary | str:
        try:
            bag = read_bag(path)
        except UserError as error:
            return str(error)
        # Of the vectors, not the file: two runs of an encoder differ in names and dates.
        digest = hashlib.sha256(np.ascontiguousarray(bag.features).data).hexdigest()[:16]
        mean = bag.features.mean(0, dtype=np.float64).astype(np.float32)
        return BagSummary(digest, len(bag.features), mean, bag.attributes)

    results = dict(enumerate(map_in_threads(summarise, paths, "Reading bags")))
    return (
        {row: result for row, result in results.items() if isinstance(result, BagSummary)},
        {row: result for row, result in results.items() if isinstance(result, str)},
    )


def shared_attributes(bags: Mapping[str, BagSummary]) -> tuple[Attributes, list[str]]:
    """What all the bags, given by path, agree on, and warnings. Two encoders are refused."""

    def variety(values: Sequence[object]) -> str | None:
        paths: dict[object, list[str]] = {}
        for path, value in zip(bags, values, strict=True):
            paths.setdefault("not recorded" if value is None else value, []).append(path)
        rarest_first = sorted(paths.items(), key=lambda item: len(item[1]))
        kinds = [f"{value} ({some_of(where, 2)})" for value, where in rarest_first]
        return some_of(kinds, 4, "; ") if len(kinds) > 1 else None

    cure = "Vectors of different encoders cannot be compared. Make all the bags with one."
    if widths := variety([len(bag.mean) for bag in bags.values()]):
        raise UserError(f"The bags have mixed widths: {widths}. {cure}")
    warnings = []
    for name in ("encoder", "weights_sha256", "microns_per_pixel", "patch_size"):
        values = [bag.attributes.get(name) for bag in bags.values()]
        if kinds := variety([round(v, 2) if isinstance(v, float) else v for v in values]):
            if name in ("encoder", "weights_sha256") and len(set(values) - {None}) > 1:
                raise UserError(f"The bags have mixed encoders. Their {name}: {kinds}. {cure}")
            warnings.append(f"The bags differ in {name}, which a model may learn: {kinds}.")
    first, *others = (bag.attributes for bag in bags.values())
    return {k: v for k, v in first.items() if all(o.get(k) == v for o in others)}, warnings
