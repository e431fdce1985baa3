"""The Markdown page that travels with an exported model."""

import shlex
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from oscc_tl.images.tiling import Tiling
from oscc_tl.messages.errors import UserError
from oscc_tl.report.methods.adaptation import adaptation_sentences
from oscc_tl.report.methods.model import STAINS, model_sentences, model_title
from oscc_tl.report.methods.references import Citations
from oscc_tl.report.pages import render
from oscc_tl.report.tables.table import markdown_text
from oscc_tl.report.verdict import card_lines, result_warnings, rule_lines
from oscc_tl.report.wording.base import wording_of
from oscc_tl.runs.calibration import run_calibration
from oscc_tl.runs.folder import model_folders
from oscc_tl.runs.metrics import current_metrics, row_noun
from oscc_tl.runs.record import RunRecord, read_record
from oscc_tl.runs.sharing.record import shareable
from oscc_tl.runs.tiling import ScaleFlags


class Usage(NamedTuple):
    """A network's file, and the code that opens it and that runs it on `batch`."""

    file: str
    opening: str
    call: str


@dataclass
class Written:
    """What `export` wrote."""

    usage: Usage
    packages: str
    imports: str
    # From the run in `precision`, on so many cases.
    difference: float
    cases: int
    precision: str = "float32"
    # Whether `predict` takes the file.
    whole: bool = False
    # Where it takes vectors and not pixels: their width, and any encoder with its images' side.
    width: int = 0
    encoder: Usage | None = None
    side: int = 0


def _tiling(record: RunRecord) -> Tiling | None:
    """Of a run that pools. Another tool's bags do not record theirs."""
    with suppress(UserError):
        return ScaleFlags().tiling(record.data) if record.data.learned_from_bags else None
    return None


def model_card(run: Path, private: RunRecord, written: Written) -> str:
    record = shareable(private)
    width = record.data.bags.width if record.data.bags else written.width
    settings, metrics, calibration = record.settings, current_metrics(run), run_calibration(run)
    members = [shareable(read_record(folder)) for folder in model_folders(run, record)]
    inside = [
        settings.stain in STAINS and STAINS[settings.stain][0],
        settings.median and "the 3×3 median",
        "scaling",
        settings.test_views == 8 and "the mean of eight flips and turns",
    ]
    inside = [*(["pooling over the tiles"] if width else inside), "the calibration"]
    inside = inside[:-1] if record.task.by_patch else inside
    return render(
        "model_card.md.j2",
        record=record,
        tiling=_tiling(record),
        case=row_noun(record),
        title=model_title(record, members),
        text=markdown_text,
        quoted=shlex.quote,
        names=record.task.answer_names,
        inside=", ".join(step for step in inside if step),
        clinical=calibration.clinical.anonymous().columns if calibration.clinical else [],
        thresholds=rule_lines(record, calibration),
        pooling=wording_of(record.task).pooling_recipe(calibration),
        wording=wording_of(record.task),
        training=" ".join(
            model_sentences(record, members, Citations()) + adaptation_sentences(record)
        ),
        scores=[part for line in card_lines(record, metrics) for part in line.splitlines()],
        warnings=record.warnings + result_warnings(record, metrics),
        **vars(written) | {"width": width},
    )
