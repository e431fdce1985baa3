"""A cohort's size and outcomes, counted alike for the first screen, the Methods and the tables."""

import pandas as pd

from oscc_tl.messages.errors import some_of
from oscc_tl.messages.words import counted
from oscc_tl.report.run_view import RunView
from oscc_tl.storage.owners import owners_of

_MOST_OUTCOMES_NAMED = 12


def group_count(rows: pd.DataFrame) -> int:
    """An image without a group counts as one, as it does in the scores."""
    return int(owners_of(rows).nunique())


def counted_rows(run: RunView, rows: pd.DataFrame) -> pd.DataFrame:
    return rows[~owners_of(rows).duplicated()] if run.counts_patients else rows


def outcome_counts(run: RunView, rows: pd.DataFrame) -> dict[str, int]:
    """Empty if the outcome is not one of a few."""
    outcomes = run.wording.outcomes(counted_rows(run, rows))
    return {} if outcomes is None else outcomes.value_counts(sort=False).to_dict()


def cohort_phrase(run: RunView) -> str:
    """Such as "40 patients (Normal, 15; OSCC, 25) with 90 slides"."""
    counts, rows = outcome_counts(run, run.rows), run.rows
    told = [f"{name}, {n:,}" for name, n in counts.items() if len(counts) <= _MOST_OUTCOMES_NAMED]
    measures = run.wording.measures(counted_rows(run, rows))
    told += [f"{title} {value}" for title, value in measures.items() if value != "–"]
    outcomes = f" ({'; '.join(told)})" if told else ""
    files = counted(len(rows), f"synthetic {run.noun}" if run.record.data.synthetic else run.noun)
    if run.origins and run.origins.noun != run.noun:
        files += f" of {counted(run.origins.used, run.origins.noun)}"
    if run.counts_patients:
        return f"{counted(group_count(rows), run.unit)}{outcomes} with {files}"
    patients = f" from {counted(group_count(rows), run.unit)}" if run.grouped else ""
    return files + outcomes + patients


def external_phrase(run: RunView) -> str:
    """What chose the external cohort, such as "site BA, CN"."""
    return "; ".join(f"{column} {some_of(values)}" for column, values in run.external_by.items())
