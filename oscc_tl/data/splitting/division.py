"""Giving a listing its split or its folds, and saying what is wrong with them."""

import numpy as np
import pandas as pd

from oscc_tl.data.column_kinds import names_codes
from oscc_tl.data.groups import grouping_advice, keep_families_together
from oscc_tl.data.labels import column_named, patients_as_classes
from oscc_tl.data.listing import Listing
from oscc_tl.data.patients import with_ties_as_groups
from oscc_tl.data.splitting.splits import (
    SplitSettings,
    kept_together,
    make_folds,
    make_split,
    missing_classes,
    split_for_fold,
)
from oscc_tl.leakage.confounders import confounder_warnings
from oscc_tl.leakage.leaks import crossing_groups, describe_leaks
from oscc_tl.messages.errors import UserError, some_of
from oscc_tl.messages.notices import Notice, notice


def has_split(table: pd.DataFrame) -> bool:
    """A cross-validation's split.csv has folds, and calls every row a test."""
    return "split" in table and ("fold" not in table or (table["split"] != "test").any())


def divide(listing: Listing, copies: np.ndarray, settings: SplitSettings) -> None:
    """Add the column `fold` or `split`. `copies` are pairs of positions in the table."""
    column, unused = ("fold", "split") if settings.folds else ("split", "fold")
    if settings.folds and "split" in listing.table and "fold" not in listing.table:
        listing.warnings.append(notice("splits_pooled"))
    dropped = [unused] if has_split(listing.table) else [unused, "split"]
    listing.table = listing.table.drop(columns=dropped, errors="ignore")
    if mistaken := patients_as_classes(listing.table):
        listing.warnings.append(mistaken)
    _warn_of_grouping(listing, settings.ignore_groups)
    if settings.split_by:
        _prepare_split_by(listing, settings.split_by, column)
    if column in listing.table:
        _check_given(listing, copies, column, settings.allow_leaks)
    table, sets = keep_families_together(listing.table, copies)
    listing.table = table
    if sets:
        named = some_of(sets, 5, "; ")
        listing.warnings.append(notice("groups_share_picture", names=named))
    if settings.folds:
        table["fold"] = make_folds(
            table, settings.folds, settings.seed, settings.split_by, settings.stratify
        )
    else:
        table["split"] = make_split(table, settings)
    told = table
    if listing.answer_columns:
        # Other outcomes in the sheet go with this one, and are no shortcut for an image.
        told = table[["path", "label", "group", *filter(names_codes, table)]]
    else:
        _check_classes(listing, column, settings, mistaken)
    listing.warnings += confounder_warnings(told, table[column])


def _check_classes(
    listing: Listing, column: str, settings: SplitSettings, mistaken: Notice | None
) -> None:
    table = listing.table
    if settings.folds:
        _warn_of_untrained_classes(listing, settings)
    missing = missing_classes(table, column)
    if "train" in missing:
        raise UserError(
            f"The train split has no images of {some_of(missing['train'])}. "
            + str(mistaken or "Add some, or remove that class from the other splits.")
        )
    if missing:
        gaps = [f"{column} {place} lacks {some_of(names)}" for place, names in missing.items()]
        listing.warnings.append(
            notice("class_missing_from_part", noun=column, gaps=some_of(gaps, 5, "; "))
        )


def _warn_of_grouping(listing: Listing, ignored: bool) -> None:
    cure = grouping_advice(listing.table)
    if ignored:
        listing.warnings.append(notice("groups_ignored"))
    elif listing.grouping is None:
        listing.warnings.append(notice("no_groups", cure=cure))
    elif ungrouped := (listing.table["group"] == "").sum():
        listing.warnings.append(notice("files_without_group", count=ungrouped, cure=cure))


def _prepare_split_by(listing: Listing, split_by: str, column: str) -> None:
    table = listing.table
    name = column_named(table, split_by, "--split-by")
    blank = table[name] == ""
    if blank.all():
        raise UserError(f"--split-by names the column {name}, which is empty. Fill it in.")
    if blank.any():
        listing.warnings.append(notice("split_column_blank", count=blank.sum(), column=name))
    if shared := list(crossing_groups(table[~blank], name)):
        listing.warnings.append(notice("groups_tie_values", column=name, names=some_of(shared)))
    if column in table and crossing_groups(table.assign(group=kept_together(table, name)), column):
        listing.table = table.drop(columns=column)
        listing.warnings.append(notice("given_split_replaced", noun=column, column=name))


def _check_given(listing: Listing, copies: np.ndarray, column: str, allow_leaks: bool) -> None:
    if not (leaks := describe_leaks(with_ties_as_groups(listing.table), copies, column)):
        return
    if not allow_leaks:
        named = some_of(leaks, 10, "\n  ")
        raise UserError(
            f"The given {column} leaks:\n  {named}\nMend it (oscc-tl audit lists every pair), "
            "or pass --allow-leaks to accept scores that are too high."
        )
    listing.warnings.append(
        notice("leaks_allowed", noun=column, count=len(leaks), example=leaks[0])
    )


def _warn_of_untrained_classes(listing: Listing, settings: SplitSettings) -> None:
    table = listing.table
    gaps = []
    for fold in sorted(pd.unique(table["fold"])):
        missing = missing_classes(
            table.assign(split=split_for_fold(table, fold, settings)), "split"
        )
        if "train" in missing:
            gaps.append(f"fold {fold} trains without {some_of(missing['train'])}")
    if gaps:
        listing.warnings.append(notice("class_never_trained", gaps=some_of(gaps, 10, "; ")))
