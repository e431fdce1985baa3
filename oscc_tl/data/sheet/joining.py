"""Gives each file its row of the sheet: the answer, the patient and the columns that may pass."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from oscc_tl.data.labels import column_identity, column_named
from oscc_tl.data.listing import HIDDEN, NAME, NO_IMAGES, NO_ROW, LeftOut, Listing
from oscc_tl.data.no_value import without_value
from oscc_tl.data.patients import PATIENT, find_patients, with_whole_patients
from oscc_tl.data.sheet.columns import add_columns, agreed, comparable
from oscc_tl.data.sheet.places import tail_of
from oscc_tl.data.sheet.readings import Reading, choose_reading
from oscc_tl.data.sheet.several import a_row_for_each_slide, siblings_of, with_first_of_lists
from oscc_tl.data.tables.headings import names_anything, names_files, names_parts, patient_heading
from oscc_tl.data.tables.spreadsheet import (
    Table,
    as_text,
    hidden_rows_warning,
    read_tables,
    refuse_twins,
)
from oscc_tl.messages.errors import UserError, some_of
from oscc_tl.messages.events import announce
from oscc_tl.messages.notices import Notice, notice
from oscc_tl.storage.names import unpadded, without_padding, words_of

EACH_SLIDE = notice("slides_as_patients")
# From the answer's cells, and the `key` and `id` of their rows, to the answer for each key. It is
# for an answer that a patient's rows may give differently, as those of several visits do.
ReadVisits = Callable[[pd.DataFrame, pd.DataFrame], pd.DataFrame]


@dataclass
class Joined:
    """The answer's columns: for each file, and as the sheet writes them in every row."""

    answers: pd.DataFrame
    in_sheet: pd.DataFrame


