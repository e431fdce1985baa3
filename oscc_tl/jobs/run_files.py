"""What training and evaluation both do to their folders."""

from pathlib import Path

import pandas as pd

from oscc_tl.data.dataset import Dataset
from oscc_tl.messages.errors import UserError, suggestion
from oscc_tl.runs.names import CHECKPOINT, LEFT_OUT, METRICS, SPLIT
from oscc_tl.runs.record import RunRecord, write_record
from oscc_tl.storage.tables import write_table


def check_columns(dataset: Dataset, wanted: tuple[str, ...]) -> None:
    for column in wanted:
        if column not in dataset.table:
            hint = suggestion(column, dataset.table.columns)
            raise UserError(f"--by names the column '{column}', which the data lacks. {hint}")


def write_split(folder: Path, dataset: Dataset, table: pd.DataFrame) -> None:
    first = ["path", "label", "group", "split"]
    write_table(folder / SPLIT, table[first + [c for c in table if c not in first]])
    if len(dataset.left_out):
        write_table(folder / LEFT_OUT, dataset.left_out)


def finish(folder: Path, record: RunRecord, report: bool = True) -> None:
    """Write the report, and only then mark the run as finished."""
    write_record(folder, record)
    # A final model that held nothing out has nothing to report. An external test writes its own.
    complete = (folder / METRICS).exists() and not record.has_external
    if report and record.settings.report and complete:
        from oscc_tl.report.run_report import write_report

        write_report(folder)
    record.status = "finished"
    write_record(folder, record)
    (folder / CHECKPOINT).unlink(missing_ok=True)
