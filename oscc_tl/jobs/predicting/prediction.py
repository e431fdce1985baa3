"""`predict`: from sources to its tables, and what it says at the end."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from oscc_tl.data.listing import NAME
from oscc_tl.images.decoded import decoding_once
from oscc_tl.images.source import Source
from oscc_tl.images.tiler import reasons
from oscc_tl.jobs.predicting.details import Details
from oscc_tl.jobs.predicting.scoring import Scoring
from oscc_tl.jobs.predicting.training_overlap import (
    OWN,
    cohort_of,
    digests_of,
    overlap_warnings,
    overlap_with_training,
    same_name_warnings,
)
from oscc_tl.jobs.predicting.verdicts import (
    as_members,
    case_table,
    region_table,
    verdicts_of_groups,
)
from oscc_tl.messages.errors import UserError, some_of
from oscc_tl.messages.events import announce
from oscc_tl.messages.notices import notice
from oscc_tl.messages.words import counted, plural
from oscc_tl.predictor.trained_run import TrainedRun
from oscc_tl.report.wording.base import wording_of
from oscc_tl.runs.arrays import write_arrays
from oscc_tl.runs.groups import group_answers
from oscc_tl.runs.metrics import row_noun
from oscc_tl.runs.names import DETAILS, GROUPS
from oscc_tl.runs.predictions import calibration_arrays
from oscc_tl.runs.tiling import ScaleFlags, write_scored_by
from oscc_tl.storage.tables import write_table
from oscc_tl.tasks.predictions import Predictions
from oscc_tl.terminal.console import say

# So few cases each get a line.
_MOST_NAMED = 5


@dataclass(frozen=True)
class Wanted:
    """Where the table and the other files go, and which of those are asked for."""

    table: Path
    details: Path
    embeddings: bool
    explain: bool


def run_prediction(
    run: TrainedRun,
    rows: pd.DataFrame,
    sources: Sequence[Source],
    scale: ScaleFlags,
    wanted: Wanted,
) -> pd.DataFrame:
    """Write everything, and return the table. It follows `rows`, as the `sources` do."""
    if wanted.explain and run.task.by_patch:
        raise UserError("This run's outlines are its explanation. Leave out --explain.")
    if wanted.explain and not (run.explains or run.record.data.learned_from_bags):
        raise UserError("This model's feature map is one cell, so --explain has nothing to show.")
    digests = pd.Series(digests_of(sources), rows.index)
    marks, folds = overlap_with_training(run.folder, run.record, rows.assign(digest=digests))
    scoring = Scoring(run, scale)
    with decoding_once(run.record.settings.treat_as != "tiles"):
        scoring.score(sources, folds, Details(wanted.details, wanted.embeddings, wanted.explain))
    failures = {s.path: scoring.failures[s.path] for s in sources if s.path in scoring.failures}
    if not scoring.results:
        causes = some_of(list(dict.fromkeys(failures.values())), 5, " ")
        raise UserError(f"No {row_noun(run.record)} could be scored. {causes}")

    rows = rows.assign(**{OWN: marks}).drop(columns=NAME)[rows["path"].isin(scoring.results)]
    part, results = scoring.predictions(rows), [scoring.results[path] for path in rows["path"]]
    table, groups = case_table(part, results), verdicts_of_groups(part, results)
    write_table(wanted.table, table)
    write_scored_by(wanted.details, run.folder, scale)
    # So that a file that is replaced is noticed, and a call's cut-off is known without the run.
    scored = {"path": part.column("path"), "digest": digests[rows.index].to_numpy(str)}
    write_arrays(wanted.details / DETAILS, scored | calibration_arrays(part))
    if groups is not None:
        write_table(wanted.details / GROUPS, groups)
    if (regions := region_table(rows["path"].tolist(), scoring.maps(rows))) is not None:
        write_table(wanted.details / "regions.csv", regions)
    if wanted.embeddings:
        arrays = {"path": table["path"].to_numpy(str), "features": scoring.column(rows, "features")}
        write_arrays(wanted.details / "embeddings.npz", arrays)
    if failures:
        failed = pd.DataFrame(sorted(failures.items()), columns=["path", "reason"])
        write_table(wanted.details / "failed.csv", failed)
        named = some_of(list(failures.values()), 10, "\n  ")
        announce(notice("files_not_scored", count=len(failures), total=len(sources), reasons=named))
    known = overlap_warnings(part.column(OWN))
    new = rows["group"][rows[OWN] == ""]
    known += same_name_warnings(map(cohort_of, run.folders), run.record, new)
    announce(*known + scoring.warnings)
    if dropped := sum((result.dropped for result in results), Counter[str]()):
        skipped, total = dropped.total(), dropped.total() + table["tiles"].sum()
        say(f"Skipped {skipped:,} of {total:,} tiles, {skipped / total:.0%}{reasons(dropped)}.")
    levels = [(row_noun(run.record), part, table["predicted"])]
    if "group" in table and groups is not None:
        answers = group_answers(as_members(part, results))
        calls = groups.set_index("group")["predicted"][answers.rows["group"]]
        levels.insert(0, (run.record.settings.group_name, answers, calls))
    _summarise(run, table, levels)
    return table


def _spread(calls: pd.Series) -> str:
    if pd.api.types.is_float_dtype(calls):
        return f"from {calls.min():.4g} to {calls.max():.4g}"
    calls = calls.replace("", "no verdict for")
    return ", ".join(f"{name} {n:,}" for name, n in calls.value_counts().items())


def _summarise(
    run: TrainedRun, table: pd.DataFrame, levels: list[tuple[str, Predictions, pd.Series]]
) -> None:
    """Each of `levels` has the word for one of its rows, and their calls. The first leads."""
    wording = wording_of(run.task)
    if unfamiliar := table["unfamiliar"].sum():
        rows = f"{len(table)} {plural(row_noun(run.record))}"
        announce(notice("unfamiliar_cases", count=unfamiliar, cases=rows))
    for place, (word, part, calls) in enumerate(levels):
        say(f"Scored {counted(len(part.rows), word)}: {_spread(calls)}")
        if (calls.to_numpy() != part.table()["predicted"].to_numpy()).any():
            say("  The classes are kinds of tissue. The tables give each one's share and area.")
            continue
        lines = wording.rules_behind(part, word)
        if not place and len(part.rows) <= _MOST_NAMED:
            is_file = part.column("path") != part.column("group")
            names = part.rows["path"].mask(is_file, [Path(p).name for p in part.rows["path"]])
            lines = [f"{n}: {call}" for n, call in zip(names, wording.calls(part), strict=True)]
        for line in lines:
            say(f"  {line}")
