"""A checked and split set of images or of bags, ready for training or evaluation."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from oscc_tl.data.bags import Attributes, is_bag, read_bag, shared_attributes, summarise_bags
from oscc_tl.data.division import divide
from oscc_tl.data.groups import join_families
from oscc_tl.data.labels import check_classes, column_named, match_classes, natural_order
from oscc_tl.data.listing import NAME, LeftOut, Listing
from oscc_tl.data.scan import identical_pairs, scan_images
from oscc_tl.data.sources import list_labelled
from oscc_tl.data.splits import SplitSettings, inner_folds
from oscc_tl.images.reading import resize
from oscc_tl.leakage.leaks import under_two_labels
from oscc_tl.settings import Settings
from oscc_tl.storage.row_store import RowStore
from oscc_tl.terminal.errors import UserError, some_of

TWO_LABELS = "the same picture under two labels"
KEPT_BAG_BYTES = 2**27
_LEADING_COLUMNS = ("path", "label", "group", "digest", "split", "fold")


@dataclass
class Dataset:
    """What sets of images and of bags have in common. Arrays follow the rows of `table`."""

    table: pd.DataFrame
    classes: list[str]
    # path, label, reason and group. A patient without files has no path.
    left_out: pd.DataFrame
    # Before any was left out or joined to another; None without groups.
    groups_found: int | None
    groups_left_out: dict[str, int]
    warnings: list[str]
    fingerprint: str
    grouping: str | None
    synthetic: bool
    credit: str | None
    microns_per_pixel: float | None
    # The manifest's own folds, whether or not the run follows them.
    given_folds: pd.Series | None

    @cached_property
    def labels(self) -> np.ndarray:
        """Each row's position in `classes`."""
        return pd.Index(self.classes).get_indexer(self.table["label"])

    @property
    def files_left_out(self) -> dict[str, int]:
        return self.left_out["reason"][self.left_out["path"] != ""].value_counts().to_dict()

    @property
    def files_found(self) -> int:
        return len(self.table) + sum(self.files_left_out.values())

    def inner_folds(
        self, rows: np.ndarray, settings: SplitSettings
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """Positions in `rows` to fit on and to score, for tuning inside a training split."""
        given = None if self.given_folds is None else self.given_folds.iloc[rows]
        return inner_folds(self.table.iloc[rows], given, settings.seed, settings.split_by)


@dataclass
class ImageSet(Dataset):
    # The means of red, green and blue, then their standard deviations.
    colour: np.ndarray
    signatures: np.ndarray
    field_px: tuple[int, int]
    largest_px: tuple[int, int]
    _store: RowStore
    _stored_rows: np.ndarray

    def images(self, rows: Sequence[int] | np.ndarray) -> np.ndarray:
        return self._store.take(self._stored_rows[np.asarray(rows, np.intp)])


@dataclass
class BagSet(Dataset):
    means: np.ndarray
    tile_counts: np.ndarray
    # Those on which all the bags agree.
    attributes: Attributes
    _kept: dict[int, np.ndarray] = field(default_factory=dict)

    @property
    def width(self) -> int:
        return self.means.shape[1]

    def bag(self, row: int) -> np.ndarray:
        """Tiles × width. Only small bags are kept: opening a file costs more than their pass."""
        if row in self._kept:
            return self._kept[row]
        features = read_bag(self.table["path"].iloc[row]).features
        if features.nbytes <= KEPT_BAG_BYTES / len(self.table):
            self._kept[row] = features
        return features


def load_dataset(
    settings: Settings, image_size: int | None, frame: pd.DataFrame | None = None
) -> ImageSet | BagSet:
    """Read every file once, guard against copies, and make the split or the folds.

    A `frame` stands for `settings.data`. Bags need no `image_size`.
    """
    listing = list_labelled(settings, frame)
    check_classes(listing.table["label"])
    if settings.split_by:
        column_named(listing.table, settings.split_by, "--split-by")
    return _load(listing, settings, image_size, None)


def load_external(
    settings: Settings,
    image_size: int | None,
    classes: Sequence[str],
    frame: pd.DataFrame | None = None,
    unusable: Sequence[str] = (),
) -> ImageSet | BagSet:
    """A set to score a finished run on, without the paths `unusable`. All of it is `test`."""
    listing = list_labelled(settings, frame)
    listing.table["label"] = match_classes(listing.table["label"], classes)
    listing.leave_out(listing.table["path"].isin(unusable), "could not be scored")
    return _load(listing, settings, image_size, list(classes))


def _load(
    listing: Listing, settings: Settings, image_size: int | None, classes: list[str] | None
) -> ImageSet | BagSet:
    # From here on the table's index is the row in the scan and in the store.
    listing.table = listing.table.reset_index(drop=True)
    if is_bag(listing.table["path"][0]):
        return _load_bags(listing, settings, classes)
    if image_size is None:
        raise UserError(f"{settings.data} holds images, and this needs bags. Run oscc-tl embed.")
    return _load_images(listing, settings, image_size, classes)


def _load_images(
    listing: Listing, settings: Settings, size: int, classes: list[str] | None
) -> ImageSet:
    store = RowStore((size, size, 3))
    paths = listing.table["path"].tolist()
    slides = classes is not None  # A finished run can score a slide, but none trains on one.
    scan = scan_images(paths, lambda row, image: store.put(row, resize(image, size)), slides)
    listing.table["digest"] = scan.digests.astype(str)
    _leave_out_broken(listing, scan.problems, "images", settings.skip_broken)
    common = _settle(listing, scan.copies_among(listing.table.index.to_numpy()), settings, classes)
    rows = listing.table.index.to_numpy()
    width, height = np.median(scan.sizes[rows], axis=0).round().astype(int).tolist()
    return ImageSet(
        **vars(common),
        colour=scan.colour[rows],
        signatures=scan.signatures[rows],
        field_px=(width, height),
        largest_px=tuple(np.sort(scan.sizes[rows]).max(axis=0).tolist()),
        _store=store,
        _stored_rows=rows,
    )


def _load_bags(listing: Listing, settings: Settings, classes: list[str] | None) -> BagSet:
    paths = listing.table["path"].tolist()
    bags, problems = summarise_bags(paths)
    _leave_out_broken(listing, problems, "bags", settings.skip_broken)
    attributes, differences = shared_attributes({paths[row]: bag for row, bag in bags.items()})
    listing.warnings += differences
    if isinstance(scale := attributes.get("microns_per_pixel"), int | float):
        listing.microns_per_pixel = scale
    listing.table["digest"] = [bag.digest for bag in bags.values()]
    copies = identical_pairs(listing.table["digest"].to_numpy(str))
    if len(copies):
        pairs = [" and ".join(listing.table[NAME].iloc[pair]) for pair in copies]
        listing.warnings.append(f"Some bags hold the same vectors: {some_of(pairs, 5, '; ')}.")
    common = _settle(listing, copies, settings, classes)
    kept = [bags[row] for row in listing.table.index]
    return BagSet(
        **vars(common),
        means=np.stack([bag.mean for bag in kept]),
        tile_counts=np.array([bag.tiles for bag in kept]),
        attributes=attributes,
    )


def _leave_out_broken(listing: Listing, problems: dict[int, str], what: str, skip: bool) -> None:
    if problems and not skip:
        named = some_of(list(problems.values()), 20, "\n  ")
        raise UserError(
            f"{len(problems)} of {len(listing.table)} {what} cannot be read:\n  {named}\n"
            "Mend or remove them, or pass --skip-broken to leave them out."
        )
    listing.leave_out(listing.table.index.isin(problems), "unreadable")


def _settle(
    listing: Listing, copies: np.ndarray, settings: Settings, classes: list[str] | None
) -> Dataset:
    """Drop copies with two labels, and divide the rest; with a run's `classes`, all is test."""
    conflict = under_two_labels(listing.table["label"], copies)
    listing.leave_out(conflict, TWO_LABELS)
    copies = (np.cumsum(~conflict) - 1)[copies[~conflict[copies[:, 0]]]]
    given_folds = listing.table["fold"].reset_index(drop=True) if "fold" in listing.table else None
    groups = len(set(listing.table["group"].unique()) - {""})
    if classes is None:
        check_classes(listing.table["label"])
        divide(listing, copies, settings)
        classes = natural_order(listing.table["label"].unique())
    else:
        table = listing.table.drop(columns="fold", errors="ignore").assign(split="test")
        listing.table = table.assign(group=join_families(table, copies)[0])
        present = set(table["label"])
        if absent := [name for name in classes if name not in present]:
            listing.warnings.append(f"This set has no images of {some_of(absent)}.")
    leading = [name for name in _LEADING_COLUMNS if name in listing.table]
    further = [name for name in listing.table if name not in (*leading, NAME)]
    table = listing.table[leading + further].reset_index(drop=True)
    decisive = leading[1:]
    if settings.folds and settings.split_by and "fold" in table:
        # Each fold's validation split follows this column, so a resumed run needs it unchanged.
        decisive += {column_named(table, settings.split_by, "--split-by")} - set(decisive)
    scale = settings.microns_per_pixel or listing.microns_per_pixel
    return Dataset(
        table=table,
        classes=classes,
        left_out=pd.DataFrame(listing.left_out, columns=LeftOut._fields, dtype=str),
        groups_found=groups + listing.groups_left_out.total() if listing.grouping else None,
        groups_left_out=dict(listing.groups_left_out),
        warnings=listing.warnings,
        fingerprint=_fingerprint(table[decisive]),
        grouping=listing.grouping,
        synthetic=listing.synthetic,
        credit=listing.credit,
        microns_per_pixel=scale or _scale_in(table, listing.warnings),
        given_folds=given_folds,
    )


def _fingerprint(table: pd.DataFrame) -> str:
    content = table.sort_values(list(table)).to_csv(index=False, lineterminator="\n")
    return hashlib.sha256(content.encode()).hexdigest()


def _scale_in(table: pd.DataFrame, warnings: list[str]) -> float | None:
    """The one scale of the column that `patches` writes."""
    if "microns_per_pixel" not in table or (table["microns_per_pixel"] == "").all():
        return None
    scales = pd.to_numeric(table["microns_per_pixel"].str.replace(",", "."), errors="coerce")
    if scales.between(0, 1e6, "neither").all() and scales.max() <= 1.1 * scales.min():
        return float(scales.median())
    warnings.append("The column microns_per_pixel does not give one scale, so the run has none.")
    return None
