"""`train --external`: the finished model's one test on the patients who were kept from it."""

from copy import deepcopy
from pathlib import Path

from oscc_tl.data.dataset import Dataset
from oscc_tl.data.listing import Listing
from oscc_tl.data.loading import load_external
from oscc_tl.jobs.evaluation import evaluate_into, matched_to
from oscc_tl.jobs.run_files import finish
from oscc_tl.leakage.copies import find_copies
from oscc_tl.messages.errors import UserError, some_of
from oscc_tl.predictor.trained_run import TrainedRun
from oscc_tl.runs.metrics import EXTERNAL, read_metrics
from oscc_tl.runs.names import METRICS, external_folder
from oscc_tl.runs.tiling import ScaleFlags, write_scored_by
from oscc_tl.storage.files import write_json
from oscc_tl.tasks.task import Task
from oscc_tl.terminal.console import say


def check_before_training(external: Listing, development: Dataset, task: Task) -> None:
    """Refuses what would spoil the test, or stop it hours later."""
    settings = task.settings
    task.check_external(settings, external.table)
    dataset = load_external(settings, settings.image_size, task.classes, deepcopy(external))
    if copies := [] if settings.allow_leaks else _in_both(dataset, development):
        raise UserError(
            f"These external files are, or are copies of, others: {some_of(copies, 5, '; ')}. "
            "Remove one of each pair, or pass --allow-leaks to accept scores that are too high."
        )


def _in_both(external: Dataset, development: Dataset) -> list[str]:
    theirs, ours = (dataset.signatures_of(slice(None)) for dataset in (external, development))
    if theirs is None:
        same = external.table.merge(development.table, on="digest")
        pairs = zip(same["path_x"], same["path_y"], strict=True)
    else:
        rows = find_copies(theirs, ours).T
        paths = external.table["path"][rows[0]], development.table["path"][rows[1]]
        pairs = zip(*paths, strict=True)
    return [f"{Path(one).name} and {Path(other).name}" for one, other in pairs]


def run_external_test(folder: Path, external: Listing, home: Path) -> None:
    """Of the finished run in `folder`, which will lie in `home`.

    metrics.json is written last, so a test that was cut short is repeated.
    """
    if EXTERNAL in (metrics := read_metrics(folder)):
        return
    say("\nScoring the external cohort.")
    run, out = TrainedRun(folder), external_folder(folder)
    settings = run.record.settings.model_copy(update={"external": ()})
    scale = ScaleFlags(run.record.data.microns_per_pixel and settings.source_microns_per_pixel)
    try:
        record = evaluate_into(out, run, matched_to(run, settings, external), external, scale)
    except UserError as error:
        raise UserError(
            f"{error}\nThe model is trained. Mend the external cohort, and repeat the command with "
            "--resume."
        ) from error
    write_scored_by(out, home, scale)
    finish(out, record, report=False)
    if settings.report:
        from oscc_tl.report.run_report import write_report

        write_report(folder)
    write_json(folder / METRICS, metrics | {EXTERNAL: read_metrics(out)["test"]})
