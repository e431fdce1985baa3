"""What a folder or a manifest says: the files, with their labels, groups and splits."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from oscc_tl.data.bags import bags_or_images, is_bag
from oscc_tl.data.companions import without_companions
from oscc_tl.data.labels import natural_order, unify_spellings
from oscc_tl.data.patients import find_patients, with_whole_patients
from oscc_tl.data.tables.manifest import SPLIT_NAMES, fit_columns, read_manifest
from oscc_tl.data.tables.rows import Source
from oscc_tl.data.tables.spreadsheet import MAX_ROWS, hidden_rows_warning, title_of
from oscc_tl.images.reading import images_among
from oscc_tl.images.samples import USUAL_READING, Reading
from oscc_tl.images.tissue import Detector
from oscc_tl.images.walk import walk
from oscc_tl.messages.errors import UserError, some_of
from oscc_tl.messages.notices import Notice, notice
from oscc_tl.outputs import without_own_output
from oscc_tl.storage.tables import read_table, write_table

# The path as the user knows it, below the folder or as the manifest gives it.
NAME = "_name"
# Beside each manifest that a command writes, and read back with it.
LEFT_OUT = "left_out.csv"
_OUR_MANIFESTS = re.compile(r"(manifest(-\d+)?|split)\.csv")
NO_ROW, NO_IMAGES, HIDDEN = "no row in the sheet", "no images", "a hidden row"
DROPPED, SET_ASIDE = "dropped by --relabel", "set aside in a review"
NO_VALUE = "a label that means no value"
NOT_REPEATED = "not in the run whose split is repeated"
DEVELOPMENT = "in the development cohort"
# The reasons for leaving rows out that are the user's own choice.
CHOSEN = (DROPPED, SET_ASIDE, HIDDEN, NOT_REPEATED, DEVELOPMENT)
# By the reason. Without a cure, it is counted but is no warning.
_CURES = {
    **dict.fromkeys((DROPPED, SET_ASIDE, HIDDEN, DEVELOPMENT)),
    NO_ROW: "Add their rows, or check how the names are spelled.",
    NO_IMAGES: "If they have some, check how the names are spelled.",
    "no tile of sharp tissue": "If they show some, lower --min-tissue or --min-sharpness.",
    NOT_REPEATED: "To use them, leave out --split-from.",
}


class LeftOut(NamedTuple):
    """A file that is not used or, without a path, a patient who has no files."""

    path: str
    label: str
    reason: str
    group: str = ""


@dataclass
class Listing:
    """`table` has path, label, group and NAME; split, fold and more where they were given."""

    table: pd.DataFrame
    left_out: list[LeftOut] = field(default_factory=list)
    # How many groups lost their last file, or never had one, for each reason.
    groups_left_out: Counter[str] = field(default_factory=Counter)
    warnings: list[Notice] = field(default_factory=list)
    grouping: Notice | None = None
    synthetic: bool = False
    credit: str | None = None
    microns_per_pixel: float | None = None
    reading: Reading = USUAL_READING
    # How tissue is found, where a run that is resumed has settled that.
    detector: Detector | None = None
    # Whether each group is a slide, of which a patient may have several.
    by_slide: bool = False
    # A folder may be called "unknown" on purpose; in a table that is a gap.
    labels_from_table: bool = False
    # The labels in their order, where the kind of answer has one.
    classes: list[str] | None = None
    # The columns that hold the answer, where `label` only keeps the splits balanced.
    answer_columns: tuple[str, ...] = ()
    # What reading the answers has settled, for the task's `state`.
    task_state: dict[str, str] = field(default_factory=dict)
    _lost: set[str] = field(default_factory=set)

    @property
    def fewest_labels(self) -> int:
        return 1 if self.answer_columns else 2

    def of_rows(self, table: pd.DataFrame) -> "Listing":
        """Another of the same source, from which nothing has been left out."""
        return replace(
            self, table=table, left_out=[], groups_left_out=Counter(), warnings=[], _lost=set()
        )

    def restate_left_out(self, old: str, new: str, applies: Callable[[LeftOut], bool]) -> None:
        """Give some of the rows that were left out another reason, and count them again."""
        rows = [row for row in self.left_out if row.reason == old]
        if not any(map(applies, rows)):
            return
        self.left_out = [row for row in self.left_out if row.reason != old]
        self.warnings = [each for each in self.warnings if each.values.get("reason") != old]
        self._lost &= {row.group for row in self.left_out}
        del self.groups_left_out[old]
        self.note_left_out([row._replace(reason=new) for row in rows if applies(row)], True)
        self.note_left_out([row for row in rows if not applies(row)], True)

    def keep_patients_whole(self) -> None:
        """A manifest's column of patients takes the place of groups that divide one."""
        patients = find_patients(self.table, self.table.__getitem__)
        table = None if patients is None else with_whole_patients(self.table, patients)
        if table is not None:
            self.table, self.grouping = table, notice("by_manifest_patients")

    def leave_out(self, which: np.ndarray | pd.Series, reason: str, by_group: bool = False) -> None:
        """Move rows from the table, which keeps its index, to `left_out`."""
        gone = self.table.loc[which, ["path", "label", "group"]].to_numpy()
        self.table = self.table[~which]
        if self.table.empty:
            raise UserError(f"No file is left. The last {len(gone):,} were left out as: {reason}.")
        rows = [LeftOut(path, label, reason, group) for path, label, group in gone]
        self.note_left_out(rows, by_group)

    def note_left_out(self, rows: list[LeftOut], by_group: bool = False) -> None:
        """Count and announce rows of one reason. The warning names the files, or their groups."""
        # An earlier command may have lost them already.
        counted = self._lost.union(self.table["group"].unique())
        if not (rows := [row for row in rows if row.path or row.group not in counted]):
            return
        reason = rows[0].reason
        self.left_out += rows
        lost = natural_order({row.group for row in rows} - {"", *counted})
        self._lost.update(lost)
        self.groups_left_out += Counter({reason: len(lost)})
        files = [Path(row.path).name for row in rows if row.path]
        if not (cure := _CURES.get(reason, "To use them, mend that in the files or the sheet.")):
            return
        if by_group and lost:
            code = "patients_and_files_left_out" if files else "patients_left_out"
            about = {"patients": len(lost), "names": some_of(lost, 10)}
        else:
            code, about = "files_left_out", {"names": some_of(files, 3)}
        self.warnings.append(notice(code, files=len(files), reason=reason, cure=cure, **about))


