"""Class names: one spelling for each, in a natural order."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

import pandas as pd

from oscc_tl.messages.errors import UserError, some_of, suggestion
from oscc_tl.messages.notices import Notice, notice
from oscc_tl.settings import MAX_CLASSES
from oscc_tl.storage.names import identity, tidy

_DIGITS = re.compile("([0-9]+)")
_PATIENTS_CURE = (
    "With a folder for each patient, give their diagnoses in a sheet: "
    "--labels SHEET --label-column NAME."
)
_NUMBERED_PATIENT = re.compile(r"(?i)(patient|pat|pt|case|subject|slide|specimen)[\W_]*\d")


def natural_order(names: Iterable[str]) -> list[str]:
    """The distinct names, with 2 before 10 and regardless of case."""

    def key(name: str) -> str:
        # One string sorts several times faster than a list of its parts, and in the same order.
        parts = _DIGITS.split(name.casefold())
        parts[1::2] = [digits.zfill(30) for digits in parts[1::2]]
        return "\0".join(parts)

    return sorted(sorted(dict.fromkeys(names)), key=key)


def unify_spellings(names: pd.Series, what: str) -> tuple[pd.Series, list[Notice]]:
    """Give names that differ only in case or form their commonest spelling, and say so."""
    names = names.map({name: tidy(name) for name in names.unique()})
    counts = names.value_counts().to_dict()
    chosen: dict[str, str] = {}
    for name in sorted(counts, key=lambda name: (-counts[name], name)):
        chosen.setdefault(identity(name), name)
    spelling = {name: chosen[identity(name)] for name in counts}
    changed = [f"'{old}' as '{new}'" for old, new in spelling.items() if old != new]
    notes = [notice("two_spellings", noun=what, readings=", ".join(changed[:5]))]
    return names.map(spelling), notes if changed else []


def match_classes(labels: pd.Series, classes: Sequence[str]) -> pd.Series:
    """Labels in a run's own spelling."""
    known = {identity(name): name for name in classes}
    for label in labels.unique():
        if identity(label) not in known:
            raise UserError(
                f"The run has no class '{label}'. {suggestion(label, classes)} "
                f"Rename it with --relabel '{label}=NEW', or leave it out with '{label}='."
            )
    return labels.map({label: known[identity(label)] for label in labels.unique()})


def renaming(rules: Sequence[str], classes: Sequence[str], complete: bool = True) -> dict[str, str]:
    """Each class's name after all the rules OLD=NEW at once; empty if it is dropped.

    Where `classes` is `complete`, an OLD that is not among them is refused.
    """
    known = {identity(name): name for name in classes if name}
    new_names: dict[str, str] = {}
    for rule in rules:
        # A class may be called >=5, so the sign that counts is the one after a known name.
        cuts = [(rule[:at], rule[at + 1 :]) for at, sign in enumerate(rule) if sign == "="]
        if not cuts:
            raise UserError(f"--relabel '{rule}' needs the form OLD=NEW, or OLD= to drop a class.")
        old, new = next((cut for cut in cuts if identity(cut[0]) in known), cuts[0])
        if complete and identity(old) not in known:
            hint = suggestion(old, known.values())
            raise UserError(f"--relabel names the class '{old}', which the data lacks. {hint}")
        if identity(new_names.setdefault(identity(old), tidy(new))) != identity(new):
            raise UserError(f"--relabel gives the class '{old}' two new names. Keep one.")
    spelling = {key: name for key, name in known.items() if key not in new_names}
    for old, new in new_names.items():
        new_names[old] = spelling.setdefault(identity(new), new)
    return {name: new_names.get(identity(name), name) for name in classes}


def patients_as_classes(table: pd.DataFrame) -> Notice | None:
    """A warning, if the classes look like patients."""
    classes = natural_order(set(table["label"].unique()) - {""})
    shapes = Counter(re.sub(r"\d+", "0", name.casefold()) for name in classes)
    groups = table.loc[table["group"] != "", ["label", "group"]].drop_duplicates()
    signs = (
        len(classes) > 1 and all(map(_NUMBERED_PATIENT.match, classes)),
        # Grades and scores are numbered too, but are fewer.
        max(shapes.values(), default=0) > 10,
        len(classes) > 2 and len(groups) == groups["group"].nunique() == len(classes),
        len(classes) >= 30,
    )
    if not any(signs):
        return None
    return notice(
        "classes_may_be_patients",
        count=len(classes),
        names=some_of(classes, 3),
        cure=_PATIENTS_CURE,
    )


def check_classes(labels: pd.Series, fewest: int = 2) -> None:
    classes = labels.unique()
    if len(classes) < fewest:
        raise UserError(
            f"Training needs two classes or more, and the data has only '{classes[0]}'. Give the "
            "folder that directly holds the class folders, or a manifest, such as the "
            "manifest.csv that patches writes. With a sheet, check --label-column and --relabel."
        )
    if len(classes) > MAX_CLASSES:
        raise UserError(
            f"The data has {len(classes):,} classes; the limit is {MAX_CLASSES:,}. "
            f"Check that the labels are classes, not patients or files. {_PATIENTS_CURE}"
        )


def column_identity(name: str) -> str:
    """Headers are the same whatever their case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_-]+", "", identity(name))


def as_spelled(table: pd.DataFrame, names: Iterable[str]) -> tuple[str, ...]:
    """The table's own spelling of each name that is one of its columns."""
    spelling = {column_identity(column): column for column in table}
    return tuple(n if n in table else spelling.get(column_identity(n), n) for n in names)


def column_named(table: pd.DataFrame, name: str, flag: str) -> str:
    """The table's own spelling of the column that a flag names."""
    for column in sorted(table, key=lambda column: column != name):
        if column_identity(column) == column_identity(name):
            return column
    hint = suggestion(name, [column for column in table if not column.startswith("_")])
    raise UserError(f"{flag} names the column '{name}', which the data lacks. {hint}")
