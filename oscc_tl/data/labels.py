"""Class names: one spelling for each, in a natural order."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

import pandas as pd

from oscc_tl.errors import UserError, suggestion

MAX_CLASSES = 1000


def natural_order(names: Iterable[str]) -> list[str]:
    """The distinct names, with 2 before 10 and regardless of case."""

    def key(name: str) -> tuple[list[str], str]:
        parts = re.split(r"([0-9]+)", name.casefold())
        return [part.zfill(30) if n % 2 else part for n, part in enumerate(parts)], name

    return sorted(set(names), key=key)


def tidy(name: str) -> str:
    """macOS stores accents apart from their letters, and spaces are easily doubled."""
    return " ".join(unicodedata.normalize("NFC", name).split())


def identity(name: str) -> str:
    """What two spellings of one name have in common."""
    plain = unicodedata.normalize("NFKC", tidy(name)).casefold().rstrip(".")
    # A spreadsheet or pandas may write the class 1 as 1.0.
    return re.sub(r"^(\d+)\.0+$", r"\1", plain)


def unify_spellings(names: pd.Series, what: str) -> tuple[pd.Series, list[str]]:
    """Give names that differ only in case or form their commonest spelling, and say so."""
    names = names.map({name: tidy(name) for name in names.unique()})
    counts = names.value_counts()
    chosen: dict[str, str] = {}
    for name in sorted(counts.index, key=lambda name: (-counts[name], name)):
        chosen.setdefault(identity(name), name)
    spelling = {name: chosen[identity(name)] for name in counts.index}
    changed = [f"'{old}' as '{new}'" for old, new in spelling.items() if old != new]
    notes = [f"Some {what} are spelled in two ways. Read {', '.join(changed[:5])}."]
    return names.map(spelling), notes if changed else []


def match_classes(labels: pd.Series, classes: Sequence[str]) -> pd.Series:
    """Labels in a run's own spelling."""
    known = {identity(name): name for name in classes}
    for label in labels.unique():
        if identity(label) not in known:
            raise UserError(
                f"The run has no class '{label}'. Rename or remove it. {suggestion(label, classes)}"
            )
    return labels.map({label: known[identity(label)] for label in labels.unique()})


def check_classes(labels: pd.Series, fewest: int = 2) -> None:
    classes = labels.unique()
    if len(classes) < fewest:
        raise UserError(
            f"Training needs two classes or more, and the data has only '{classes[0]}'. Give the "
            "folder that directly holds the class folders, or a manifest, such as the "
            "manifest.csv that patches writes."
        )
    if len(classes) > MAX_CLASSES:
        raise UserError(
            f"The data has {len(classes):,} classes; the limit is {MAX_CLASSES:,}. "
            "Check that the labels are classes, not patients or files."
        )


def column_identity(name: str) -> str:
    """Headers are the same whatever their case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_-]+", "", identity(name))


def column_named(table: pd.DataFrame, name: str, flag: str) -> str:
    """The table's own spelling of the column that a flag names."""
    for column in sorted(table, key=lambda column: column != name):
        if column_identity(column) == column_identity(name):
            return column
    hint = suggestion(name, [column for column in table if not column.startswith("_")])
    raise UserError(f"{flag} names the column '{name}', which the data lacks. {hint}")
