"""The patient sheet: one row a patient, joined to the files by group."""

import functools
import re
import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import pandas as pd

from oscc_tl.data.labels import column_identity, column_named, identity, renaming, unify_spellings
from oscc_tl.data.listing import NAME, LeftOut, Listing, absolute
from oscc_tl.data.tables.manifest import SPLIT_NAMES, fit_columns
from oscc_tl.data.tables.spreadsheet import read_spreadsheet
from oscc_tl.terminal.console import say
from oscc_tl.terminal.errors import UserError, some_of

_ID_HEADER = re.compile(r"(?i:group|patient|case|subject|slide|specimen|sample|\bid\b|_id\b)|ID\b")
_FORMULA_ERROR = r"#(?:N/A|REF!|VALUE!|DIV/0!|NAME\?|NUM!|NULL!)"
_PLACEHOLDERS = {"", "na", "n/a", "nan", "null", "-", "–", "?", "unknown", "pending", "missing"}


def apply_labels(
    listing: Listing,
    labels: str | Path | None,
    label_column: str | None,
    id_column: str | None,
    relabel: Sequence[str] = (),
) -> None:
    """Take the labels from the sheet, if there is one, and then rename or drop classes.

    It follows `apply_grouping`. Whatever is left out goes into `left_out` and `warnings`.
    """
    other_classes: Iterable[str] = ()
    if labels is not None:
        other_classes = _join_sheet(listing, absolute(labels), label_column or "label", id_column)
    elif label_column or id_column:
        raise UserError("--label-column and --id-column name a sheet's columns. Give --labels too.")
    if relabel:
        rules = [relabel] if isinstance(relabel, str) else relabel
        present = listing.table["label"]
        new = present.map(renaming(rules, [*other_classes, *present.unique()]))
        listing.leave_out((new == "") & (listing.table["label"] != ""), "dropped by --relabel")
        listing.table = listing.table.assign(label=new)
    if labels is not None:
        listing.warnings += _doubtful_classes(listing.table)
    listing.table = listing.table.reset_index(drop=True)


def _doubtful_classes(table: pd.DataFrame) -> Iterator[str]:
    for name, patients in table.groupby("label")["group"].unique().items():
        if identity(name) in _PLACEHOLDERS:
            yield f"'{name}' was read as a class. If it means no label, give --relabel='{name}='."
        elif len(patients) == 1:
            yield f"Only {patients[0]} has the label '{name}'. If it is mistyped, mend the sheet."


def _join_sheet(listing: Listing, path: Path, label_name: str, id_name: str | None) -> pd.Series:
    """Gives the sheet's labels, with those of the patients who have no files."""
    sheet = _read_sheet(path, [label_name, id_name] if id_name else [label_name])
    label_name = column_named(sheet, label_name, "--label-column")
    labels = sheet.pop(label_name).str.replace(f"^{_FORMULA_ERROR}$", "", regex=True)
    labels, notes = unify_spellings(labels.str.replace(r"^(\d+)\.0+$", r"\1", regex=True), "labels")
    listing.warnings += notes
    id_name = _find_patients(listing, sheet, id_name, path)
    ids = sheet.pop(id_name)
    if nameless := ids.index[(ids == "") & (labels != "")].tolist():
        listing.warnings.append(f"{path} has a label but no {id_name} on line {some_of(nameless)}.")

    keys = _keys(listing.table["group"], ids, path)
    # Spellings of one patient must be one group, or the split would part them.
    listing.table["group"] = listing.table["group"].groupby(keys).transform("min")
    rows = sheet.assign(**{label_name: labels})[ids != ""]
    rows = _one_row_each(rows, ids[ids != ""], path)
    line_of = pd.Series(rows.index, ids[rows.index].map(identity))
    lines = keys.map(line_of).fillna(-1).astype(int)
    labels = rows.pop(label_name)

    listing.table["label"] = labels.reindex(lines, fill_value="").to_numpy()
    listing.leave_out(lines < 0, "no row in the sheet", by_group=True)
    listing.leave_out(listing.table["label"] == "", "a blank label in the sheet", by_group=True)
    absent = rows.index.difference(pd.Index(lines))
    absent = absent[~ids[absent].map(identity).isin(["total", "sum"])]
    listing.note_left_out([LeftOut("", labels[n], "no images", ids[n]) for n in absent], True)

    _add_columns(listing, rows.loc[lines[listing.table.index]], str(path))
    matched = listing.table["group"].nunique()
    say(f"Labels: {label_name} in {path.name}, for {matched:,} patients found by {id_name}.")
    return labels


def _read_sheet(path: Path, columns: list[str]) -> pd.DataFrame:
    if not path.is_file():
        raise UserError(f"--labels needs a CSV or .xlsx file, and there is none at {path}.")
    needed = set(map(column_identity, columns))
    if len(needed) < len(columns):
        raise UserError("--label-column and --id-column name the same column. Change one.")
    return read_spreadsheet(
        path,
        lambda names: len(names) > 1 and needed <= set(map(column_identity, names)),
        f"a column of patients and the one that --label-column names ({' and '.join(columns)})",
    )


def _unpadded(name: str) -> str:
    """Excel turns 007 into 7."""
    return re.sub(r"(?<!\d)0+(?=\d)", "", identity(name))