def join_sheet(
    listing: Listing,
    path: Path,
    answer: Sequence[str],
    id_column: str | None = None,
    named: Sequence[str] = (),
    required: bool = True,
    read_visits: ReadVisits | None = None,
) -> Joined:
    """`answer` names the columns to be learned, and `named` others that the user asked for.

    Unless the answer is `required`, its columns may be absent, and files without a row stay.
    """
    sheet, hidden = _read(path, [*(answer if required else ()), *filter(None, [id_column])])
    spelling = {column_identity(name): name for name in reversed(sheet.columns)}
    present = [name for name in answer if column_identity(name) in spelling]
    answer = [column_named(sheet, name, "The answer") for name in present]
    id_column = id_column and column_named(sheet, id_column, "--id-column")
    named = [name if name in sheet else spelling.get(column_identity(name), "") for name in named]
    refuse_twins(sheet, filter(None, [*answer, *named, id_column]), str(path))
    listing.warnings += hidden_rows_warning(path, len(hidden))

    def read(sheet: pd.DataFrame, column: str | None) -> tuple[pd.DataFrame, np.ndarray, Reading]:
        cells = pd.DataFrame({name: as_text(sheet[name]) for name in answer}, sheet.index)
        codes, rest = _codes_of(cells), sheet.drop(columns=answer)
        return cells, codes, choose_reading(listing, rest, codes, column, path, bool(read_visits))

    in_sheet, codes, reading = read(firsts := with_first_of_lists(sheet), id_column)
    keyed = [id_column] if id_column else siblings_of(reading.column, sheet.drop(columns=answer))
    if (stacked := a_row_for_each_slide(sheet, reading, keyed, answer, path)) is not None:
        in_sheet, codes, reading = read(sheet := stacked, reading.column)
    elif firsts is not sheet:  # They were no lists.
        in_sheet, codes, reading = read(sheet, id_column)

    ids = as_text(sheet[reading.column])
    ids = ids.map(lambda cell: tail_of(cell, reading.parts)) if reading.parts else ids
    names = pd.Series(reading.names, listing.table.index, dtype=str)
    of_file, of_row = _keys(names, ids.mask(without_value(ids), ""), path)
    _refuse_namesakes(listing, reading, of_file, path)
    patients = _patients(sheet.drop(columns=answer), reading.column, ids, of_row)
    rows = pd.DataFrame({"key": of_row, "id": ids, "patient": "" if patients is None else patients})
    used = of_row.isin(of_file) & (of_row != "")
    matched = of_file.isin(of_row[used])
    rows_used = _with_patients_rows(rows, used)

    def for_files(cells: pd.Series, strict: bool = True) -> pd.Series:
        values = agreed(cells, rows_used, path if strict else None)
        return values.reindex(of_file, fill_value="").set_axis(of_file.index)

    if patients is not None:
        whose = for_files(patients)
        if (unknown := matched & (whose == "")).any():
            blank = ids[of_row.isin(of_file[unknown])]
            listing.warnings.append(_of_unknown_patients(patients, blank, path))
            whose = whose.mask(unknown, f"{reading.column} " + names)
        _keep_whole(listing, whose, notice("by_sheet_patients"))
    elif not _stands_for_files(reading):
        # Spellings of one patient must be one group, or the split would part them.
        _keep_whole(listing, names.groupby(of_file).transform("min"), reading.place.phrase)
        listing.by_slide = reading.place.kind != "group" and not patient_heading(reading.column)
        if listing.by_slide and names_parts(reading.column):
            listing.warnings.append(EACH_SLIDE)
    # Of a key's rows, the first that has an answer.
    order = np.argsort(codes[used] < 0, kind="stable")
    lines = pd.Series(of_row.index[used], of_row[used]).iloc[order]
    lines = of_file[matched].map(lines[~lines.index.duplicated()])
    _announce_examples(listing, lines, in_sheet, reading, path)
    if read_visits:
        answers = read_visits(in_sheet.loc[rows_used.index], rows_used)
        answers = answers.reindex(of_file).set_axis(of_file.index)
    else:
        answers = pd.DataFrame({name: for_files(in_sheet[name]) for name in answer}, names.index)
    others = [name for name in sheet if name in named or name not in (*answer, reading.column)]
    owners = ids if patients is None else patients
    add_columns(listing, sheet[others], named, owners, for_files, lines, str(path))
    if required:
        unseen = ~matched & _named_in(hidden, keyed, names, reading)
        listing.leave_out(unseen, HIDDEN, by_group=True)
        listing.leave_out(~matched[~unseen], NO_ROW, by_group=True)
        answered = pd.Series(codes >= 0, sheet.index)
        labels = in_sheet[answer[-1]] if answer else pd.Series("", sheet.index)
        _note_unused(listing, rows, used, labels, answered, reading)
    return Joined(answers.loc[listing.table.index], in_sheet)


def _codes_of(answers: pd.DataFrame) -> np.ndarray:
    """A number for each row, equal where the answers are, and -1 for none."""
    stated = pd.Series("", answers.index)
    for name in answers:
        stated += comparable(answers[name])
    return pd.factorize(stated.where(stated != ""))[0]


def _named_in(
    rows: pd.DataFrame, columns: list[str], names: pd.Series, reading: Reading
) -> pd.Series:
    """Which of the files' `names` these rows have."""
    cells = [cell for name in columns if name in rows for cell in as_text(rows[name])]
    keys = {unpadded(tail_of(cell, reading.parts) if reading.parts else cell) for cell in cells}
    return names.map(unpadded).isin(keys - {""}) if keys else pd.Series(False, names.index)


