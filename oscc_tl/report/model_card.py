"""The Markdown page that travels with an exported model."""

import shlex
from contextlib import suppress
from pathlib import Path
from typing import Any

from oscc_tl.images.tiling import Tiling
from oscc_tl.report.methods.adaptation import adaptation_sentences
from oscc_tl.report.methods.model import STAINS, model_sentences, model_title
from oscc_tl.report.methods.references import Citations
from oscc_tl.report.pages import render
from oscc_tl.report.tables.table import markdown_text
from oscc_tl.runs.folder import model_folders
from oscc_tl.runs.metrics import current_metrics, row_kind
from oscc_tl.runs.record import RunRecord, read_record
from oscc_tl.runs.results import run_calibration
from oscc_tl.runs.sharing.record import shareable
from oscc_tl.runs.tiling import ScaleFlags
from oscc_tl.runs.verdict import result_warnings, rule_lines, summary_lines
from oscc_tl.terminal.errors import UserError


def _tiling(record: RunRecord) -> Tiling | None:
    """Of a run that pools. Another tool's bags do not record theirs."""
    with suppress(UserError):
        return ScaleFlags().tiling(record.data) if record.data.pooled else None
    return None


def model_card(
    run: Path, private: RunRecord, width: int = 0, precision: str = "float32", **about_export: Any
) -> str:
    """`width` is that of the vectors, if the file takes those and not pixels.

    `about_export` is what `export_run` knows, such as the difference from the run in `precision`.
    """
    record = shareable(private)
    width = record.data.bags.width if record.data.bags else width
    settings, metrics, calibration = record.settings, current_metrics(run), run_calibration(run)
    members = [shareable(read_record(folder)) for folder in model_folders(run, record)]
    inside = [
        settings.stain in STAINS and STAINS[settings.stain][0],
        settings.median and "the 3×3 median",
        "scaling",
        settings.test_views == 8 and "the mean of eight flips and turns",
    ]
    inside = [*(["pooling over the tiles"] if width else inside), "the calibration"]
    return render(
        "model_card.md.j2",
        record=record,
        tiling=_tiling(record),
        precision=precision,
        width=width,
        case=row_kind(record),
        title=model_title(record),
        text=markdown_text,
        quoted=shlex.quote,
        names=record.target.answer_names,
        inside=", ".join(step for step in inside if step),
        clinical=calibration.clinical.columns if calibration.clinical else [],
        thresholds=rule_lines(record, calibration),
        pooling=record.target.pooling_recipe(calibration),
        meaning=record.target.meaning(),
        training=" ".join(
            model_sentences(record, members, Citations()) + adaptation_sentences(record)
        ),
        scores=[part for line in summary_lines(record, metrics) for part in line.splitlines()],
        warnings=record.warnings + result_warnings(record, metrics),
        **about_export,
    )
