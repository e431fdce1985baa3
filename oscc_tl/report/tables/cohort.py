"""Who is in a run: what was left out, the size of each split, and the manifest's columns."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from oscc_tl.data.column_kinds import number_in
from oscc_tl.data.no_value import without_value
from oscc_tl.messages.words import plural
from oscc_tl.report.run_view import RunView, capital
from oscc_tl.report.tables.table import Table
from oscc_tl.runs.sharing.key import OTHER
from oscc_tl.storage.owners import owners_of

# A measurement with no more values than this, such as a magnification, is counted like words.
_MOST_STEPS = 6
_MOST_VALUES = 12
_MOST_PARTS_ACROSS = 10


def group_count(rows: pd.DataFrame) -> int:
    """An image without a group counts as one, as it does in the scores."""
    return int(owners_of(rows).nunique())


def _columns(run: RunView) -> dict[str, pd.DataFrame]:
    parts = run.parts()
    if len(parts) == 1:
        return parts
    return (parts if len(parts) <= _MOST_PARTS_ACROSS else {}) | {"All": run.rows}


@dataclass
class Stage:
    """What there was at one point before the files that were used, and what was then left out."""

    title: str
    noun: str
    files: int
    # An old run did not count its groups.
    groups: int | None
    # The files, and the whole groups, for each reason.
    lost: dict[str, tuple[int, int]]


def stages(run: RunView) -> list[Stage]:
    """Two where `patches` cut the files found, and else one."""
    data, origins = run.record.data, run.origins
    files, groups = Counter(data.left_out), Counter(data.groups_left_out)
    joined = (data.groups_found or 0) - groups.total() - group_count(run.rows)
    groups += Counter({"joined to another that shares a picture": joined})
    found = data.found or len(run.rows) + files.total()
    if not origins or data.bags:
        lost = {why: (files[why], groups[why]) for why in files | groups}
        return [Stage("Found", "file", found, data.groups_found, lost)]
    whole = Counter(origins.left_out) & files
    tiles = files - whole
    later = Counter({why: n for why, n in groups.items() if why in tiles and why not in whole})
    groups -= later
    left = data.groups_found and data.groups_found - groups.total()
    before = {why: (whole[why], groups[why]) for why in whole | groups}
    after = {why: (n, later[why]) for why, n in tiles.items()}
    return [
        Stage("Found", origins.noun, origins.cut + whole.total(), data.groups_found, before),
        Stage("Cut into", "tile", found - whole.total(), left, after),
    ]


def flow_table(run: RunView) -> Table:
    left_out, word, rows = run.record.data.left_out, run.record.settings.group_name, []
    for stage in stages(run):
        unit = f" ({plural(stage.noun)})" if stage.noun != "file" else ""
        counts = {stage.title + unit: (stage.files, stage.groups)}
        counts |= {f"Left out{unit}: {why}": n for why, n in stage.lost.items()}
        rows += [
            [step, f"{files:,}", "" if stage.groups is None else f"{groups:,}"]
            for step, (files, groups) in counts.items()
        ]
    steps = {"Used": run.rows} | run.parts() | {"Scored": run.part.rows}
    if run.unfamiliar is not None:
        unlike = run.part.rows["path"].isin(run.unfamiliar)
        steps["Of those, unlike the training data"] = run.part.rows[unlike]
    rows += [[step, f"{len(part):,}", f"{group_count(part):,}"] for step, part in steps.items()]
    if groups := run.scores["per_group"]:
        if groups["mixed_groups"]:
            without = run.scores["images"] - groups["images"]
            rows.append(
                ["No verdict: several labels", f"{without:,}", f"{groups['mixed_groups']:,}"]
            )
        rows.append([f"Scored by {word}", f"{groups['images']:,}", f"{groups['groups']:,}"])
    header, *rows = (
        row[: 3 if run.grouped else 2]
        for row in [["Step", capital(plural(run.noun)), capital(plural(word))], *rows]
    )
    note = (
        "The run's left_out.csv names each file that was left out."
        if left_out
        else "No file was left out."
    )
    return Table("flow", "From the files found to those scored", header, rows, note)


def split_table(run: RunView) -> Table:
    columns, heading = _columns(run), run.wording.label_title
    counts = [part["label"].value_counts() for part in columns.values()]
    rows = [[name, *(f"{n.get(name, 0):,}" for n in counts)] for name in run.record.classes]
    rows.append(["All", *(f"{len(part):,}" for part in columns.values())])
    where = "fold's test set" if run.record.kind == "cross-validation" else "split"
    title = f"{capital(plural(run.noun))} of each {heading.lower()} in each {where}"
    return Table("split", title, [heading, *columns], rows)


def cohort_table(run: RunView) -> Table:
    """A paper's first table. It counts groups, or images where there are none."""
    noun = run.record.settings.group_name if run.grouped else run.noun
    columns, everyone = _columns(run), owners_of(run.rows)
    parts = [everyone[part.index] for part in columns.values()]
    rows = [[capital(plural(noun)), *(f"{units.nunique():,}" for units in parts)]]
    if run.grouped:
        title = f"{capital(plural(run.noun))} per {noun}, median (IQR)"
        rows.append([title, *(_median(units.value_counts()) for units in parts)])
    rows += _shares(run.wording.label_title, run.rows["label"], run.record.classes, parts)
    for name, kind in run.key.kinds.items():
        rows += _described(name, run.rows[name], kind == "measurement", everyone, parts)
    note = "Numbers are counts (%), unless a row says otherwise. IQR is the interquartile range."
    if run.grouped:
        note += f" One {noun} counts under every value that its {plural(run.noun)} have."
    if any(row[0].endswith(f": {OTHER}") for row in rows):
        note += f" A value that is rare, or may name someone, counts as {OTHER}."
    where = "fold's test set" if run.record.kind == "cross-validation" else "split"
    return Table("cohort", f"{capital(plural(noun))} in each {where}", ["", *columns], rows, note)


