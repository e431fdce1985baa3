"""The Markdown page that travels with an exported model."""

from pathlib import Path
from typing import Any

from oscc_tl.report.comparison_tables import markdown_text
from oscc_tl.report.pages import render
from oscc_tl.runs.metrics import read_metrics
from oscc_tl.runs.record import RunRecord
from oscc_tl.runs.verdict import result_warnings, summary_lines

_STAINS = {"reinhard": "Reinhard stain normalisation", "reinhard-plain": "plain Reinhard"}


def model_card(run: Path, record: RunRecord, **about_export: Any) -> str:
    """`about_export`: file, packages, imports, usage, difference and tiles."""
    settings, weights = record.settings, record.model.weights.source
    metrics = read_metrics(run)
    inside = [
        _STAINS.get(settings.stain),
        settings.median and "the 3×3 median",
        "scaling",
        settings.test_views == 8 and "the mean of eight flips and turns",
        "the temperature",
    ]
    return render(
        "model_card.md.j2",
        record=record,
        text=markdown_text,
        classes=repr(record.classes),
        inside=", ".join(step for step in inside if step),
        # A card is for sharing, so it names files without the folders that they lay in.
        source=Path(settings.data).name,
        weights=weights if weights.startswith("https:") else Path(weights).name,
        scores=[part for line in summary_lines(record, metrics) for part in line.splitlines()],
        warnings=record.warnings + result_warnings(record, metrics),
        **about_export,
    )
