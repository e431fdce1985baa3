"""Puts the predictions of several runs in one order: by file, by patient or by picture.

Each way gives None where the runs were not tested on the same ones.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from oscc_tl.data.splitting.earlier_runs import pictures_of
from oscc_tl.runs.groups import group_predictions
from oscc_tl.runs.metrics import groups_lead
from oscc_tl.storage.names import unpadded, words_of
from oscc_tl.tasks.predictions import Predictions

# A patient may be lost on the way to tiles or bags. Below this share, it is another test set.
_LEAST_SHARED = 0.8


def content_key(rows: pd.DataFrame) -> pd.Series:
    """It survives a move of the data folder."""
    return rows["digest"] + "/" + rows["path"].str.replace(r".*[/\\]", "", regex=True)


def by_file(parts: Sequence[Predictions]) -> list[Predictions] | None:
    for key in (lambda rows: rows["path"], content_key):
        keys = [key(part.rows).to_numpy(dtype=str) for part in parts]
        if all(np.array_equal(np.sort(own), np.sort(keys[0])) for own in keys):
            # Copies of one file share a key, and are told apart by their folders.
            return [
                part.take(np.lexsort((part.column("path"), own)))
                for part, own in zip(parts, keys, strict=True)
            ]
    return None


def verdicts_of(part: Predictions) -> Predictions | None:
    """A row for each group, where nearly all groups have one true answer."""
    groups = group_predictions(part)
    count = 0 if groups is None else len(groups.rows)
    return groups if count > 1 and groups_lead(count, part.units.max() + 1 - count) else None


def by_patient(parts: Sequence[Predictions]) -> list[Predictions] | None:
    return _shared([verdicts_of(part) for part in parts], (words_of, unpadded))


def by_picture(parts: Sequence[Predictions]) -> list[Predictions] | None:
    """By the photograph or slide that tiles and bags were made from."""
    by_patient: list[Predictions | None] = []
    for part in parts:
        rows = part.rows.assign(group=pictures_of(part.rows), whose=part.rows["group"])
        each = replace(part, rows=rows.assign(path=rows["group"]))
        found = each if rows["group"].is_unique else verdicts_of(each)
        by_patient.append(
            found and replace(found, rows=found.rows.assign(group=found.rows["whose"]))
        )
    return _shared(
        by_patient, (str, lambda path: "/".join(path.replace("\\", "/").split("/")[-2:]))
    )


def _shared(
    parts: Sequence[Predictions | None], spellings: Sequence[Callable[[str], str]]
) -> list[Predictions] | None:
    """The rows whose `path`, in one of these spellings, is in every part."""
    whole = [part for part in parts if part]
    best: list[np.ndarray] = []
    for spelling in spellings if len(whole) == len(parts) else ():
        keys = [pd.Index(part.rows["path"].map(spelling)) for part in whole]
        common = sorted(set(keys[0]).intersection(*keys))
        enough = len(common) >= max(2, _LEAST_SHARED * max(map(len, keys)))
        if enough and all(own.is_unique for own in keys) and len(common) > len(best and best[0]):
            best = [own.get_indexer(common) for own in keys]
    if not best:
        return None
    # The first run's order is kept, so that its intervals are those of its own report.
    order = np.argsort(best[0])
    return [part.take(rows[order]) for part, rows in zip(whole, best, strict=True)]


def with_one_grouping(parts: Sequence[Predictions]) -> list[Predictions]:
    """Paired rows are resampled by the same groups: the first that any of the parts has."""
    grouped = next((part for part in parts if (part.rows["group"] != "").any()), parts[0])
    return [replace(part, rows=part.rows.assign(group=grouped.rows["group"])) for part in parts]


def differing_truth(a: Predictions, b: Predictions) -> np.ndarray:
    """Which of the paired rows have another true answer."""
    ours, theirs = (p.rows[p.task.truth_columns(p.task.settings)].to_numpy() for p in (a, b))
    return (ours != theirs).any(axis=1)
