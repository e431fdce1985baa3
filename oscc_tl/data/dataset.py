"""A checked, split and resized set of images, ready for training or evaluation."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from oscc_tl.data.groups import apply_grouping, grouping_advice, join_families
from oscc_tl.data.labels import match_classes, natural_order
from oscc_tl.data.listing import NAME, Listing
from oscc_tl.data.scan import Scan, scan_images
from oscc_tl.data.sources import list_data
from oscc_tl.data.splits import make_folds, make_split, missing_classes
from oscc_tl.errors import UserError, some_of
from oscc_tl.images.reading import resize
from oscc_tl.leakage.leaks import describe_leaks, under_two_labels
from oscc_tl.settings import Settings
from oscc_tl.store import RowStore

MAX_CLASSES = 1000
TWO_LABELS = "the same picture under two labels"
_LEADING_COLUMNS = ("path", "label", "group", "digest", "split", "fold")


@dataclass
class Dataset:
    """`colour`, `signatures` and `images` follow the rows of `table`."""

    table: pd.DataFrame
    classes: list[str]
    # The means of red, green and blue, then their standard deviations.
    colour: np.ndarray
    signatures: np.ndarray
    left_out: pd.DataFrame
    warnings: list[str]
    fingerprint: str
    grouping: str | None
    synthetic: bool
    credit: str | None
    field_px: tuple[int, int]
    largest_px: tuple[int, int]
    microns_per_pixel: float | None
    _store: RowStore
    _stored_rows: np.ndarray

    @cached_property
    def labels(self) -> np.ndarray:
        """Each row's position in `classes`."""
        return pd.Index(self.classes).get_indexer(self.table["label"])

    def images(self, rows: Sequence[int] | np.ndarray) -> np.ndarray:
        return self._store.take(self._stored_rows[np.asarray(rows, np.intp)])


def load_dataset(settings: Settings, image_size: int) -> Dataset:
    """Read every image once, guard against copies, and make the split or the folds."""
    listing = _list(settings)
    _check_classes(listing)
    scan, store = _read(listing, image_size, settings.skip_broken)
    copies = _drop_conflicts(listing, scan)
    _check_classes(listing)
    _divide(listing, copies, settings)
    classes = natural_order(listing.table["label"].unique())
    return _finish(listing, scan, store, classes, settings)


def load_external(settings: Settings, image_size: int, classes: Sequence[str]) -> Dataset:
    """A set to score a finished run on. All of it is `test`."""
    listing = _list(settings)
    listing.table["label"] = match_classes(listing.table["label"], classes)
    scan, store = _read(listing, image_size, settings.skip_broken)
    copies = _drop_conflicts(listing, scan)
    table = listing.table.drop(columns="fold", errors="ignore").assign(split="test")
    listing.table = table.assign(group=join_families(table, copies)[0])
    present = set(table["label"])
    if absent := [name for name in classes if name not in present]:
        listing.warnings.append(f"This set has no images of {some_of(absent)}.")
    return _finish(listing, scan, store, list(classes), settings)


def _list(settings: Settings) -> Listing:
    listing = list_data(settings.data, settings.root)
    apply_grouping(listing, settings.group_pattern, settings.group_blocks)
    if settings.ignore_groups:
        listing.table = listing.table.drop(columns="fold", errors="ignore").assign(group="")
        listing.grouping = None
    return listing


def _check_classes(listing: Listing) -> None:
    classes = listing.table["label"].unique()
    if len(classes) < 2:
        raise UserError(
            f"Training needs two classes or more, and the data has only '{classes[0]}'. Give the "
            "folder that directly holds the class folders, or a manifest, such as the "
            "manifest.csv that patches writes."
        )
    if len(classes) > MAX_CLASSES:
        raise UserError(
            f"The data has {len(classes):,} classes; the limit is {MAX_CLASSES:,}. "
            "Check that the labels are classes, not patients or files."
        )


def _leave_out(listing: Listing, which: np.ndarray, reason: str) -> None:
    gone = listing.table[which]
    listing.left_out += list(zip(gone["path"], gone["label"], [reason] * len(gone), strict=True))
    listing.table = listing.table[~which]
    if listing.table.empty:
        raise UserError(f"No image is left: all are {reason}. Run oscc-tl audit to see them.")


def _read(listing: Listing, size: int, skip_broken: bool) -> tuple[Scan, RowStore]:
    """From here on the table's index is the row in the scan and in the store."""
    store = RowStore((size, size, 3))
    paths = listing.table["path"].tolist()
    scan = scan_images(paths, lambda row, image: store.put(row, resize(image, size)))
    if scan.problems and not skip_broken:
        named = some_of(list(scan.problems.values()), 20, "\n  ")
        raise UserError(
            f"{len(scan.problems)} of {len(paths)} images cannot be read:\n  {named}\n"
            "Mend or remove them, or pass --skip-broken to leave them out."
        )
    listing.table["digest"] = scan.digests.astype(str)
    _leave_out(listing, scan.digests == "", "unreadable")
    return scan, store


