"""Turning what the user gives as data into a listing."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Protocol

import pandas as pd

from oscc_tl.data.bags import is_bag
from oscc_tl.data.groups import apply_grouping
from oscc_tl.data.listing import Listing, absolute, list_folder, list_manifest
from oscc_tl.data.patients import KEPT_TOGETHER
from oscc_tl.data.revisions import apply_review
from oscc_tl.data.shared_names import group_by_shared_names
from oscc_tl.data.sheet import Answer, apply_answer, apply_labels
from oscc_tl.data.sheet.joining import EACH_SLIDE
from oscc_tl.data.splitting.earlier_runs import repeat_split
from oscc_tl.data.splitting.external import external_values, is_external
from oscc_tl.messages.errors import UserError, suggestion
from oscc_tl.settings import NAMED_SETS

# What is done to a listing before, and after, its sheet is joined to it.
AroundSheet = Callable[[Listing], AbstractContextManager[object]]


class SourceSettings(Protocol):
    """The settings that say which files there are, and their labels and groups."""

    data: str
    root: str | None
    labels: str | None
    label_column: str | None
    id_column: str | None
    relabel: tuple[str, ...]
    by: tuple[str, ...]
    clinical: tuple[str, ...]
    split_by: str | None
    external: tuple[str, ...]
    split_from: str | None
    folds: int | None
    group_pattern: str | None
    group_blocks: int | None
    ignore_groups: bool


def list_data(
    data: str | Path | pd.DataFrame, root: str | Path | None = None, labelled: bool = True
) -> Listing:
    """As text, a set's name always means that set. As a Path, a folder of that name wins."""
    if isinstance(data, Path) and (root or not data.exists()):
        data = str(data)
    root_folder = None if root is None else absolute(root)
    if root_folder and not root_folder.is_dir():
        raise UserError(f"--root {root} is not a folder. Give the folder that holds the images.")
    if isinstance(data, pd.DataFrame):
        return list_manifest(data, root_folder, labelled)
    if data == "demo":
        from oscc_tl.data.named.demo import list_demo

        return list_demo()
    if data in NAMED_SETS:
        from oscc_tl.data.named.public import list_public_set

        return list_public_set(str(data), root_folder)
    path = absolute(data)
    if path.is_dir():
        if root_folder:
            raise UserError("--root goes with a manifest or a public set, not a folder. Drop it.")
        return list_folder(path, labelled)
    if path.is_file():
        return list_manifest(path, root_folder, labelled)
    raise UserError(
        f"{data} is not a folder or a manifest: there is nothing at {path}. Did you want a named "
        f"set? {suggestion(str(data), NAMED_SETS)}"
    )


def named_columns(settings: SourceSettings) -> list[str]:
    """They pass from the sheet to the files, whatever they hold."""
    external = [column for column, _ in external_values(settings.external)]
    return [*settings.by, *settings.clinical, *filter(None, [settings.split_by]), *external]


def list_labelled(
    settings: SourceSettings,
    frame: pd.DataFrame | None = None,
    answer: Answer | None = None,
    around_sheet: AroundSheet = nullcontext,
) -> Listing:
    """The files of a run, each with its label and group. A `frame` stands for `settings.data`.

    An `answer` takes the label's place.
    """
    data = settings.data if frame is None else frame
    listing = list_data(data, settings.root, labelled=not (settings.labels or answer))
    apply_review(listing, settings.labels)
    apply_grouping(listing, settings.group_pattern, settings.group_blocks)
    sheet, ids, named = settings.labels, settings.id_column, named_columns(settings)
    with around_sheet(listing):
        if answer:
            apply_answer(listing, sheet, answer, ids, named)
        else:
            apply_labels(listing, sheet, settings.label_column, ids, settings.relabel, named)
    if settings.ignore_groups:
        listing.table = listing.table.drop(columns=["fold", KEPT_TOGETHER], errors="ignore")
        listing.table["group"], listing.grouping = "", None
    elif (listing.by_slide or not listing.grouping) and group_by_shared_names(listing):
        listing.warnings = [warning for warning in listing.warnings if warning != EACH_SLIDE]
    if settings.split_from:
        column = "fold" if settings.folds else "split"
        external = is_external(listing.table, settings.external)
        repeat_split(listing, Path(settings.split_from, "split.csv"), column, external)
    return listing


def count_bags(settings: SourceSettings, frame: pd.DataFrame | None = None) -> int:
    """0 for a set of images. Told by the files' names: none is opened."""
    if frame is None and settings.data in NAMED_SETS:
        return 0
    listing = list_data(settings.data if frame is None else frame, settings.root, labelled=False)
    return len(listing.table) if is_bag(listing.table["path"].iloc[0]) else 0
