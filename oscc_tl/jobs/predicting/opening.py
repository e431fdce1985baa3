"""Opens a run for new data, whose groups may be summed up in another way than its own."""

from pathlib import Path

from oscc_tl.inference.trained_run import TrainedRun
from oscc_tl.runs.groups import check_aggregate
from oscc_tl.runs.results import run_calibration


def open_run(
    folder: Path, aggregate: str | None, eight_views: bool = False, prevalence: float | None = None
) -> TrainedRun:
    run = TrainedRun(folder, eight_views, prevalence=prevalence)
    if aggregate and aggregate != run.record.settings.aggregate:
        check_aggregate(aggregate, bool(run.record.data.bags))
        run.record.settings = run.record.settings.model_copy(update={"aggregate": aggregate})
        run.target = run.record.target
        run.calibration = run_calibration(folder, aggregate, prevalence)
    return run