def _drop_conflicts(listing: Listing, scan: Scan) -> np.ndarray:
    """Leave out pictures with two labels. Gives the other copies, as positions in the table."""
    copies = scan.copies_among(listing.table.index.to_numpy())
    conflict = under_two_labels(listing.table["label"], copies)
    _leave_out(listing, conflict, TWO_LABELS)
    return (np.cumsum(~conflict) - 1)[copies[~conflict[copies[:, 0]]]]


def _divide(listing: Listing, copies: np.ndarray, settings: Settings) -> None:
    column, unused = ("fold", "split") if settings.folds else ("split", "fold")
    if settings.folds and "split" in listing.table and "fold" not in listing.table:
        listing.warnings.append("--folds pools the given splits, so the test images also train.")
    table = listing.table = listing.table.drop(columns=unused, errors="ignore")
    listing.warnings += _grouping_warnings(listing, settings)
    if column in table and (leaks := describe_leaks(table, copies, column)):
        if not settings.allow_leaks:
            named = some_of(leaks, 10, "\n  ")
            raise UserError(
                f"The given {column} leaks:\n  {named}\nMend it (oscc-tl audit lists every pair), "
                "or pass --allow-leaks to accept scores that are too high."
            )
        listing.warnings.append(
            f"The given {column} leaks in {len(leaks)} places, which --allow-leaks accepted, so "
            f"the scores are too high. For example, {leaks[0]}."
        )
    table["group"], merged = join_families(table, copies)
    if merged:
        listing.warnings.append(f"Groups that share a picture were joined: {some_of(merged)}.")
    if settings.folds:
        table["fold"] = make_folds(table, settings.folds, settings.seed)
    else:
        table["split"] = make_split(table, settings)
    missing = missing_classes(table, column)
    if "train" in missing:
        raise UserError(
            f"The train split has no images of {some_of(missing['train'])}. "
            "Add some, or remove that class from the other splits."
        )
    if missing:
        gaps = [f"{column} {place} lacks {some_of(names)}" for place, names in missing.items()]
        listing.warnings.append(f"Not every class is in every {column}: {some_of(gaps, 5, '; ')}.")


def _grouping_warnings(listing: Listing, settings: Settings) -> list[str]:
    leak = "Tiles of one patient or slide may be in both training and test, which inflates scores."
    if settings.ignore_groups:
        return [f"--ignore-groups was given. {leak}"]
    cure = grouping_advice(listing.table)
    if listing.grouping is None:
        return [f"The data has no groups. {leak} {cure}"]
    ungrouped = (listing.table["group"] == "").sum()
    return [f"{ungrouped} images have no group. {leak} {cure}"] if ungrouped else []


def _scale_in(table: pd.DataFrame, warnings: list[str]) -> float | None:
    """The one scale of the column that `patches` writes."""
    if "microns_per_pixel" not in table or (table["microns_per_pixel"] == "").all():
        return None
    scales = pd.to_numeric(table["microns_per_pixel"].str.replace(",", "."), errors="coerce")
    if scales.between(0, 1e6, "neither").all() and scales.max() <= 1.1 * scales.min():
        return float(scales.median())
    warnings.append("The column microns_per_pixel does not give one scale, so the run has none.")
    return None


def _finish(
    listing: Listing, scan: Scan, store: RowStore, classes: list[str], settings: Settings
) -> Dataset:
    rows = listing.table.index.to_numpy()
    leading = [name for name in _LEADING_COLUMNS if name in listing.table]
    further = [name for name in listing.table if name not in (*leading, NAME)]
    table = listing.table[leading + further].reset_index(drop=True)
    left_out = pd.DataFrame(listing.left_out, columns=["path", "label", "reason"], dtype=str)
    for reason, paths in left_out.groupby("reason")["path"]:
        names = some_of([Path(path).name for path in paths], 3)
        listing.warnings.append(f"Left out {len(paths)} of the files ({reason}): {names}.")
    content = table[leading[1:]].sort_values(leading[1:]).to_csv(index=False, lineterminator="\n")
    width, height = np.median(scan.sizes[rows], axis=0).round().astype(int).tolist()
    scale = settings.microns_per_pixel or listing.microns_per_pixel
    return Dataset(
        table=table,
        classes=classes,
        colour=scan.colour[rows],
        signatures=scan.signatures[rows],
        left_out=left_out,
        warnings=listing.warnings,
        fingerprint=hashlib.sha256(content.encode()).hexdigest(),
        grouping=listing.grouping,
        synthetic=listing.synthetic,
        credit=listing.credit,
        field_px=(width, height),
        largest_px=tuple(np.sort(scan.sizes[rows]).max(axis=0).tolist()),
        microns_per_pixel=scale or _scale_in(table, listing.warnings),
        _store=store,
        _stored_rows=rows,
    )