def _read(path: Path, columns: list[str]) -> Table:
    if not path.is_file():
        raise UserError(f"--labels needs a CSV or .xlsx file, and there is none at {path}.")
    needed = set(map(column_identity, columns))
    if len(needed) < len(columns):
        raise UserError(f"Two flags name the same column ({', '.join(columns)}). Change one.")

    def is_header(names: list[str]) -> bool:
        if not needed:
            return any(map(names_anything, names))
        return len(names) > 1 and needed <= set(map(column_identity, names))

    wanted = "a column of patients"
    if columns == ["label"]:
        wanted += ", and one of classes: give its heading as --label-column"
    elif columns:
        wanted += "".join(f", and one headed '{name}'" for name in columns)
    found = dict(read_tables(path, is_header, wanted, columns))
    tables = {name: table.shown for name, table in found.items() if len(table.shown)}
    hidden = pd.concat([table.hidden for table in found.values()]).fillna("")
    if not tables:
        cure = " All are hidden: clear its filter." if len(hidden) else ""
        raise UserError(f"{path} has a header but no rows.{cure}")
    # Worksheets with the same columns are parts of one table, or versions that have to agree.
    main = max(tables.values(), key=len)
    spelling = {column_identity(name): name for name in main}
    parts = []
    for name, table in tables.items():
        ours = {c: spelling.get(column_identity(c), c) for c in table if c not in main}
        table = table.rename(columns={old: new for old, new in ours.items() if new not in table})
        if len(table.columns.intersection(main.columns)) > max(1, len(needed) - 1):
            parts.append(table.set_axis([f"{line} of {name}" for line in table.index]))
    if len(parts) < 2:
        return Table(main, hidden)
    joined = pd.concat(parts)
    return Table(joined.where(joined.notna(), ""), hidden)


def _keys(names: pd.Series, ids: pd.Series, path: Path) -> tuple[pd.Series, pd.Series]:
    """What each file and each row are joined by. Zeros count where the sheet has kept them."""
    distinct = names.unique().tolist(), ids.unique().tolist()
    spelled = {name: words_of(name) for name in {*distinct[0], *distinct[1]}}
    unpadded_as = {name: without_padding(words) for name, words in spelled.items()}
    ours: dict[str, set[str]] = defaultdict(set)
    theirs: dict[str, set[str]] = defaultdict(set)
    for side, alike in zip(distinct, (ours, theirs), strict=True):
        for name in side:
            alike[unpadded_as[name]].add(spelled[name])
    key: dict[str, str] = {}
    for bare, here in ours.items():
        there = theirs.get(bare, here)
        if here <= there:
            key |= {name: name for name in here}
        elif len(here) == len(there) == 1:
            key[min(here)] = min(there)
        else:
            files, rows = (
                " and ".join(sorted({name for name in side if unpadded(name) == bare}))
                for side in (names, ids)
            )
            raise UserError(
                f"The files have {files}, and {path} has {rows}: which is which is unclear. Write "
                "them alike in both. In Excel, format the column as text to keep its zeros."
            )
    return names.map(spelled).map(key), ids.map(spelled)


def _stands_for_files(reading: Reading) -> bool:
    """Such a sheet says nothing of what belongs together."""
    once = np.bincount(reading.of_file[reading.of_file >= 0]).max() == 1
    return once and reading.place.kind != "group" and names_files(reading.column)


def _refuse_namesakes(listing: Listing, reading: Reading, keys: pd.Series, path: Path) -> None:
    if reading.place.kind != "file":
        return
    paths = listing.table["source" if reading.place.of_sources else "path"]
    paths = paths[reading.of_file >= 0].drop_duplicates()
    if (twice := keys[paths.index].duplicated(keep=False)).any():
        same = paths[keys[paths.index] == keys[twice.idxmax()]].tolist()
        raise UserError(
            f"One {reading.column} in {path} fits several files: {some_of(same, 3)}. "
            "Give each file's folder too, as in OSCC/1.jpg."
        )


def _patients(sheet: pd.DataFrame, key: str, ids: pd.Series, keys: pd.Series) -> pd.Series | None:
    """Each row's patient, where another column than the key names them."""
    headings = sorted(sheet, key=lambda name: (name != key, "uuid" in name.lower()))
    patients = find_patients(headings, lambda name: as_text(sheet[name]))
    if patients is None and key == "path" and "group" in sheet:  # A manifest given as a sheet.
        return as_text(sheet["group"])
    if patients is None or patients.name == key:
        return None
    meaning = patient_heading(str(patients.name))
    private = bool(meaning and "private" in meaning[1])
    known = patients != ""
    if private or not patients.str.contains(r"\d").any():
        # A name or a hospital's number is not copied about: the patient's first key stands in.
        first = ids.where(keys != "").groupby(patients).transform("min")
        patients = patients.mask(known, first.fillna(""))
    return patients.where(known, ids) if private else patients


