"""The table that follows from a review, and the command that repeats the study on it."""

import itertools
import json
import os
import re
import shlex
import subprocess
from collections.abc import Mapping
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from oscc_tl.data.groups import GROUP_PATTERN
from oscc_tl.data.listing import write_left_out
from oscc_tl.data.no_value import without_value
from oscc_tl.data.revisions import KEPT, RELABELLED, REVIEW_COLUMN, UNUSABLE
from oscc_tl.messages.errors import UserError
from oscc_tl.report.cases.reading import read_results
from oscc_tl.report.cases.results import Results
from oscc_tl.runs.names import RECORD, external_folder
from oscc_tl.runs.record import RunRecord
from oscc_tl.settings import flag_of
from oscc_tl.storage.files import atomic
from oscc_tl.storage.owners import owners_of
from oscc_tl.storage.tables import read_table, write_table
from oscc_tl.viewer.cohort import Cohort
from oscc_tl.viewer.locating import missing_among
from oscc_tl.viewer.review import WRONG
from oscc_tl.viewer.worker import Reply

# The table holds what these settings made of the data, and the command names its columns.
_IN_THE_TABLE = {"data", "root", "labels", "label_column", "id_column", "relabel", "split_from"}
_IN_THE_TABLE |= {"group_pattern", "group_blocks", "grades", "positive_class", "number_column"}
_IN_THE_TABLE |= {"time_column", "event_column", "event_values"}
_OF_THE_MACHINE = {"backend", "devices", "feed"}
# They state the study's question, so the command shows them.
_AS_FLAGS = {"clinical", "split_by", "external"}
_OF_ANOTHER_SET = {"by", "group_name", "prevalence", "skip_broken"}


def _manifest(cohort: Cohort) -> pd.DataFrame:
    """The files where they are now, on the same sides of the split."""
    results = cohort.results
    files, record = results.files, results.record
    unwanted = ["digest"] + (["split"] if len(set(files.get("split", ()))) < 2 else [])
    names = [name for name in (*results.given, *results.answer.truth) if name not in unwanted]
    table = files.reindex(columns=dict.fromkeys(names), fill_value="").assign(path=cohort.paths)
    if results.of_bags and "source" in table:
        table["source"] = cohort.pixels
    if results.source.is_dir() and record and record.settings.group_pattern:
        table[GROUP_PATTERN] = record.settings.group_pattern
    return table


def revised(table: pd.DataFrame, cohort: Cohort) -> pd.DataFrame:
    """Every row, after the marks. A file's correction beats its group's."""
    if (marks := cohort.review.read()).problem:
        raise UserError(marks.problem)
    answer = cohort.results.answer
    before = table[list(answer.truth)]
    truth = before.copy()
    unusable, unknown = np.zeros((2, len(table)), bool)
    for level in sorted(cohort.levels, key=lambda level: level == "file"):
        own = marks.by_level[level].reindex(cohort.levels[level].owners).set_axis(table.index)
        unusable |= (own["mark"] == UNUSABLE).to_numpy()
        wrong = own[own["mark"] == WRONG]
        unknown[wrong.index] = (wrong[[f"right_{name}" for name in truth]] == "").all(axis=1)
        for name in answer.truth:
            typed = wrong[f"right_{name}"]
            cells = typed[typed != ""].map(partial(answer.corrected, name))
            if answer.truth_is_the_patients:
                owners = owners_of(table)
                cells = owners.map(dict(zip(owners[cells.index], cells, strict=True))).dropna()
            truth.loc[cells.index, name] = cells.to_numpy(object)
    # What an earlier review changed stays on record.
    outcome = np.where(truth.ne(before).any(axis=1), RELABELLED, table.get(REVIEW_COLUMN, KEPT))
    return table.assign(**truth, **{REVIEW_COLUMN: np.where(unusable | unknown, UNUSABLE, outcome)})


def _with_external(cohort: Cohort) -> list[Cohort]:
    """A run's external test is a part of its study, with marks of its own."""
    results = cohort.results
    if not (results.are_the_runs_own and results.record and results.record.has_external):
        return [cohort]
    return [cohort, Cohort(read_results(external_folder(results.source), results.run), cohort.root)]


def _flags(values: Mapping[str, Any]) -> list[str]:
    words: list[str] = []
    for name, value in sorted(values.items()):
        if value:
            listed = value if isinstance(value, tuple) else [] if value is True else [value]
            words += [flag_of(name), *map(str, listed)]
    return words


