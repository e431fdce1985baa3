"""One time and one event for each patient, from the columns and rows that a sheet has."""

import numpy as np
import pandas as pd

from oscc_tl.data.exclusions import FEWEST_LOST
from oscc_tl.data.listing import HIDDEN, NO_ROW, Listing
from oscc_tl.messages.errors import UserError, some_of
from oscc_tl.messages.events import announce
from oscc_tl.messages.notices import notice
from oscc_tl.settings import Settings
from oscc_tl.storage.owners import owners_of
from oscc_tl.tasks.cells import examples, read_numbers, stated, without_unit
from oscc_tl.tasks.survival.events import read_events
from oscc_tl.tasks.survival.times import holds_dates, is_credible, read_dates, unit_in

UNIT = "time_unit"
_OUTCOMES = {1: "with the event", 0: "without the event (the censored)"}
# Beyond these shares, the blanks or the absent rows are likely to stand for one outcome.
_MOST_BLANK, _FEW_CENSORED = 0.25, 0.15
_BLANK_IS_CENSORED = " If blank means no event, name the event's value with --event-values."


def read_follow_up(cells: pd.DataFrame, rows: pd.DataFrame, settings: Settings) -> pd.DataFrame:
    """The columns time, event and UNIT, by key. `cells` has the times, and then the event.

    `rows` has the `key` and the `id` of each of its rows. Several with one key are visits.
    """
    lines, cells = rows.index, cells.reset_index(drop=True)
    keys, owners = (rows[name].reset_index(drop=True) for name in ("key", "id"))
    *times, written = (cells[name] for name in cells)
    event = _events(written, owners, settings)
    start, ends, unit = _moments([stated(column) for column in times], owners)
    if not keys.is_unique:
        start = _same_in_all(start, keys, owners, f"dates in {times[0].name}")
    visits = pd.DataFrame({"time": _end(ends, event, keys) - start, "event": event})
    if (negative := visits["time"] < 0).any():
        wrong = cells[negative].iloc[:, :-1].agg(" to ".join, axis=1)
        order = ", and give the earliest date first" if len(times) > len(ends) else ""
        raise UserError(
            f"{' and '.join(settings.time_column)} gives negative times: "
            f"{examples(wrong, owners)}. Mend or blank them{order}."
        )
    last = visits.set_axis(keys) if keys.is_unique else _last_visits(visits, keys, owners, lines)
    return last.assign(**{UNIT: unit if is_credible(unit, last["time"]) else ""})


def _events(written: pd.Series, owners: pd.Series, settings: Settings) -> pd.Series:
    name, cells = str(written.name), stated(written)
    event = read_events(cells, name, owners, settings.event_values)
    if settings.event_values and not (event == 0).any():
        # The user has named every value, so only the commonest kind of blank can be censored.
        event = event.mask(written.isin(written[event.isna()].mode()[:1]), 0.0)
    yes, no = (some_of([*cells[event == had].replace("", "blank").unique()]) for had in (1, 0))
    announce(notice("event_values", column=name, event=yes or "absent", censored=no or "absent"))
    return event


def _moments(times: list[pd.Series], owners: pd.Series) -> tuple[pd.Series, list[pd.Series], str]:
    """When follow-up began, the one or two columns of when it ended, and their unit."""
    names, dated = [str(cells.name) for cells in times], list(map(holds_dates, times))
    if not any(dated) and len(times) < 3:
        units = {unit_in(without_unit(cells)[1]) or unit_in(str(cells.name)) for cells in times}
        if len(units - {""}) > 1:
            raise UserError(f"{' and '.join(names)} are in different units. Give both in one.")
        ends = [read_numbers(cells, str(cells.name), owners) for cells in times]
        return pd.Series(0.0, owners.index), ends, max(units)
    if len(times) == 1:
        raise UserError(
            f"The column {names[0]} holds dates, which are no lengths of time. Put before it the "
            f'column of the date from which time runs: --time-column START "{names[0]}".'
        )
    start, *ends = read_dates(dict(zip(names, times, strict=True)), owners)
    return start, ends, "days"


