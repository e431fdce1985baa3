"""report.html, with the figures, tables and Methods of a paper, from a run folder alone."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from oscc_tl.messages.words import capital, listed, plural
from oscc_tl.outputs import replacing, updating
from oscc_tl.report import cohorts, verdict
from oscc_tl.report.figures import scores as score_figures
from oscc_tl.report.figures import training
from oscc_tl.report.figures.flow import flow_figure
from oscc_tl.report.limits import limits_of
from oscc_tl.report.methods.model import model_title, probe_note
from oscc_tl.report.methods.pooling import which_decided
from oscc_tl.report.methods_text import methods_of
from oscc_tl.report.mistakes import example_maps, mistakes_of
from oscc_tl.report.pages import render
from oscc_tl.report.run_view import Level, RunView, pictures_in
from oscc_tl.report.style import check_dpi, figure_names, figure_style, save_figure
from oscc_tl.report.tables import cohort, robustness, scores
from oscc_tl.report.tables.checklist import checklist_table
from oscc_tl.report.tables.model import model_table
from oscc_tl.report.tables.multivariable import image_alone, multivariable_table
from oscc_tl.report.tables.settings import settings_table
from oscc_tl.report.tables.table import Table
from oscc_tl.report.tables.writing import write_tables
from oscc_tl.report.tasks.base import Drawing, pages_of
from oscc_tl.report.wording.scores import rivals
from oscc_tl.runs.folder import RUN
from oscc_tl.runs.names import (
    FIGURES,
    HISTORY,
    KEY,
    METHODS,
    REFERENCES,
    REPORT,
    TABLES,
    TARGETS,
    TRANSFORMS,
)
from oscc_tl.runs.predictions import damaged, read_feature_sample
from oscc_tl.runs.record import RunRecord, read_finished_record
from oscc_tl.storage.files import write_text
from oscc_tl.storage.tables import read_table, write_table
from oscc_tl.terminal.console import say

NAMES = (REPORT, FIGURES, TABLES, METHODS, REFERENCES)
_CURVES = ["epoch", "loss", "accuracy", "val_loss", "val_accuracy", "val_balanced_accuracy"]


def write_report(folder: Path) -> Path:
    """The report that ends a training or an evaluation. Returns the page's path.

    A paper quotes a cross-validation, not its folds, so a fold is spared the paper's files.
    """
    run = RunView(folder)
    run.for_paper = run.record.kind != "single" or not run.record.settings.folds
    write_table(folder / KEY, run.key.table())
    _draw(run, folder, run.record.settings.dpi)
    return folder / REPORT


def redraw_report(folder: Path, out: Path, dpi: int | None, overwrite: bool) -> Path:
    """Into `out` or, if that is the run's own folder, in place of its report."""
    settings = read_finished_record(folder).settings
    dpi = settings.dpi if dpi is None else dpi
    check_dpi(dpi)
    if in_run := out.resolve() == folder.resolve():
        place = updating(folder, RUN, (*NAMES, KEY))
    else:
        place = replacing(out, "report", NAMES, overwrite, [folder])
    with place as output:
        run = RunView(folder)
        if in_run:
            write_table(output.folder / KEY, run.key.table())
        _draw(run, output.folder, dpi)
    if not (folder / KEY).exists():
        say(f"To look up its patients' numbers, run this without --out, which writes {KEY}.")
    return out / REPORT


@dataclass
class _Results:
    """What one cohort shows at one level."""

    run: RunView
    level: Level
    notes: list[tuple[str, str]]
    drawings: list[Drawing]
    tables: list[Table]


def _results(run: RunView, level: Level) -> _Results:
    """Call it within `figure_style()`."""
    pages = pages_of(run.task)
    notes = [*pages.notes(run, level)]
    drawings = [it._replace(name=run.prefix + it.name) for it in pages.figures(run, level)]
    tables = [*scores.level_tables(run, level, pages.tables(run, level), notes)]
    image = image_alone(run) if level is run.levels[0] else None
    if image and (models := pages.regressions(image)):
        tables.append(multivariable_table(run, image, models))
    return _Results(run, level, notes, drawings, tables)


