"""What the page shows of a job: its plan or its result, read from what the command wrote."""

import io
import os
import zipfile
from contextlib import suppress
from pathlib import Path

import pandas as pd

from oscc_tl.app.demo import new_patients
from oscc_tl.app.folders import Home
from oscc_tl.app.forms import EXPORT, PAGES, SCORES, Training
from oscc_tl.app.journal import Job, Journal
from oscc_tl.data.listing import read_left_out
from oscc_tl.images.reading import is_picture
from oscc_tl.images.source import Source
from oscc_tl.messages.errors import UserError, some_of
from oscc_tl.messages.words import counted, plural
from oscc_tl.report.cases.reading import read_results
from oscc_tl.report.limits import shared_result
from oscc_tl.report.patient_pages import patients_of
from oscc_tl.report.wording.base import wording_of
from oscc_tl.runs import names
from oscc_tl.runs.exported import read_model_record
from oscc_tl.runs.metrics import row_noun
from oscc_tl.runs.predictions import read_split
from oscc_tl.runs.record import read_record
from oscc_tl.storage.owners import owners_of
from oscc_tl.tasks.segmentation.truth import FILE
from oscc_tl.viewer.cohort import Cohort
from oscc_tl.viewer.pictures import Pictures
from oscc_tl.viewer.worker import Reply

# All that names no patient, as docs/report.md has it.
_TO_SEND = (
    names.REPORT,
    names.METHODS,
    names.REFERENCES,
    f"{names.FIGURES}/*",
    f"{names.TABLES}/*",
)
_MOST_NAMED = 200


def result_of(journal: Journal, job: Job) -> Reply:
    out = journal.out(job.name, job.kind)
    if not out.is_dir():
        raise UserError(f"{out} has been moved or deleted.")
    if job.kind == "check":
        return _plan(journal, job, out)
    if job.kind == "train":
        record = read_record(out)
        scores, doubts = shared_result(out, record)
        asked = wording_of(record.task).end_point
        has_report = (out / names.REPORT).exists()
        return {"end_point": asked, "scores": scores, "doubts": doubts, "report": has_report}
    if job.kind == "score":
        patients = patients_of(read_results(out / SCORES))
        return {
            "patients": [
                vars(each) | {"facts": [*each.facts.items()], "page": f"{PAGES}/{each.page}"}
                for each in patients
            ]
        }
    return {"files": [EXPORT, f"{EXPORT}.md"]}


def _plan(journal: Journal, job: Job, out: Path) -> Reply:
    record, rows = read_record(out), read_split(out)
    form = Training.model_validate(job.asked)
    name = journal.free_name(form.name)
    (call,) = form.calls(journal.home, journal.out(name))
    noun, word = row_noun(record), record.settings.group_name
    rows = rows.assign(owner=owners_of(rows))
    sizes = rows.groupby("label")["owner"].agg(["nunique", "size"])
    grouped = bool(record.data.grouping)
    # Other answers have labels only to balance the folds.
    of_classes = not (form.number_column or form.time_column or form.outlines)
    cohort = counted(len(rows), noun)
    gone = pd.DataFrame(read_left_out(out), columns=["path", "label", "reason", "group"])
    gone["name"] = [Path(row.path).name or row.group for row in gone.itertuples()]
    return {
        "name": name,
        "command": call.line(),
        "cohort": f"{counted(rows['owner'].nunique(), word)}, with {cohort}" if grouped else cohort,
        "nouns": [plural(word) if grouped else None, plural(noun)],
        "classes": [
            [label, *map(int, sizes.loc[label])]
            for label in record.classes
            if label in sizes.index and of_classes
        ],
        "examples": [
            {"name": Path(path).name, "facts": facts, "picture": is_picture(path)}
            for path, facts in _examples(job, rows)
        ],
        "left_out": [
            [reason, len(own), some_of(own.tolist(), _MOST_NAMED)]
            for reason, own in gone.groupby("reason")["name"]
        ],
    }


def _examples(job: Job, rows: pd.DataFrame) -> list[tuple[str, str]]:
    """Those that `train` printed as it joined the sheet or, without one, any three files."""
    joined = [each.values for each in job.notices if each.code == "joined_example"]
    picked = rows.iloc[sorted({0, len(rows) // 2, len(rows) - 1})].itertuples()
    facts = {str(each["path"]): str(each["facts"]) for each in joined} or {
        row.path: ", ".join(filter(None, ["" if FILE in rows else row.label, row.group]))
        for row in picked
    }
    outlines = dict(zip(rows["path"], rows[FILE], strict=True)) if FILE in rows else {}
    for path in facts.keys() & outlines:
        facts[path] = f"{facts[path]}, outlined in {Path(outlines[path]).name}".lstrip(", ")
    return list(facts.items())


def example_picture(journal: Journal, job: Job, number: int) -> bytes | None:
    """None if it cannot be read, which the plan says among those left out."""
    examples = _examples(job, read_split(journal.out(job.name, job.kind)))
    with suppress(IndexError, UserError):
        paths = pd.Series([str(journal.home.inside(examples[number][0]))])
        return Pictures(paths, lambda _, path: Source(path, path)).small(0, None)
    return None


def about_model(home: Home, model: Path) -> Reply:
    """What a run or an export tells, and what it needs of a new patient."""
    record = read_model_record(model)
    return {
        "end_point": wording_of(record.task).end_point,
        "clinical": record.settings.clinical,
        "has_scale": bool(record.data.microns_per_pixel or record.data.bags),
        "examples": new_patients(home, record.settings.data),
    }


def cohort_within(home: Home, source: Path) -> Cohort:
    """For the viewer, which shows the run's training pictures too. Files that are gone are none."""
    cohort = Cohort(results := read_results(source), None)
    run, shown = results.run, [*cohort.paths, *cohort.pixels]
    home.check([run or "", results.review])
    if run and (run / names.SPLIT).is_file():
        shown += read_split(run).filter(["path", "source"]).to_numpy().ravel().tolist()
    home.check(filter(os.path.exists, shown))
    return cohort


def files_to_send(home: Home, run: Path) -> io.BytesIO:
    files = [file for pattern in _TO_SEND for file in sorted(run.glob(pattern)) if file.is_file()]
    home.check(files)
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for file in files:
            archive.write(file, file.relative_to(run))
    content.seek(0)
    return content