def _end(ends: list[pd.Series], event: pd.Series, keys: pd.Series) -> pd.Series:
    """Of two columns, the event's is the one that the censored leave blank."""
    if len(ends) == 1:
        return ends[0]
    censored = event.groupby(keys).transform("max") == 0
    of_event, of_others = sorted(ends, key=lambda end: (end[censored] > 0).sum())
    if of_event[censored].any() or not of_others[censored].count():
        raise UserError(
            f"Of {ends[0].name} and {ends[1].name}, one must be the event's, and blank for all who "
            "did not have it. The other is their last follow-up. Check that, and --event-column."
        )
    return of_event.where(event == 1, of_others)


def _same_in_all(values: pd.Series, keys: pd.Series, owners: pd.Series, what: str) -> pd.Series:
    each = values.groupby(keys)
    if (several := each.transform("max") > each.transform("min")).any():
        named = some_of([*owners[several].unique()])
        raise UserError(f"The sheet gives several {what} for {named}. Keep one.")
    return each.transform("first")


def _last_visits(
    visits: pd.DataFrame, keys: pd.Series, owners: pd.Series, lines: pd.Index
) -> pd.DataFrame:
    """The latest holds, unless an earlier one had the event or another at that time differs."""
    time, event = visits["time"], visits["event"]
    latest = time.groupby(keys).transform("max")
    earlier = time < latest
    state = event.mask(earlier).groupby(keys)
    differ = state.transform("min") < state.transform("max")
    # A row without a time may be any visit, so only its event contradicts the last.
    differ &= ((event == 0) & (time == latest)).groupby(keys).transform("any") | latest.isna()
    if (wrong := differ | (earlier & (event == 1))).any():
        theirs = lines[np.flatnonzero(keys == keys[wrong.idxmax()])]
        raise UserError(
            f"The sheet's lines {some_of([*theirs])} disagree on whether or when "
            f"{owners[wrong.idxmax()]} had the event. Keep the row of the first event, and none "
            "that is later."
        )
    if earlier.any():
        announce(notice("several_visits", count=keys[earlier].nunique()))
    return pd.DataFrame({"time": latest.groupby(keys).first(), "event": state.max()})


def refuse_one_sided_loss(listing: Listing, settings: Settings) -> None:
    """Before those without a time or an event are left out. Deaths alone are no cohort."""
    patients = listing.table[~owners_of(listing.table).duplicated()]
    time, event = patients["time"], patients["event"]
    blank = int((event.isna() & time.notna()).sum())
    if blank >= max(FEWEST_LOST, _MOST_BLANK * time.count()):
        raise UserError(
            f"In {settings.event_column}, {blank:,} patients who have a time are blank, beside "
            f"{(event == 1).sum():,} with the event and {(event == 0).sum():,} censored. Fill in "
            "the blanks, or remove the times of those whose fate is unknown."
            + ("" if (event == 0).any() else _BLANK_IS_CENSORED)
        )
    untimed = ~(time > 0)
    for had, who in _OUTCOMES.items():
        theirs, others = untimed[event == had], untimed[event == 1 - had]
        if theirs.sum() >= FEWEST_LOST and theirs.mean() > max(0.5, 2 * others.mean()):
            raise UserError(
                f"{theirs.sum():,} of the {len(theirs):,} patients {who} have no time in "
                f"{' or '.join(settings.time_column)}, and to leave them out would distort "
                "survival. If another column has theirs, such as that of the last follow-up, add "
                "it to --time-column."
            )
    gone = {row.group or row.path for row in listing.left_out if row.reason in (HIDDEN, NO_ROW)}
    censored = int((event == 0).sum())
    if censored < _FEW_CENSORED * event.count() and len(gone) >= max(FEWEST_LOST, 4 * censored):
        raise UserError(
            f"The sheet shows {censored:,} patients {_OUTCOMES[0]}, and {len(gone):,} patients "
            "have a hidden row or none. Clear its filter, or add the survivors' rows."
        )
