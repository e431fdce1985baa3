"""What a run remembers of its cohort: which cases are its own, and how files name a patient."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from oscc_tl.data.bags import is_bag, summarise_bags
from oscc_tl.data.groups import group_where_found
from oscc_tl.data.listing import NAME, Listing
from oscc_tl.images.source import Source
from oscc_tl.process.parallel import map_in_threads
from oscc_tl.runs.names import FITTED_ON
from oscc_tl.runs.predictions import damaged, read_split
from oscc_tl.runs.record import RunRecord, read_record
from oscc_tl.storage.names import identity, unpadded
from oscc_tl.storage.tables import read_table
from oscc_tl.terminal.console import say
from oscc_tl.terminal.errors import UserError, some_of

# The column that marks the run's own cases, and its values.
OWN, HELD_OUT, TRAINED_ON = "own_case", "held out", "trained on"
NO_FOLD = -1
_DEPTHS = range(1, 5)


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

    found = list(map_in_threads(digest, sources, "Listing"))
    bags = [row for row, source in enumerate(sources) if is_bag(source.path)]
    for position, bag in summarise_bags([sources[row].path for row in bags])[0].items():
        found[bags[position]] = bag.digest
    return found


def own_cases(run: Path, record: RunRecord, table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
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
    line = line.fillna(line.groupby(table["group"].where(table["group"] != "")).transform("first"))
    own, rows = line.notna().to_numpy(), cohort.iloc[line.fillna(0).astype(int)]
    folds = np.full(len(table), NO_FOLD)
    if record.kind == "cross-validation" and record.remembers_cohort:
        folds[own] = rows["fold"].astype(int)[own]
    tested = (rows["split"] == "test").to_numpy() & (record.kind == "single")
    return np.where(own, np.where(tested | (folds != NO_FOLD), HELD_OUT, TRAINED_ON), ""), folds


def own_case_warnings(marks: np.ndarray, rows: str) -> list[str]:
    """`rows` is the plural of what was scored."""
    outcomes = {
        HELD_OUT: "Each has the answer of a model that held it out",
        TRAINED_ON: "The model was fitted on them, so its answers flatter it",
    }
    return [
        f"{count:,} of these {len(marks):,} {rows} are the run's own. {outcome}; see the column "
        f"{OWN}. This is no external validation. For one, leave them out."
        for mark, outcome in outcomes.items()
        if (count := np.sum(marks == mark))
    ]


def same_name_warnings(
    splits: Iterable[pd.DataFrame | None], record: RunRecord, new: Iterable[str]
) -> list[str]:
    """Of the groups of `new` files: a patient's later photograph is no new patient."""
    cohorts = [cohort for cohort in splits if cohort is not None]
    used = {name for cohort in cohorts for name in cohort["group"][cohort["split"] != "test"]}
    if not (record.data.grouping and (shared := sorted(used.intersection(new) - {""}))):
        return []
    return [
        f"The run trained on or was tuned on groups of the same names ({some_of(shared)}). "
        "If those are the same patients or slides, the scores are too high: leave them out."
    ]


def _start_of_name(path: str, words: int) -> str:
    found = re.match(rf"(?:[^\W_]+[\W_]+){{{words - 1}}}[^\W_]+(?=[\W_])", Path(path).name)
    return found[0] if found else ""


def _folder(path: str, up: int) -> str:
    parts = Path(path).parts
    return parts[-1 - up] if len(parts) > up else ""


def _shape(name: str) -> str:
    return re.sub(r"\d+", "0", identity(name))


def _group_by_names(listing: Listing, cohort: pd.DataFrame) -> None:
    rules: dict[Callable[[str], str], str] = {
        partial(_start_of_name, words=n): "the start of the files' names" for n in _DEPTHS
    }
    rules |= {partial(_folder, up=n): "the folders' names" for n in _DEPTHS}
    table = listing.table
    paths, groups = cohort.get("source", cohort["path"]), cohort["group"].map(unpadded)
    for rule, phrase in rules.items():
        # IMG_1.jpg and IMG_2.jpg are not patient IMG's, so a name must look like the cohort's.
        if (paths.map(rule).map(unpadded) == groups)[groups != ""].mean() > 0.9:
            names, above = table[NAME].map(rule), table["path"].map(rule)
            # The folder that was given may itself be a patient's, unless it is a bare number.
            names = names.where((names != "") | ~above.str.contains("[A-Za-z]"), above)
            alike = names.map(_shape).isin(paths.map(rule).map(_shape))
            table["group"] = names.where(alike, "").groupby(names.map(identity)).transform("min")
            listing.grouping = phrase if alike.any() else None
            return


@contextmanager
def grouped_as_in_run(run: Path, record: RunRecord, listing: Listing) -> Iterator[None]:
    """Give files without groups theirs by the run's rule, where their names follow it.

    Join the sheet within: it may name what the run's pattern finds, and it beats a guess.
    """

    def lacks_groups() -> bool:
        remembered = record.data.grouping and record.remembers_cohort
        return bool(remembered) and (listing.table["group"] == "").all()

    def tell() -> None:
        if listing.grouping:
            name, group = listing.table[listing.table["group"] != ""].iloc[0][[NAME, "group"]]
            say(f"Groups, as in the run: {listing.grouping}. {name} is {group}'s.")

    pattern = record.settings.group_pattern
    if pattern and lacks_groups():
        group_where_found(listing, pattern)
        tell()
    yield
    if not pattern and lacks_groups() and (cohort := cohort_of(run, read_split)) is not None:
        _group_by_names(listing, cohort)
        tell()