def _draw(run: RunView, out: Path, dpi: int) -> None:
    names, for_paper = figure_names(run.record.classes), run.for_paper
    with figure_style(for_paper):
        own = [_results(run, level) for level in run.levels]
        external = [_results(run.external, run.external.levels[0])] if run.external else []
        drawn = [(it.name, it.figure) for results in own + external for it in results.drawings]
        figures = {
            name: save_figure(figure, out / FIGURES, name, dpi)
            for name, figure in [*drawn, *_figures(run, names)]
            if figure is not None
        }
    tables = [cohort.flow_table(run), cohort.cohort_table(run), cohort.split_table(run)]
    tables += [table for results in own + external for table in results.tables]
    tables += filter(None, [robustness.shifts_table(run), robustness.sites_table(run)])
    tables += [model_table(run), settings_table(run)]
    methods = methods_of(run, [table.name for table in tables])
    if for_paper:
        written = [f"{TABLES}/{table.name}.csv" for table in tables]
        tables.append(checklist_table(run, written + [f"{FIGURES}/{n}.pdf" for n in figures]))
        write_tables(out / TABLES, tables)
        write_text(out / METHODS, methods.as_markdown())
        write_text(out / REFERENCES, methods.citations.bibtex())
    inputs = listed([plural(run.noun), *run.record.settings.clinical])
    page = render(
        "report.html.j2",
        run=run,
        record=run.record,
        question=capital(f"{run.wording.end_point} from {inputs}"),
        model_title=model_title(run.record, run.models),
        probe_note=probe_note([*run.members.values()]),
        for_paper=for_paper,
        limits=limits_of(run),
        own=own,
        external=external,
        figures=figures,
        tables={table.name: table for table in tables},
        renamed={
            new: old for old, new in zip(run.record.classes, names, strict=True) if old != new
        },
        mistakes=[each for one in reversed(run.cohorts) for each in mistakes_of(one)],
        maps=example_maps(run),
        which_decided=which_decided(run.record),
        methods=methods,
        verdict=verdict,
        cohorts=cohorts,
        rivals=rivals,
        score_names=run.scoring.titles,
        undefined_note=scores.undefined_note,
        capital=capital,
    )
    write_text(out / REPORT, page)


def _figures(run: RunView, names: list[str]) -> Iterator[tuple[str, Figure | None]]:
    # A picture that is outlined has no one class to be marked by.
    if not run.task.by_patch:
        yield "tsne", score_figures.tsne_figure(read_feature_sample(run.folder), names)
    if run.members:
        yield from _training_figures(run.members, names)
    if run.for_paper:
        yield "flow", flow_figure(run)


def _history(folder: Path, record: RunRecord) -> pd.DataFrame:
    """With the probe's validation scores as epoch 0."""
    path = folder / HISTORY
    history = read_table(path).reindex(columns=_CURVES).apply(pd.to_numeric, errors="coerce")
    if len(history) != record.training.epochs_run or history["epoch"].isna().any():
        raise damaged(path)
    if probe := record.training.probe:
        history.loc[-1] = pd.Series(probe.model_dump() | {"epoch": 0})
    return history.sort_index()


def _training_figures(
    members: dict[Path, RunRecord], names: list[str]
) -> Iterator[tuple[str, Figure]]:
    first, record = next(iter(members.items()))
    if stages := pictures_in(first / TRANSFORMS):
        yield "transforms", training.transforms_figure(stages)
    if not record.training.epochs_run:
        return
    histories = [_history(*member) for member in members.items()]
    best_epochs = [member.training.best_epoch for member in members.values()]
    yield "learning_curves", training.learning_figure(histories, best_epochs)
    if record.settings.loss in ("cpls", "online"):
        try:
            matrices = np.load(first / TARGETS)
        except (OSError, EOFError, ValueError) as error:
            raise damaged(first / TARGETS) from error
        yield "targets", training.targets_figure(matrices, names)