def write_left_out(folder: Path, rows: list[LeftOut]) -> None:
    if rows:
        write_table(folder / LEFT_OUT, pd.DataFrame(rows, columns=LeftOut._fields))
    else:
        (folder / LEFT_OUT).unlink(missing_ok=True)


def read_left_out(folder: Path) -> list[LeftOut]:
    """Empty if there is no such file, or it is not one of ours."""
    try:
        table = read_table(folder / LEFT_OUT)
    except (OSError, ValueError):
        return []
    return [LeftOut(*row) for row in table.to_numpy()] if (*table,) == LeftOut._fields else []


def _recall_left_out(listing: Listing, folder: Path) -> None:
    """What the command that wrote a manifest left out, unless it has been put back."""
    by_reason: dict[str, list[LeftOut]] = {}
    for row in read_left_out(folder):
        by_reason.setdefault(row.reason, []).append(row)
    for rows in by_reason.values():
        used = {*listing.table["path"], *listing.table.get("source", ())} - {""}
        listing.note_left_out([row for row in rows if row.path not in used], by_group=True)


def absolute(path: str | Path) -> Path:
    """Links are not resolved: their own names may carry the class or the patient."""
    return Path(os.path.abspath(Path(path).expanduser()))  # noqa: PTH100


def list_folder(folder: Path, labelled: bool = True) -> Listing:
    """Class folders, or split folders of such. Unless `labelled`, loose files get no label."""
    manifest, everything = folder / "manifest.csv", list(walk(folder))
    files, warnings = bags_or_images(
        without_own_output(folder, filter(is_bag, everything)),
        without_own_output(folder, images_among(everything, include_slides=True)),
    )
    if files and is_bag(files[0]) and manifest.is_file():
        return list_manifest(manifest, labelled=labelled)
    if not files:
        raise UserError(
            f"{folder} holds no images or bags, apart from what oscc_tl itself wrote. "
            "Give a folder with one subfolder a class, or a manifest."
        )
    if len(files) > MAX_ROWS:
        raise UserError(f"{folder} holds over {MAX_ROWS:,} images, the limit. Divide it.")
    files, passed_over = without_companions(files, folder)
    below = [file.parts[len(folder.parts) :] for file in files]
    tops = sorted({parts[0] for parts in below if len(parts) > 1})
    others = [top for top in tops if top.strip().lower() not in SPLIT_NAMES]
    if others and len(others) < len(tops):
        raise UserError(
            f"{folder} mixes split folders with others: {some_of(others)}. Keep only train, val "
            "and test there, or only class folders."
        )
    depth = int(bool(tops) and not others)
    table = pd.DataFrame(
        {
            "path": [str(file) for file in files],
            "label": [parts[depth] if len(parts) > depth + 1 else "" for parts in below],
            "group": "",
            NAME: ["/".join(parts) for parts in below],
        }
    )
    if depth:
        table["split"] = [SPLIT_NAMES.get(parts[0].strip().lower(), "") for parts in below]
    listing = Listing(table, warnings=warnings + passed_over)
    loose = table["label"] == ""
    if loose.all() and labelled:
        raise UserError(
            f"The images in {folder} are not in class folders. Put them in one subfolder a "
            "class, or give a manifest with the columns path and label, or a sheet as --labels."
        )
    if labelled:
        listing.leave_out(loose, "not in a class folder")
        listing.table = listing.table.reset_index(drop=True)
    if manifest.is_file():
        listing.warnings.append(notice("manifest_not_read", folder=folder, manifest=manifest))
    return _with_one_spelling(listing)


