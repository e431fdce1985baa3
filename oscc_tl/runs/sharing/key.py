"""Neutral numbers for a run's patients and files, and its tables with only those in them."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from oscc_tl.data.column_kinds import (
    Kind,
    column_kind,
    names_codes,
    names_people,
    number_in,
    plain_values,
)
from oscc_tl.data.labels import column_identity
from oscc_tl.data.no_value import means_no_value
from oscc_tl.data.sources import named_columns
from oscc_tl.runs.metrics import row_noun
from oscc_tl.runs.names import SPLIT
from oscc_tl.runs.record import RunRecord
from oscc_tl.storage.owners import owners_of
from oscc_tl.tasks.metrics import Metrics

OTHER = "other"
_OURS = ("label", "split", "fold")
_OF_A_FILE = {"path", "group", "patient", "kept_together", "digest", "x", "y", "tiles"}
_OF_A_FILE |= {"outlines", "outline_classes"}
_OF_A_FILE |= {"tissue_rule", "pixel_reading", "microns_per_pixel", "time_unit", "group_pattern"}
# A sheet may have these too, but not beside a tiler's.
_OF_A_TILE = ("side", "tissue", "source")


class Key:
    """One run always gives the same numbers. Their order cannot be worked out without it."""

    def __init__(self, folder: Path, record: RunRecord, rows: pd.DataFrame) -> None:
        """`rows` are those of split.csv."""
        settings, owners = record.settings, owners_of(rows)
        self._ours = {*_OURS, *record.task.truth_columns(settings)}
        self._secret = hashlib.sha256((folder / SPLIT).read_bytes()).digest()
        self._numbers: dict[str, dict[str, str]] = {}
        self._number("group", rows["group"].unique(), settings.group_name)
        self._number("path", rows["path"], row_noun(record))
        # The further columns that may be shown, and those of their values that may.
        self.kinds: dict[str, Kind] = {}
        self._plain: dict[str, set[str]] = {}
        clinical = set(map(column_identity, settings.clinical))
        asked = set(map(column_identity, named_columns(settings)))
        named = {name for name in rows if column_identity(name) in asked} - {"path", "group"}
        hidden = {*_OF_A_FILE, *(_OF_A_TILE if "tissue_rule" in rows else ())} - named
        for name in rows.columns.difference([*self._ours, *hidden], sort=False):
            kind, values = column_kind(name, rows[name], owners), set(rows[name].unique())
            if not kind and name not in named:
                continue
            plain = set(filter(means_no_value, values))
            numbers = {value for value in values if np.isfinite(number_in(value))}
            # The model read it as a measurement, so the user vouches for it.
            vouched = column_identity(name) in clinical and values <= plain | numbers
            if not kind and vouched and not (names_people(name) or names_codes(name)):
                kind = "measurement"
            if kind == "measurement":
                plain |= numbers
            elif not names_people(name):
                plain |= set(plain_values(rows[name], owners))
            self.kinds[name], self._plain[name] = kind or "category", plain
            if name in named:
                self._number(name, values - plain)

    def _number(self, column: str, values: Iterable[str], noun: str = "no.") -> None:
        known = self._numbers.setdefault(column, {})
        new = set(values) - {"", *known}
        for value in sorted(new, key=lambda v: hashlib.sha256(self._secret + v.encode()).digest()):
            known[value] = f"{noun} {len(known) + 1}"

    def shown(self, column: str, value: str) -> str:
        if not value or column in self._ours or value in self._plain.get(column, ()):
            return value
        return self._numbers.get(column, {}).get(value, OTHER)

    def rows(self, table: pd.DataFrame) -> pd.DataFrame:
        """Without the columns and values that may name someone."""
        kept = [name for name in table if name in ("path", "group", *self._ours, *self.kinds)]
        return pd.DataFrame(
            {c: table[c].map({v: self.shown(c, v) for v in table[c].unique()}) for c in kept}
        )

    def metrics(self, scores: Metrics) -> Metrics:
        """With neutral names for the subgroups, at any depth."""
        shared = {k: self.metrics(v) if isinstance(v, dict) else v for k, v in scores.items()}
        if "by" in scores and "intervals" in scores:
            shared["by"] = {c: self._subgroups(c, parts) for c, parts in scores["by"].items()}
        return shared

    def _subgroups(self, column: str, parts: Metrics) -> Metrics:
        plain = self._plain.get(column, set())
        # Numbers are cut into ranges, such as 40 to 55.
        measured = self.kinds.get(column) == "measurement"
        kept = {
            name: scores
            for name, scores in parts.items()
            if column in self._ours
            or name in ("", *plain)
            or (measured and np.isfinite([*map(number_in, name.split(" to "))]).all())
        }
        self._number(column, parts.keys() - kept.keys())
        numbers = self._numbers[column].items()
        return kept | {number: parts[name] for name, number in numbers if name in parts}

    def table(self) -> pd.DataFrame:
        """key.csv."""
        lines = [(n, c, v) for c, numbers in self._numbers.items() for v, n in numbers.items()]
        return pd.DataFrame(lines, columns=["shown_as", "column", "value"])
