"""The patient sheet, and what becomes of the labels, wherever they come from."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from oscc_tl.data.labels import column_named, renaming, unify_spellings
from oscc_tl.data.listing import DROPPED, NO_VALUE, LeftOut, Listing, absolute
from oscc_tl.data.no_value import doubtful, without_value
from oscc_tl.data.sheet.joining import ReadVisits, join_sheet
from oscc_tl.messages.errors import UserError, some_of
from oscc_tl.messages.notices import Notice, notice
from oscc_tl.storage.names import identity
from oscc_tl.storage.owners import owners_of


def apply_labels(
    listing: Listing,
    labels: str | Path | None,
    label_column: str | None,
    id_column: str | None,
    relabel: Sequence[str] = (),
    named: Sequence[str] = (),
    labelled: bool = True,
    rename: bool = True,
) -> None:
    """Take the labels from the sheet, if there is one, and then rename or drop classes.

    It follows `apply_grouping`. Whatever is left out goes into `left_out` and `warnings`.
    `named` are the sheet's columns that the user asked for. Unless `labelled`, no file needs a
    label. Without `rename`, the rules only say which words for "no value" are classes.
    """
    rules = [relabel] if isinstance(relabel, str) else relabel
    other_classes: list[str] = []
    if labels is not None:
        answer = [label_column or "label"]
        joined = join_sheet(listing, absolute(labels), answer, id_column, named, labelled)
        for name, cells in joined.answers.items():
            cells = cells.str.replace(r"^(\d+)\.0+$", r"\1", regex=True)
            listing.table["label"], notes = unify_spellings(cells, "labels")
            listing.warnings += notes
            listing.labels_from_table, other_classes = True, list(joined.in_sheet[name].unique())
        if labelled:
            blank = listing.table["label"] == ""
            listing.leave_out(blank, "a blank label in the sheet", by_group=True)
    elif label_column or id_column:
        raise UserError("--label-column and --id-column name a sheet's columns. Give --labels too.")
    classes = [*other_classes, *listing.table["label"].unique()]
    new = renaming(rules, classes, complete=rename)
    ruled = {identity(old) for old in classes for rule in rules if _names(rule, old)}
    if listing.labels_from_table:
        _leave_out_unknown(listing, ruled, labelled, in_sheet=labels is not None)
    if rules and rename:
        renamed = listing.table["label"].map(lambda name: new.get(name, name))
        listing.leave_out((renamed == "") & (listing.table["label"] != ""), DROPPED)
        listing.table = listing.table.assign(label=renamed)
        listing.left_out = [r._replace(label=_after(new, r)) for r in listing.left_out]
    if listing.labels_from_table and labelled:
        listing.warnings += _doubtful_classes(listing.table, ruled, labels is not None)
    listing.table = listing.table.reset_index(drop=True)


class Answer(NamedTuple):
    """One that is no class."""

    # The user's columns, each with the flag that named it.
    asked: Sequence[tuple[str, str]]
    # Our columns, which `read_visits` gives. Without that, each is one of the user's as written.
    columns: tuple[str, ...]
    read_visits: ReadVisits | None = None


def apply_answer(
    listing: Listing,
    labels: str | Path | None,
    answer: Answer,
    id_column: str | None,
    named: Sequence[str],
) -> None:
    """Take its columns from the sheet, or else from the manifest."""
    read = answer.read_visits
    if labels is not None:
        names = [name for _, name in answer.asked]
        found = join_sheet(listing, absolute(labels), names, id_column, named, True, read).answers
    else:
        table = listing.table
        names = [column_named(table, n, f"With no sheet, {flag}") for flag, n in answer.asked]
        rows = pd.DataFrame({"key": table.index, "id": owners_of(table)}, table.index)
        found = read(table[names], rows) if read else table[names]
        listing.table = table.drop(columns=[*{*names} - {*named}])
    found = found if read else found.set_axis(answer.columns, axis=1)
    table = listing.table.rename(columns={ours: f"given_{ours}" for ours in found})
    table = table.assign(label="").join(found)
    listing.table, listing.answer_columns = table.reset_index(drop=True), answer.columns


def _after(new: dict[str, str], row: LeftOut) -> str:
    """The label of a row that was left out. A class that is dropped has lost no one."""
    return row.label if row.reason == DROPPED else new.get(row.label, row.label)


def _names(rule: str, old: str) -> bool:
    return any(identity(rule[:at]) == identity(old) for at, sign in enumerate(rule) if sign == "=")


def _leave_out_unknown(listing: Listing, ruled: set[str], labelled: bool, in_sheet: bool) -> None:
    labels = listing.table["label"]
    words = labels[without_value(labels)].unique()
    unknown = labels.isin([word for word in words if word and identity(word) not in ruled])
    if not unknown.any():
        return
    if not labelled or (not in_sheet and (unknown | (labels == "")).all()):
        # It is a set without labels.
        listing.table["label"] = labels.mask(unknown, "")
        return
    words = labels[unknown].value_counts().index.tolist()
    listing.leave_out(unknown, NO_VALUE, by_group=True)
    listing.warnings.append(notice("labels_without_value", words=some_of(words, 10), word=words[0]))


def _doubtful_classes(table: pd.DataFrame, ruled: set[str], in_sheet: bool) -> Iterator[Notice]:
    in_doubt = doubtful(table["label"].unique())
    for name, groups in table.groupby("label")["group"].unique().items():
        if name in in_doubt and identity(name) not in ruled:
            yield notice("doubtful_class", label=name)
        elif in_sheet and len(groups) == 1 and groups[0]:
            yield notice("class_of_one_patient", patient=groups[0], label=name)