def list_manifest(source: Source, root: Path | None = None, labelled: bool = True) -> Listing:
    """The paths of a DataFrame start from the working folder."""
    manifest, base = title_of(source), source.parent if isinstance(source, Path) else Path.cwd()
    table, hidden = read_manifest(source, ("path", "label") if labelled else ("path",))
    table = fit_columns(table, manifest)
    for name in ("label", "group"):
        if name not in table:
            table[name] = ""
    table[NAME] = table["path"].str.replace("\\", "/")
    table["path"] = [_locate(root or base, name) for name in table[NAME]]
    if (repeats := table["path"].duplicated()).any():
        line = repeats.idxmax()
        raise UserError(f"{manifest}, line {line} lists {table[NAME][line]} again. Keep one row.")
    bags = table["path"] + ".h5"  # Older tables of STAMP leave the suffix out.
    if not any(map(os.path.exists, table["path"])) and any(map(os.path.exists, bags)):
        table["path"] = bags
    if not any(map(os.path.exists, table["path"])):
        raise UserError(
            f"None of the files in {manifest} exists; the first would be {table['path'].iloc[0]}. "
            "Paths start from the manifest's folder. Give --root if they start elsewhere."
        )
    bags = table["path"].map(is_bag)
    if bags.any() and not bags.all():
        raise UserError(
            f"{manifest} mixes bags (line {bags.idxmax()}) with images (line {bags.idxmin()}). "
            "Keep one kind."
        )
    grouping = notice("by_manifest_groups") if (table["group"] != "").any() else None
    listing = Listing(table.reset_index(drop=True), grouping=grouping, labels_from_table=True)
    _with_one_spelling(listing).keep_patients_whole()
    if len(hidden):
        _note_hidden(listing, hidden, source, root or base)
    if isinstance(source, Path) and _OUR_MANIFESTS.fullmatch(source.name):
        _recall_left_out(listing, base)
    if labelled:
        listing.leave_out(listing.table["label"] == "", "a blank label in the manifest")
        listing.table = listing.table.reset_index(drop=True)
    return listing


def _note_hidden(listing: Listing, rows: pd.DataFrame, manifest: Source, base: Path) -> None:
    listing.warnings += hidden_rows_warning(manifest, len(rows))
    patients, shown = find_patients(rows, rows.__getitem__), set(listing.table["path"])
    rows = rows.reindex(columns=["path", "label", "group"], fill_value="")
    rows = rows if patients is None else rows.assign(group=patients)
    gone = [
        LeftOut(_locate(base, path.replace("\\", "/")), label, HIDDEN, group)
        for path, label, group in rows[rows["path"] != ""].to_numpy()
    ]
    listing.note_left_out([row for row in gone if row.path not in shown])


def _locate(base: Path, name: str) -> str:
    path = os.path.normpath(os.path.join(base, name))  # noqa: PTH118 (a million Paths are slow)
    if path.isascii():
        return path
    # A file that came from macOS may spell its accents differently from the manifest.
    forms = (path, unicodedata.normalize("NFC", path), unicodedata.normalize("NFD", path))
    return next(filter(os.path.exists, forms), path)


def _with_one_spelling(listing: Listing) -> Listing:
    for column in ("label", "group"):
        listing.table[column], notes = unify_spellings(listing.table[column], f"{column}s")
        listing.warnings += notes
    return listing
