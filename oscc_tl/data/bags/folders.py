"""Telling the bags in a tool's folder from the previews and by-products beside them."""

from collections.abc import Sequence
from pathlib import Path

from oscc_tl.data.bags.files import HDF5_SUFFIXES, arrays_in, holds_vectors
from oscc_tl.messages.errors import some_of
from oscc_tl.messages.notices import Notice, notice

# Where TRIDENT and CLAM keep a picture of each slide.
_PREVIEW_FOLDERS = {"thumbnails", "contours", "visualization", "masks", "stitches"}


def bags_or_images(bags: Sequence[Path], images: Sequence[Path]) -> tuple[list[Path], list[Notice]]:
    """Of the two kinds of file in one folder, those that are the data, and warnings.

    Images are, unless they only show what the bags were made from.
    """
    bags, warnings = _without_by_products(bags)
    in_place = {bag.with_suffix(""): bag for bag in bags}

    def is_preview(image: Path) -> bool:
        beside = in_place.get(image.with_suffix(""))  # As STAMP keeps them.
        in_own_folder = image.parent.name in _PREVIEW_FOLDERS
        return in_own_folder or (beside is not None and "feats" in arrays_in(beside))

    if bags and all(map(is_preview, images)):
        return bags, warnings
    if not any(map(holds_vectors, bags[:20])):
        return list(images), []
    return list(images), [
        notice("bags_beside_images", count=len(bags), names=some_of([bag.name for bag in bags], 3))
    ]


def _without_by_products(files: Sequence[Path]) -> tuple[list[Path], list[Notice]]:
    # Both tools first store the tiles' places alone.
    files = [f for f in files if f.parent.name != "patches" or arrays_in(f) != {"coords"}]
    hdf5 = {file.with_suffix("") for file in files if file.suffix.lower() in HDF5_SUFFIXES}
    if not hdf5:
        return files, []
    kept, others = list[Path](), list[Path]()
    for file in files:
        # CLAM writes each bag twice, and only its HDF5 file has the places.
        twins = {file.with_suffix(""), file.parent.parent / "h5_files" / file.stem}
        if file.suffix.lower() in HDF5_SUFFIXES:
            kept.append(file)
        elif hdf5.isdisjoint(twins):
            (kept if holds_vectors(file) else others).append(file)
    names = some_of([file.name for file in others], 3)
    warning = notice("files_without_vectors", names=names)
    return kept, [warning] if others else []
