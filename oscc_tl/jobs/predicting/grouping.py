"""Making patients of new files: by the run's rule, or as the user says."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from oscc_tl.data.groups import found_by_pattern, group_where_found
from oscc_tl.data.labels import unify_spellings
from oscc_tl.data.listing import NAME, Listing
from oscc_tl.jobs.predicting.training_overlap import cohort_of
from oscc_tl.messages.errors import some_of
from oscc_tl.messages.notices import notice
from oscc_tl.messages.words import counted
from oscc_tl.runs.exported import is_export, read_export
from oscc_tl.runs.naming import NamingRule, given_rule, learnt_rule
from oscc_tl.runs.predictions import read_split
from oscc_tl.runs.record import RunRecord
from oscc_tl.terminal.console import say


def naming_rule(run: Path, record: RunRecord) -> NamingRule | None:
    if is_export(run):
        return read_export(run).naming
    if not (record.data.grouping and record.remembers_cohort):
        return None
    cohort = cohort_of(run, read_split)
    given = given_rule(record.settings.group_pattern, cohort)
    return given or (None if cohort is None else learnt_rule(cohort))


def rule_to_send(run: Path, record: RunRecord) -> NamingRule | None:
    rule, cohort = naming_rule(run, record), cohort_of(run, read_split)
    return rule.anonymous(cohort) if rule and cohort is not None else None


@contextmanager
def grouped_as_in_run(run: Path, record: RunRecord, listing: Listing) -> Iterator[None]:
    """Give files without groups theirs by the run's rule, where their names follow it.

    Join the sheet within: it may name what a given pattern finds, and it beats a learnt one.
    """
    rule = None if listing.grouping else naming_rule(run, record)
    if rule and not rule.place:
        group_where_found(listing, rule.pattern_for(listing.table[NAME].tolist()))
    yield
    if rule and rule.place and (listing.table["group"] == "").all():
        _group_by_place(listing, rule)


def _group_by_place(listing: Listing, rule: NamingRule) -> None:
    table = listing.table
    paths = table["path"].str.replace("\\", "/").tolist()
    pattern = rule.pattern_for(paths)
    names, above = (
        pd.Series(found_by_pattern(each, pattern), table.index, dtype=str)
        for each in (table[NAME].tolist(), paths)
    )
    # The folder that was given may itself be a patient's, unless it is a bare number.
    names = names.where((names != "") | ~above.str.contains("[A-Za-z]"), above)
    if (names != "").any():
        table["group"] = unify_spellings(names, "groups")[0]
        listing.grouping = notice("by_fixed_phrase", phrase=rule.place)


def say_grouping(listing: Listing, record: RunRecord) -> None:
    table, word = listing.table, record.settings.group_name
    files = table[table["group"] != ""].groupby("group")[NAME]
    if files.ngroups:
        largest = files.size().idxmax()
        say(
            f"Grouped {counted(int(files.size().sum()), 'file')} into "
            f"{counted(files.ngroups, word)}, by {listing.grouping}. {largest} has "
            f"{some_of(files.get_group(largest).tolist(), 3)}."
        )
    alone = table[NAME][table["group"] == ""].tolist()
    if alone and len(table) > 1 and record.data.grouping:
        say(
            f"No {word} was found for {some_of(alone, 3)}, so each gets a verdict of its own. To "
            "join them, give --labels or --group-pattern, or --patient NAME if all are one's."
        )
