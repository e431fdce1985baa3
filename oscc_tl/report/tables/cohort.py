"""Who is in a run: what was left out, the size of each split, and the manifest's columns."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import pandas as pd

from oscc_tl.data.column_kinds import number_in
from oscc_tl.data.no_value import without_value
from oscc_tl.messages.words import capital, counted, listed, plural
from oscc_tl.report.cohorts import counted_rows, group_count, outcome_counts
from oscc_tl.report.run_view import RunView
from oscc_tl.report.tables.table import Table
from oscc_tl.report.wording.scores import shown_median
from oscc_tl.runs.metrics import EXTERNAL
from oscc_tl.runs.names import LEFT_OUT
from oscc_tl.runs.sharing.key import OTHER
from oscc_tl.storage.owners import owners_of

# A measurement with no more values than this, such as a magnification, is counted like words.
_MOST_STEPS = 6
_MOST_VALUES = 12
_MOST_PARTS_ACROSS, _MOST_OUTCOMES_ACROSS = 10, 6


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

    def counted(self, files: int, groups: int, word: str) -> str:
        """`word` is that for a group."""
        return " and ".join(
            counted(n, noun) for n, noun in ((files, self.noun), (groups, word)) if n
        )

    def __add__(self, other: "Stage") -> "Stage":
        lost = dict(self.lost)
        for why, (files, groups) in other.lost.items():
            ours = lost.get(why, (0, 0))
            lost[why] = ours[0] + files, ours[1] + groups
        both = self.groups and self.groups + (other.groups or 0)
        return Stage(self.title, self.noun, self.files + other.files, both, lost)


def stages(run: RunView) -> list[Stage]:
    """Of all its cohorts together: two where `patches` cut the files found, and else one."""
    if not run.external:
        return _stages(run)
    return [a + b for a, b in zip(_stages(run), _stages(run.external), strict=False)]


def all_rows(run: RunView) -> pd.DataFrame:
    return pd.concat([cohort.rows for cohort in run.cohorts], ignore_index=True).fillna("")


def _stages(run: RunView) -> list[Stage]:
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
    word, rows = run.record.settings.group_name, []
    for stage in stages(run):
        unit = f" ({plural(stage.noun)})" if stage.noun != "file" else ""
        counts = {stage.title + unit: (stage.files, stage.groups)}
        counts |= {f"Left out{unit}: {why}": n for why, n in stage.lost.items()}
        rows += [
            [step, f"{files:,}", "" if stage.groups is None else f"{groups:,}"]
            for step, (files, groups) in counts.items()
        ]
    rows.append(_sizes("Used", all_rows(run)))
    rows += [_sizes("Development", run.rows)] if run.external else []
    rows += [_sizes(step, part) for step, part in run.parts().items()]
    rows += _scored(run, "Scored")
    rows += _scored(run.external, "External, scored once") if run.external else []
    header, *rows = (
        row[: 3 if run.grouped else 2]
        for row in [["Step", capital(plural(run.noun)), capital(plural(word))], *rows]
    )
    files = [
        f"{EXTERNAL}/{LEFT_OUT}" if cohort is run.external else LEFT_OUT
        for cohort in run.cohorts
        if cohort.record.data.left_out or cohort.record.data.groups_left_out
    ]
    note = (
        f"Those left out are named in the run's {listed(files)}." if files else "None was left out."
    )
    return Table("flow", "From the files found to those scored", header, rows, note)


def _sizes(step: str, rows: pd.DataFrame) -> list[str]:
    return [step, f"{len(rows):,}", f"{group_count(rows):,}"]


def _scored(run: RunView, step: str) -> Iterator[list[str]]:
    rows = run.part.rows
    yield _sizes(step, rows)
    if run.unfamiliar is not None:
        yield _sizes("Of those, unlike the training data", rows[rows["path"].isin(run.unfamiliar)])
    if (groups := run.scores["per_group"]) and groups["mixed_groups"]:
        without = run.scores["images"] - groups["images"]
        yield ["No verdict: several labels", f"{without:,}", f"{groups['mixed_groups']:,}"]
        yield [f"Scored by {run.unit}", f"{groups['images']:,}", f"{groups['groups']:,}"]


def split_table(run: RunView) -> Table:
    columns = run.parts()
    if len(columns) > 1:
        columns = (columns if len(columns) <= _MOST_PARTS_ACROSS else {}) | {"All": run.rows}
    noun = run.unit if run.counts_patients else run.noun
    counts = [outcome_counts(run, part) for part in columns.values()]
    rows = [[name, *(f"{n[name]:,}" for n in counts)] for name in counts[0]]
    rows += _measures(run, columns.values())
    rows.append(["All", *(f"{len(counted_rows(run, part)):,}" for part in columns.values())])
    where = "fold's test set" if run.record.kind == "cross-validation" else "split"
    title = f"{capital(plural(noun))} in each {where}"
    return Table("split", title, [run.wording.label_title, *columns], rows)


def _measures(run: RunView, parts: Iterable[pd.DataFrame]) -> list[list[str]]:
    each = [run.wording.measures(counted_rows(run, part)) for part in parts]
    return [[capital(title), *(own[title] for own in each)] for title in each[0]]


def cohort_table(run: RunView) -> Table:
    """A paper's first table: development beside external patients, or else outcome by outcome."""
    table, unit = all_rows(run), run.unit
    everyone, outcomes, title = owners_of(table), run.wording.outcomes(table), capital(plural(unit))
    # Pairs, since a class may be called All.
    columns, across = [("All", table)], False
    if run.external:
        columns = [("Development", table[: len(run.rows)]), ("External", table[len(run.rows) :])]
        title = f"Development and external {plural(unit)}"
    elif outcomes is not None and 1 < outcomes.nunique() <= _MOST_OUTCOMES_ACROSS:
        columns, across = [*table.groupby(outcomes, observed=True), *columns], True
        title += f" by {run.wording.label_title.lower()}"
    parts = [everyone[part.index] for _, part in columns]
    rows = [[capital(plural(unit)), *(f"{units.nunique():,}" for units in parts)]]
    if run.grouped:
        per_unit = f"{capital(plural(run.noun))} per {unit}, median (IQR)"
        rows.append([per_unit, *(shown_median(units.value_counts()) for units in parts)])
    if outcomes is not None and not across:
        names = [*outcomes.cat.categories]
        rows += _shares(run.wording.label_title, outcomes.astype(str), names, parts)
    rows += _measures(run, (part for _, part in columns))
    for name, kind in run.key.kinds.items():
        rows += _described(name, table[name], kind == "measurement", everyone, parts)
    note = "Numbers are counts (%), unless a row says otherwise. IQR is the interquartile range."
    if run.grouped:
        note += f" One {unit} counts under every value that its {plural(run.noun)} have."
    if any(row[0].endswith(f": {OTHER}") for row in rows):
        note += f" A value that is rare, or may name someone, counts as {OTHER}."
    return Table("cohort", title, ["", *(name for name, _ in columns)], rows, note)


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
        medians = (shown_median(numbers[u.index].groupby(u).median().dropna()) for u in parts)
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