def _config(record: RunRecord) -> str:
    """All the other settings, since a default may follow the data or change with a release."""
    left_out = _IN_THE_TABLE | _OF_THE_MACHINE | _AS_FLAGS
    values = record.settings.model_dump(exclude=left_out, exclude_none=True)
    values["recipe"] = record.recipe
    # In a table, a class that is called "unknown" would be read as a gap.
    classes = pd.Series(record.classes)
    values["relabel"] = [f"{name}={name}" for name in classes[without_value(classes)]]
    lines = (
        f"{name} = {json.dumps(value, ensure_ascii=False)}\n" for name, value in values.items()
    )
    return "".join(lines)


def _study(results: Results) -> tuple[list[str], list[str], str]:
    """The command that made these results, its flags, and the text of any --config."""
    record = results.record if results.source.is_dir() else None
    if record is None:
        return ["train"], results.answer.question, ""
    settings, adapted = record.settings, record.adaptation
    if record.kind == "evaluation":
        run = str(results.run.absolute()) if results.run else "RUN"
        command, names = ["evaluate", run], {"aggregate"}
    elif adapted and adapted.labelled:
        command, names = ["adapt", adapted.parent], set()
    else:
        flags = results.answer.question + _flags(settings.model_dump(include=_AS_FLAGS))
        return ["train"], flags, _config(record)
    flags = _flags(settings.model_dump(include=_OF_ANOTHER_SET | names) | asdict(results.scale))
    return command, flags + ([] if settings.report else ["--no-report"]), ""


def _free_folder(source: Path, number: int) -> Path:
    """Beside the results, and outside any run."""
    source = source.resolve()
    source = source.parent if source.with_name(RECORD).exists() else source
    name = re.sub(r"-revised-\d+$", "", source.name if source.is_dir() else source.stem)
    folders = (source.with_name(f"{name}-revised-{n}") for n in itertools.count(number))
    return next(folder for folder in folders if not os.path.lexists(folder))


def _holds(path: Path, table: pd.DataFrame) -> bool:
    try:
        return read_table(path).to_csv(index=False) == table.to_csv(index=False)
    except (ValueError, TypeError):
        return False


def _write(folder: Path, table: pd.DataFrame, config: str) -> tuple[int, Path, Path]:
    """No earlier table is replaced, since a run may have been trained on it. Nor is it repeated."""
    for number in itertools.count(1):
        manifest, settings = folder / f"manifest-{number}.csv", folder / f"settings-{number}.toml"
        stored = settings.read_bytes() if settings.exists() else b""
        if not (manifest.exists() or stored):
            write_table(manifest, table)
            if config:
                with atomic(settings) as unfinished:
                    unfinished.write_bytes(config.encode())
            break
        if manifest.exists() and stored == config.encode() and _holds(manifest, table):
            break
    return number, manifest, settings


def save_revision(cohort: Cohort) -> Reply:
    results, folder = cohort.results, cohort.review.path.parent
    command, flags, config = _study(results)
    with cohort.review.alone():
        cohorts = _with_external(cohort)
        table = pd.concat([revised(_manifest(each), each) for each in cohorts], ignore_index=True)
        table = table.fillna({"split": "test"}).fillna("")
        unlabelled = (table[list(results.answer.truth)] == "").any(axis=1)
        outcomes = table[REVIEW_COLUMN].mask(unlabelled, "without a label")
        if not outcomes.isin([KEPT, RELABELLED]).any():
            raise UserError(
                "No usable case has a label. Mark some as wrongly labelled, with theirs."
            )
        table, columns = results.answer.as_manifest(table)
        number, manifest, settings = _write(folder, table, config)
        write_left_out(folder, [row for each in cohorts for row in each.results.left_out()])
    words = ["oscc-tl", *command, "--data", str(manifest.absolute()), *columns, *flags]
    words += ["--config", str(settings.absolute())] if config else []
    words += ["--out", str(_free_folder(results.source, number))]
    return {
        "command": (subprocess.list2cmdline if os.name == "nt" else shlex.join)(words),
        "counts": outcomes.value_counts().to_dict(),
        "missing": len(missing_among(table["path"][outcomes.isin([KEPT, RELABELLED])])),
    }
