"""A study from its design to its files."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from oscc_tl.messages.errors import UserError, some_of
from oscc_tl.outputs import adding
from oscc_tl.report.tables.table import as_markdown, as_plain_text, markdown_text
from oscc_tl.report.tables.writing import write_tables
from oscc_tl.runs.metrics import levels, read_metrics
from oscc_tl.runs.names import TABLES
from oscc_tl.runs.predictions import read_predictions
from oscc_tl.runs.record import read_record
from oscc_tl.runs.sharing.record import shareable
from oscc_tl.storage.files import write_text
from oscc_tl.storage.tables import write_table
from oscc_tl.studies import diagrams
from oscc_tl.studies.copies import write_copies
from oscc_tl.studies.design import Study
from oscc_tl.studies.figure import write_figure
from oscc_tl.studies.findings import findings_of, findings_table
from oscc_tl.studies.planning import Run, Shared, plan_runs
from oscc_tl.studies.results import row_of, with_gains
from oscc_tl.studies.running import finished_runs
from oscc_tl.studies.tables import means_markdown, method_note, study_tables
from oscc_tl.tasks.predictions import Predictions
from oscc_tl.terminal.console import say, warn

SUMMARY, DIFFERENCES, RESULTS, MEANS = "summary.md", "differences.csv", "results.csv", "table.md"
NO_BETTER_THAN_COLOUR = (
    "A model is not clearly better than colour alone, and may not have learned the tissue. "
    "Its differences from the others say little. Add patients or epochs."
)


def conduct(
    study: Study,
    shared: Shared,
    out: Path,
    seeds: Sequence[int],
    jobs: int = 1,
    dry_run: bool = False,
) -> pd.DataFrame:
    """Train what is not yet finished, and write the results. Returns differences.csv."""
    if jobs < 1:
        raise UserError(f"--jobs cannot be {jobs}. Give 1 or more.")
    stems = [study.name, *([diagrams.NAME] if study.diagrams else [])]
    figures = [f"{stem}.{suffix}" for suffix in ("png", "pdf", "svg") for stem in stems]
    with adding(out, "study", [SUMMARY, DIFFERENCES, RESULTS, MEANS, TABLES, *figures]):
        runs = plan_runs(study, shared, seeds, out)
        _print_plan(study, runs)
        if dry_run:
            return pd.DataFrame()
        try:
            results = _train_all(runs, out, jobs)
        except KeyboardInterrupt as interruption:
            interruption.__notes__ = ["To continue, repeat the command."]
            raise
        differences = _write_findings(study, runs, results, out)
    say(f"\nIn {out}: {', '.join([SUMMARY, *figures[: len(stems)], DIFFERENCES, RESULTS, TABLES])}")
    return differences


def _print_plan(study: Study, runs: Sequence[Run]) -> None:
    for run in runs[: len(study.arms)]:
        settings = run.settings
        training = f"up to {settings.epochs} epochs" if settings.epochs else "the probe alone"
        size = f" at {settings.image_size} px" if settings.image_size else ""
        say(f"{run.arm.stem}: {settings.model}{size}, {training}")
    folds = f", each of {count} folds" if (count := runs[0].settings.folds) else ""
    say(f"{len(runs)} runs{folds}; {sum(run.finished for run in runs)} are finished.")


def _train_all(runs: Sequence[Run], out: Path, jobs: int) -> pd.DataFrame:
    if any(run.arm.copies for run in runs):
        write_copies(runs[0].settings, runs[0].frame, out)
    rows = []
    for run in finished_runs(runs, jobs):
        rows.append(row_of(run))
        # A study that was finished before keeps its rows until there is a new one.
        if not run.finished or run is runs[-1]:
            write_table(out / RESULTS, pd.DataFrame(rows))
    return pd.DataFrame(rows)


def _doubts(run: Run) -> list[str]:
    """Differences between models that have not learned the tissue say little."""
    colour = levels(read_metrics(run.folder)["test"])[0]["baselines"].get("colour")
    lead = colour and colour["intervals"]["model_gain"]
    return [NO_BETTER_THAN_COLOUR] if lead and lead[0] <= 0 else []


def _write_findings(
    study: Study, runs: Sequence[Run], results: pd.DataFrame, out: Path
) -> pd.DataFrame:
    records = [shareable(read_record(run.folder)) for run in runs]
    predictions: dict[str, list[Predictions]] = {arm.stem: [] for arm in study.arms}
    for run in runs:
        predictions[run.arm.stem].append(read_predictions(run.folder).of_split("test"))
    findings = findings_of(study, predictions)
    note = method_note(study, records[0], predictions[study.arms[0].stem])
    tables, differences = (
        study_tables(study, findings, results, note),
        findings_table(study, findings),
    )

    warned: dict[str, list[str]] = {}
    for run, record in zip(runs, records, strict=True):
        name = " ".join(map(str, [*run.arm.columns.values(), "seed", run.settings.seed]))
        for warning in [*record.warnings, *_doubts(run)]:
            warned.setdefault(warning, []).append(name)
    warnings = [
        text if len(names) == len(runs) else f"{text} (In {some_of(names, 3)}.)"
        for text, names in warned.items()
    ]
    blocks = [*map(as_markdown, tables), *(f"**Warning.** {markdown_text(w)}" for w in warnings)]
    write_text(out / SUMMARY, "\n\n".join(blocks) + "\n")
    write_text(out / MEANS, means_markdown(study, with_gains(study, runs, results)))
    write_table(out / DIFFERENCES, differences)
    write_tables(out / TABLES, tables)
    write_figure(out, study, findings, results, runs[0].settings.dpi)
    if study.diagrams:
        diagrams.write_diagrams(out, study, runs)
    for table in tables:
        say(f"\n{as_plain_text(table)}")
    for warning in warnings:
        warn(warning)
    return differences