def _find_patients(listing: Listing, sheet: pd.DataFrame, id_name: str | None, path: Path) -> str:
    """The sheet's column of patients. Files without groups get them from their paths."""
    if id_name:
        columns = [column_named(sheet, id_name, "--id-column")]
    else:
        # A column of ages or of row numbers can match by chance, so a telling header comes first.
        columns = [name for name in sheet if _ID_HEADER.search(name)] or list(sheet)
    fits: dict[tuple[str, str], pd.Series] = {}
    for column in columns:
        ids = set(map(_unpadded, sheet[column])) - {""}
        groupings = _groupings(listing, column, ids)
        certain = len(columns) == 1 and len(groupings) == 1
        for how, groups in groupings.items():
            names = set(map(_unpadded, groups.unique())) - {""}
            enough = 1 if certain else max(1, min(len(names), len(ids)) / 2)
            new = not any(groups.equals(other) for (c, _), other in fits.items() if c == column)
            if len(names & ids) >= enough and new:
                fits[column, how] = groups
    if len(fits) > 1:
        ways = some_of([f"{column} with {how}" for column, how in fits], 4, "; ")
        flag = "--id-column" if len({column for column, _ in fits}) > 1 else "--group-pattern"
        raise UserError(f"{path} fits the files in several ways: {ways}. Give {flag}.")
    if not fits:
        ours = listing.table["group" if listing.grouping else NAME]
        theirs = [f"{name} has {some_of(sheet[name].tolist(), 3)}" for name in columns]
        raise UserError(
            f"The patients in {path} match none of the {'groups' if listing.grouping else 'files'}"
            f" ({some_of(ours.unique().tolist(), 3)}); {some_of(theirs, 3, '; ')}. Name the "
            "sheet's column with --id-column, and give a --group-pattern whose brackets hold "
            "just that part of each path, such as 'patient(\\d+)'."
        )
    (((column, how), groups),) = fits.items()
    listing.table["group"], listing.grouping = groups, how
    return column


def _groupings(listing: Listing, column: str, ids: set[str]) -> dict[str, pd.Series]:
    """The ways in which the files may name the patients, by a phrase for each."""
    table = listing.table
    if listing.grouping:
        return {listing.grouping: table["group"]}
    for name in table:
        if column_identity(name) == column_identity(column) and name != "group":
            return {f"the manifest's column {name}": table[name]}
    known = functools.cache(lambda name: _unpadded(name) in ids)

    def naming(choices: Iterable[list[str]]) -> pd.Series:
        """Each file's last choice that is in the sheet, or the one in the others' usual place."""
        found = [(c, max((n for n, x in enumerate(c) if known(x)), default=None)) for c in choices]
        usual = statistics.mode([place for _, place in found if place is not None] or [-1])
        places = ((c, min(usual, len(c) - 1) if place is None else place) for c, place in found)
        return pd.Series([c[place] if c else "" for c, place in places], table.index)

    paths = [name.split("/") for name in table[NAME]]
    folders = ([f for f in path[:-1] if f.lower() not in SPLIT_NAMES] for path in paths)
    starts = ([p[-1][: end.start()] for end in re.finditer(r"[\W_]", p[-1])] for p in paths)
    return {"the folders' names": naming(folders), "the start of the files' names": naming(starts)}


def _keys(groups: pd.Series, ids: pd.Series, path: Path) -> pd.Series:
    """For each file, the identity of its patient as the sheet writes it."""
    ours: dict[str, set[str]] = defaultdict(set)
    theirs: dict[str, set[str]] = defaultdict(set)
    for names, alike in ((groups, ours), (ids, theirs)):
        for name in names.unique():
            alike[_unpadded(name)].add(identity(name))
    key = {}
    for group in groups.unique():
        here, there = ours[_unpadded(group)], theirs[_unpadded(group)]
        if not there or here <= there:
            key[group] = identity(group)
        elif len(here) == len(there) == 1:
            key[group] = min(there)
        else:
            raise UserError(
                f"The files have {' and '.join(sorted(here))}, and {path} has "
                f"{' and '.join(sorted(there))}: which is which is unclear. Write them alike in "
                "both. In Excel, format the column as text to keep its zeros."
            )
    return groups.map(key)


def _one_row_each(rows: pd.DataFrame, ids: pd.Series, path: Path) -> pd.DataFrame:
    """A patient's rows become their first, where they agree. A blank cell agrees with any."""
    patient = ids.map(identity)
    filled = rows.where(rows != "")
    for column in reversed(rows.columns):
        values = filled[column].dropna().map(identity)
        earlier = values.groupby(patient).transform("first")
        if (values != earlier).any():
            line = (values != earlier).idxmax()
            first = (patient[values.index] == patient[line]).idxmax()
            raise UserError(
                f"{path}, lines {first} and {line} disagree: {ids[line]} has the {column} "
                f"'{rows[column][first]}' and '{rows[column][line]}'. Keep one row a patient. "
                "If slides differ, give a manifest with a label for each."
            )
    return filled.groupby(patient).transform("first").fillna("")[~patient.duplicated()]


def _add_columns(listing: Listing, rows: pd.DataFrame, title: str) -> None:
    """`rows` has the sheet's line for each file."""
    table = listing.table
    repeated = [name for name in rows if name in table and list(rows[name]) == list(table[name])]
    rows = rows.drop(columns=repeated)
    further = fit_columns(rows[~rows.index.duplicated()], title, taken=list(table))
    listing.table = table.join(further.loc[rows.index].set_axis(table.index))