def _median(values: pd.Series) -> str:
    if values.empty:
        return "–"
    low, middle, high = (
        np.format_float_positional(quartile, 4, fractional=False, trim="-")
        for quartile in values.quantile([0.25, 0.5, 0.75])
    )
    return f"{middle} ({low} to {high})"


def _share(count: int, units: pd.Series) -> str:
    return f"{count:,} ({count / units.nunique():.0%})"


def _shares(
    name: str, cells: pd.Series, values: list[str], parts: list[pd.Series]
) -> Iterator[list[str]]:
    counts = [(units.groupby(cells).nunique(), units) for units in parts]
    for value in values:
        yield [f"{name}: {value}", *(_share(n.get(value, 0), units) for n, units in counts)]


def _described(
    name: str, cells: pd.Series, measured: bool, everyone: pd.Series, parts: list[pd.Series]
) -> Iterator[list[str]]:
    """`everyone` and each of `parts` give the unit of each of their rows."""
    cells = cells.mask(without_value(cells))
    values = sorted(set(cells.dropna()), key=lambda text: (len(text) * text[:1].isdigit(), text))
    numbers = cells.map({text: number_in(text) for text in values}).astype(float)
    absent = "missing"
    if measured and numbers.nunique() > min(_MOST_STEPS, everyone.nunique() / 3):
        absent += " or not a number" if numbers.count() < cells.count() else ""
        cells = numbers
        # A tile's position or sharpness says nothing of its patient.
        if (numbers.groupby(everyone).nunique() > 1).mean() > 0.5:
            return
        medians = (_median(numbers[u.index].groupby(u).median().dropna()) for u in parts)
        yield [f"{name}, median (IQR)", *medians]
    elif not measured and len(values) > max(2, 0.75 * everyone.nunique()):
        # The user named a column of identifiers, which describes no one.
        return
    elif len(values) <= _MOST_VALUES:
        yield from _shares(name, cells, values, parts)
    else:
        commonest = everyone.groupby(cells).nunique().nlargest(_MOST_VALUES - 1)
        shown = [value for value in commonest.index if value != OTHER]
        rest = cells.where(cells.isin(shown) | cells.isna(), OTHER)
        yield from _shares(name, rest, [*shown, OTHER], parts)
    missing = [int((cells[u.index].groupby(u).count() == 0).sum()) for u in parts]
    if any(missing):
        yield [f"{name}: {absent}", *map(_share, missing, parts)]
