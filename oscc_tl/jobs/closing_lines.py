"""The closing lines of `train` and `evaluate`: the scores, and where the files are."""

from pathlib import Path
from typing import Any

from oscc_tl.report.verdict import result_warnings, summary_lines
from oscc_tl.runs.metrics import read_metrics
from oscc_tl.runs.names import (
    GROUPS,
    LEFT_OUT,
    METRICS,
    MODEL,
    PREDICTIONS,
    RECORD,
    REPORT,
    SPLIT,
    external_folder,
)
from oscc_tl.runs.record import read_record
from oscc_tl.terminal.console import say, warn


def report_outcome(folder: Path) -> dict[str, Any]:
    """Print the outcome, and return the metrics: {} while there are none."""
    record = read_record(folder)
    if record.status == "planned":
        written = ", ".join(name for name in (RECORD, SPLIT, LEFT_OUT) if (folder / name).exists())
        say(f"\nDry run: nothing was trained. The plan is in {folder}: {written}")
        return {}
    if record.status == "running":
        say(f"\nThis fold is done. The pooled result appears in {folder} when all folds are.")
        return {}
    metrics = read_metrics(folder)
    say()
    for line in summary_lines(record, metrics):
        say(line)
    for warning in result_warnings(record, metrics):
        warn(warning)
    names = (REPORT, GROUPS, PREDICTIONS, METRICS, MODEL, external_folder(folder).name)
    say(f"\nIn {folder}: {', '.join(name for name in names if (folder / name).exists())}")
    return metrics