def _of_unknown_patients(patients: pd.Series, blank: pd.Series, path: Path) -> Notice:
    """A warning. Merged cells that were saved as CSV name a patient only in their first row."""
    if len(blank) > 1 and patients.iloc[0] and patients[patients != ""].is_unique:
        raise UserError(
            f"{path} has no {patients.name} on line {some_of(blank.index.tolist())}. If that means "
            "the same as above, fill it in: a patient's slides have to stay on one side."
        )
    return notice("rows_without_patient", names=some_of(blank.tolist()))


def _with_patients_rows(rows: pd.DataFrame, used: pd.Series) -> pd.DataFrame:
    """A row without a key holds for each of its patient's, as REDCap's first row does."""
    keyless = rows.loc[(rows["key"] == "") & (rows["patient"] != ""), ["patient"]]
    theirs = keyless.reset_index().merge(rows[used].drop_duplicates("key"), on="patient")
    return pd.concat([rows[used], theirs.set_index("index")]) if len(theirs) else rows[used]


def _keep_whole(listing: Listing, patients: pd.Series, how: Notice) -> None:
    if (table := with_whole_patients(listing.table, patients)) is not None:
        listing.table, listing.grouping = table, how
    listing.table[PATIENT] = patients


def _note_unused(
    listing: Listing,
    rows: pd.DataFrame,
    used: pd.Series,
    labels: pd.Series,
    answered: pd.Series,
    reading: Reading,
) -> None:
    if lines := rows.index[(rows["key"] == "") & (rows["patient"] == "") & answered].tolist():
        column = reading.column
        listing.warnings.append(notice("label_without_key", column=column, lines=some_of(lines)))

    def shape(key: str) -> str:
        return re.sub(r"\d+", "0", re.sub(r"[^\W\d]+", "a", key))

    # Totals, units and further rows of a header look like no patient, in name or in answer.
    rest = rows[~used & (rows["key"] != "") & ~rows["key"].isin(["total", "sum"])]
    if rest.empty:
        return
    usual = (answered & labels.isin(labels[used]))[rest.index]
    alike = rest["key"].map(shape).isin({shape(key) for key in rows["key"][used]})
    rest = rest[usual | (alike & ~rest["id"].str.startswith("#"))].drop_duplicates("key")
    spare = rest["patient"].isin(set(rows["patient"][used]) - {""}) | (listing.grouping is None)
    if spare.any():
        listing.warnings.append(
            notice("rows_without_file", names=some_of(rest["id"][spare].tolist()))
        )
    absent = rest["patient"].where(rest["patient"] != "", rest["id"])[~spare].drop_duplicates()
    gone = zip(labels[absent.index], absent, strict=True)
    listing.note_left_out([LeftOut("", label, NO_IMAGES, name) for label, name in gone], True)


def _announce_examples(
    listing: Listing, lines: pd.Series, answers: pd.DataFrame, reading: Reading, path: Path
) -> None:
    """`lines` has the line of each file that has one."""
    announce(
        notice(
            "joined",
            count=len(lines),
            sheet=path.name,
            column=reading.column,
            place=reading.place.phrase,
        )
    )
    each = lines.drop_duplicates()
    for file in each.index[sorted({0, len(each) // 2, len(each) - 1})]:
        name, group = listing.table.loc[file, [NAME, "group"]]
        told = [f"{column} {cell or 'blank'}" for column, cell in answers.loc[lines[file]].items()]
        facts = [f"line {lines[file]}", *([f"patient {group}"] if group else []), *told]
        announce(notice("joined_example", file=name, facts=", ".join(facts)))
