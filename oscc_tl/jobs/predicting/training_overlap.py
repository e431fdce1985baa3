"""What a run remembers of its cohort: which of the cases that it scores are its own."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

import numpy as np
import pandas as pd

from oscc_tl.data.bags import is_bag, summarise_bags
from oscc_tl.data.scan import is_flat_file
from oscc_tl.images.source import Source
from oscc_tl.messages.errors import UserError, some_of
from oscc_tl.messages.notices import Notice, notice
from oscc_tl.process.parallel import map_in_threads
from oscc_tl.runs.names import FITTED_ON
from oscc_tl.runs.predictions import damaged, read_split
from oscc_tl.runs.record import RunRecord, read_record
from oscc_tl.storage.owners import owners_of
from oscc_tl.storage.tables import read_table

# The column that marks the run's own cases, and its values.
OWN, HELD_OUT, TRAINED_ON = "own_case", "held out", "trained on"
NO_FOLD = -1


def read_cohort(run: Path) -> pd.DataFrame:
    """An adapted run has its parent's cases to remember too."""
    if read_record(run).kind != "adaptation":
        return read_split(run)
    try:
        return read_table(run / FITTED_ON)
    except (OSError, ValueError, TypeError) as error:
        raise damaged(run / FITTED_ON) from error


def cohort_of(run: Path, read: Callable[[Path], pd.DataFrame] = read_cohort) -> pd.DataFrame | None:
    """An export has none, nor a run whose lists of patients were removed."""
    with suppress(UserError):
        return read(run)
    return None


def digests_of(sources: Sequence[Source]) -> list[str]:
    """As in split.csv. Whoever reads a faulty file next names its fault."""

    def digest(source: Source) -> str:
        with suppress(UserError):
            return "" if is_bag(source.path) else source.digest
        return ""

    found = list(map_in_threads(digest, sources, "listing"))
    bags = [row for row, source in enumerate(sources) if is_bag(source.path)]
    for position, bag in summarise_bags([sources[row].path for row in bags])[0].items():
        found[bags[position]] = bag.digest
    return found


def overlap_with_training(
    run: Path, record: RunRecord, table: pd.DataFrame
) -> tuple[np.ndarray, np.ndarray]:
    """For each row of `table`: its mark, and the fold that is to score it, or NO_FOLD.

    A case is known by its content, or as what the run's tiles or bags were made of. One such
    file makes all of its patient's the run's own.
    """
    if (cohort := cohort_of(run)) is None:
        return np.full(len(table), ""), np.full(len(table), NO_FOLD)
    line = pd.Series(np.nan, table.index)
    for ours, theirs in (("digest", "digest"), ("path", "source")):
        if theirs in cohort:
            known = cohort[theirs][cohort[theirs] != ""].drop_duplicates()
            line = line.fillna(table[ours].map(pd.Series(known.index, known)))
    line = line.mask(_equal_by_chance(table, line.notna(), cohort))
    line = line.fillna(line.groupby(table["group"].where(table["group"] != "")).transform("first"))
    own, rows = line.notna().to_numpy(), cohort.iloc[line.fillna(0).astype(int)]
    folds = np.full(len(table), NO_FOLD)
    if record.kind == "cross-validation" and record.remembers_cohort:
        folds[own] = rows["fold"].astype(int)[own]
    tested = (rows["split"] == "test").to_numpy() & (record.kind == "single")
    return np.where(own, np.where(tested | (folds != NO_FOLD), HELD_OUT, TRAINED_ON), ""), folds


def _equal_by_chance(table: pd.DataFrame, equal: pd.Series, cohort: pd.DataFrame) -> pd.Series:
    """Flat pictures, such as blank tiles. They are opened until one shows whose the files are."""
    by_chance = pd.Series(False, table.index)
    elsewhere = ~table["path"].isin({*cohort["path"], *cohort.get("source", ())})

    def flat_ones(paths: pd.Series) -> list[int]:
        return list(takewhile(lambda row: is_flat_file(paths[row]), paths.index))

    doubted = table["path"][equal & elsewhere & ~table["path"].map(is_bag)]
    patients = [paths for _, paths in doubted.groupby(owners_of(table))]
    for rows in map_in_threads(flat_ones, patients, "listing"):
        by_chance[rows] = True
    return by_chance


def overlap_warnings(marks: np.ndarray) -> list[Notice]:
    codes = {HELD_OUT: "own_cases_held_out", TRAINED_ON: "own_cases_trained_on"}
    return [
        notice(code, count=count, total=len(marks))
        for mark, code in codes.items()
        if (count := np.sum(marks == mark))
    ]


def same_name_warnings(
    splits: Iterable[pd.DataFrame | None], record: RunRecord, new: Iterable[str]
) -> list[Notice]:
    """Of the groups of `new` files: a patient's later photograph is no new patient."""
    cohorts = [cohort for cohort in splits if cohort is not None]
    used = {name for cohort in cohorts for name in cohort["group"][cohort["split"] != "test"]}
    if not (record.data.grouping and (shared := sorted(used.intersection(new) - {""}))):
        return []
    return [notice("same_group_names", names=some_of(shared))]
