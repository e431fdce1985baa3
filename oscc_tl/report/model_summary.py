"""A model in a few lines: what it was asked, what it learned from and how it scored."""

from dataclasses import dataclass, field

from oscc_tl.messages.words import capital, counted
from oscc_tl.report.cases.results import Results
from oscc_tl.report.limits import shared_result
from oscc_tl.report.methods.model import model_title
from oscc_tl.report.wording.base import wording_of
from oscc_tl.runs.exported import is_export, read_export
from oscc_tl.runs.metrics import row_noun
from oscc_tl.runs.record import RunRecord
from oscc_tl.runs.sharing.record import shareable

# As many as a patient's sheet holds.
_MOST_DOUBTS = 2


@dataclass
class ModelSummary:
    question: str
    training: str
    # How to read its answers.
    meaning: str = ""
    scores: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)


def model_summary(results: Results) -> ModelSummary:
    """Of the run or the export that scored these cases."""
    if not (results.run and results.record):
        gone = (
            "The model that gave this answer has been moved or replaced, so what it was trained "
            "on and how it scored are not known here."
        )
        return ModelSummary("The model's answer", gone)
    if is_export(results.run):
        export = read_export(results.run)
        record, scores, doubts = export.record, export.scores, export.doubts
    else:
        record, (scores, doubts) = (
            shareable(results.record),
            shared_result(results.run, results.record),
        )
    wording = wording_of(record.task)
    training = f"{results.run.name}: {model_title(record)}, {_cohort(record)}."
    return ModelSummary(
        capital(wording.end_point),
        training,
        wording.meaning(),
        scores or ["Its file does not say how it scored. The card that came with it does."],
        doubts[:_MOST_DOUBTS],
    )


def _cohort(record: RunRecord) -> str:
    files = sum(sum(sizes.values()) for sizes in record.data.counts.values())
    made = "adapted with" if record.kind == "adaptation" else "trained and tested on"
    cohort = f"{made} {counted(files, row_noun(record))}"
    if scale := record.data.microns_per_pixel:
        cohort += f" at {scale:.3g} µm a pixel"
    return cohort
