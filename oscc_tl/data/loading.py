"""From a listing to a set: read every file, guard against copies, and divide."""

import hashlib
from collections.abc import Sequence

import numpy as np
import pandas as pd

from oscc_tl.data.bags import is_bag, read_bag, shared_attributes, summarise_bags
from oscc_tl.data.dataset import TWO_LABELS, Bags, BagSet, Cases, Dataset, ImageSet
from oscc_tl.data.exclusions import refuse_lost_outcome
from oscc_tl.data.field_of_view import one_field_of_view
from oscc_tl.data.groups import join_families
from oscc_tl.data.labels import check_classes, column_named, match_classes, natural_order
from oscc_tl.data.listing import NAME, LeftOut, Listing
from oscc_tl.data.pictures import Pictures
from oscc_tl.data.scan import identical_pairs, scan_cache, scan_images
from oscc_tl.data.sources import list_labelled
from oscc_tl.data.splitting.division import divide
from oscc_tl.images.source import Case, Source
from oscc_tl.leakage.leaks import under_two_labels
from oscc_tl.messages.errors import Question, UserError, some_of
from oscc_tl.messages.notices import notice
from oscc_tl.settings import Settings

KEPT_BAG_BYTES = 2**27
_LEADING_COLUMNS = ("path", "label", "group", "digest", "split", "fold")


def load_dataset(
    settings: Settings,
    image_size: int | None,
    frame: pd.DataFrame | None = None,
    listing: Listing | None = None,
) -> Dataset:
    """Read every file once, guard against copies, and make the split or the folds.

    A `frame` stands for `settings.data`, and a `listing` for both. Bags need no `image_size`.
    """
    listing = listing or list_labelled(settings, frame)
    check_classes(listing.table["label"], listing.fewest_labels)
    if settings.split_by:
        column_named(listing.table, settings.split_by, "--split-by")
    return _load(listing, settings, image_size, None)


def load_external(
    settings: Settings,
    image_size: int | None,
    classes: Sequence[str],
    listing: Listing | None = None,
    unusable: Sequence[str] = (),
) -> Dataset:
    """A set to score a finished run on, without the paths `unusable`. All of it is `test`."""
    listing = listing or list_labelled(settings)
    listing.table["label"] = match_classes(listing.table["label"], classes)
    listing.leave_out(listing.table["path"].isin(unusable), "could not be scored")
    return _load(listing, settings, image_size, list(classes))


def _load(
    listing: Listing, settings: Settings, image_size: int | None, classes: list[str] | None
) -> Dataset:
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
    pictures, cache = Pictures(size), scan_cache(size, settings.cache_gb)
    paths = listing.table["path"].tolist()
    scan = scan_images(paths, pictures.put, True, listing.reading, cache)
    listing.reading = scan.reading
    listing.table["digest"] = scan.digests.astype(str)
    _leave_out_broken(listing, scan.problems, "images", settings.skip_broken)
    tiling, cut = None, dict[int, Case]()
    if classes is None:
        tiling, cut, problems = one_field_of_view(listing, scan.extents, settings, size, cache)
        _leave_out_broken(listing, problems, "images", settings.skip_broken)
        listing.microns_per_pixel = tiling.microns_per_pixel
    copies = scan.copies_among(listing.table.index.to_numpy(), cache)
    cache.trim()
    common = _settle(listing, copies, settings, classes)
    rows = listing.table.index.to_numpy()
    for row in rows:
        pictures.expect(row, Source(paths[row], paths[row], reading=scan.reading), scan.notes[row])
    return ImageSet(
        **vars(common),
        colour=scan.colour[rows],
        signatures=scan.signatures[rows],
        sizes=scan.sizes[rows],
        tiling=tiling,
        reading=scan.reading,
        cut={position: cut[row] for position, row in enumerate(rows) if row in cut},
        _pictures=pictures,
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
        listing.warnings.append(notice("identical_bags", names=some_of(pairs, 5, "; ")))
    common = _settle(listing, copies, settings, classes)
    kept = [bags[row] for row in listing.table.index]
    small: dict[int, np.ndarray] = {}

    def read(row: int) -> np.ndarray:
        """Only small bags are kept: opening a file costs more than their pass."""
        features = small[row] if row in small else read_bag(common.table["path"].iat[row]).features
        if features.nbytes <= KEPT_BAG_BYTES / len(kept):
            small[row] = features
        return features

    means, counts = np.stack([bag.mean for bag in kept]), np.array([bag.tiles for bag in kept])
    vectors = Bags(means, np.zeros((len(kept), 6), "float32"), counts, read)
    return BagSet(**vars(common), bags=vectors, attributes=attributes)


def _leave_out_broken(listing: Listing, problems: dict[int, str], what: str, skip: bool) -> None:
    if problems and not skip:
        named = some_of(list(problems.values()), 20, "\n  ")
        raise Question(
            f"{len(problems)} of {len(listing.table)} {what} cannot be read:\n  {named}\n"
            "Mend or remove them, or pass --skip-broken to leave them out.",
            "skip_broken",
            {"true": "Leave them out"},
        )
    listing.leave_out(listing.table.index.isin(problems), "unreadable")


def _settle(
    listing: Listing, copies: np.ndarray, settings: Settings, classes: list[str] | None
) -> Cases:
    """Drop copies with two labels, and divide the rest; with a run's `classes`, all is test."""
    conflict = under_two_labels(listing.table["label"], copies)
    listing.leave_out(conflict, TWO_LABELS)
    refuse_lost_outcome(listing)
    copies = (np.cumsum(~conflict) - 1)[copies[~conflict[copies[:, 0]]]]
    given_folds = listing.table["fold"].reset_index(drop=True) if "fold" in listing.table else None
    groups = len(set(listing.table["group"].unique()) - {""})
    if classes is None:
        check_classes(listing.table["label"], listing.fewest_labels)
        divide(listing, copies, settings)
        classes = listing.classes or natural_order(listing.table["label"].unique())
    else:
        table = listing.table.drop(columns="fold", errors="ignore").assign(split="test")
        listing.table = table.assign(group=join_families(table, copies)[0])
        present = set(classes if listing.answer_columns else table["label"])
        if absent := [name for name in classes if name not in present]:
            listing.warnings.append(notice("classes_absent", classes=some_of(absent)))
    leading = [name for name in _LEADING_COLUMNS if name in listing.table]
    further = [name for name in listing.table if name not in (*leading, NAME)]
    table = listing.table[leading + further].reset_index(drop=True)
    decisive = [*leading[1:], *listing.answer_columns]
    decisive += [column_named(table, name, "--clinical") for name in settings.clinical]
    if settings.folds and settings.split_by and "fold" in table:
        # Each fold's validation split follows this column, so a resumed run needs it unchanged.
        decisive += {column_named(table, settings.split_by, "--split-by")} - set(decisive)
    return Cases(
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
        microns_per_pixel=settings.microns_per_pixel or listing.microns_per_pixel,
        given_folds=given_folds,
    )


def _fingerprint(table: pd.DataFrame) -> str:
    content = table.sort_values(list(table)).to_csv(index=False, lineterminator="\n")
    return hashlib.sha256(content.encode()).hexdigest()
