"""What a listing takes from a run's split.csv."""

import os
from collections import Counter
from pathlib import Path

import pandas as pd

from oscc_tl.data.listing import NAME, NOT_REPEATED, LeftOut, Listing
from oscc_tl.data.splitting.splits import SplitSettings, make_folds
from oscc_tl.messages.errors import UserError, some_of
from oscc_tl.messages.notices import Notice
from oscc_tl.storage.names import unpadded, words_of
from oscc_tl.storage.owners import owners_of
from oscc_tl.storage.tables import read_table


def pictures_of(table: pd.DataFrame) -> pd.Series:
    """Each row's file or, for a tile or a bag, the file that it was made from."""
    sources = table.get("source", table["path"])
    return sources.where(sources.str.contains(r"[/\\]"), table["path"])


def repeat_split(listing: Listing, split_file: Path, column: str, external: pd.Series) -> None:
    """Give each patient the `column`, split or fold, that they had. Without one, each picture.

    The `external` rows need none.
    """
    earlier, table = read_table(split_file), listing.table
    # Earlier releases made one group of patients who share a picture.
    patients = earlier.assign(group=earlier["group"].str.split(" + ", regex=False)).explode("group")
    places = pd.Series("", table.index)
    for ours, theirs, rows in (
        (table["group"].map(words_of), patients["group"].map(words_of), patients),
        (table["group"].map(unpadded), patients["group"].map(unpadded), patients),
        (table["path"], earlier["path"], earlier),
        (pictures_of(table), pictures_of(earlier), earlier),
    ):
        had = rows[column].groupby(theirs.to_numpy()).agg(["first", "nunique"])
        place_of = had["first"][(had["nunique"] == 1) & (had.index != "")]
        places = places.where(places != "", place_of.reindex(ours, fill_value="").to_numpy())
    if (places == "").all():
        theirs, ours = (owners_of(t).unique() for t in (earlier, table))
        raise UserError(
            f"--split-from: {split_file.parent} has none of these patients or files. It has "
            f"{some_of(list(theirs), 3)}; the data has {some_of(list(ours), 3)}. Give both runs "
            "the same sheet or --group-pattern."
        )
    listing.table = table.drop(columns=["split", "fold"], errors="ignore").assign(
        **{column: places}
    )
    listing.leave_out((places == "") & ~external, NOT_REPEATED, by_group=True)
    listing.table = listing.table.reset_index(drop=True)


def take_rows_as_begun(
    listing: Listing, run: Path, grouping: Notice | None, settings: SplitSettings
) -> None:
    """Replace a listing of the files by the rows of the run, whatever rules made those."""
    rows, own = read_table(run / "split.csv"), listing.table.set_index("path")
    if settings.folds:
        rows = rows.drop(columns="split")
        plain = rows.drop(columns="fold")
        made = make_folds(
            plain, settings.folds, settings.seed, settings.split_by, settings.stratify
        )
        # Only folds that were given also decide the probe's inner folds.
        rows = plain if made.astype(str).equals(rows["fold"]) else rows
    # The files may have moved since.
    start = os.path.commonprefix([*rows["path"]])  # noqa: RUF071 (it is cut at a folder)
    folder = start.replace("\\", "/").rpartition("/")[0]
    below = rows["path"].str[len(folder) :].str.replace(r"[/\\]", lambda _: os.sep, regex=True)
    roots = [path.removesuffix(below[0]) for path in own.index if path.endswith(below[0])]
    root = max(roots[:100], key=lambda root: (root + below).isin(own.index).sum(), default=folder)
    rows = rows.drop(columns="digest").assign(path=root + below, **{NAME: below.str[1:]})
    if "fold" in own and not (settings.folds or settings.ignore_groups):
        rows["fold"] = own["fold"].reindex(rows["path"], fill_value="").to_numpy()
    listing.table, listing.grouping = rows, grouping
    listing.left_out, listing.groups_left_out, listing.warnings = [], Counter(), []
    if (run / "left_out.csv").is_file():
        gone = read_table(run / "left_out.csv").reindex(columns=LeftOut._fields, fill_value="")
        for _, alike in gone.groupby("reason", sort=False):
            listing.note_left_out([LeftOut(*row) for row in alike.to_numpy()], by_group=True)
