"""report.html, with the figures, tables and Methods of a paper, from a run folder alone."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from oscc_tl.outputs import replacing, updating
from oscc_tl.report import verdict
from oscc_tl.report.figures import scores as score_figures
from oscc_tl.report.figures import training
from oscc_tl.report.figures.flow import flow_figure
from oscc_tl.report.methods.model import model_title, probe_note
from oscc_tl.report.methods_paragraph import methods_of
from oscc_tl.report.mistakes import mistakes_of
from oscc_tl.report.pages import render
from oscc_tl.report.run_view import RunView, capital, pictures_in
from oscc_tl.report.style import check_dpi, figure_names, figure_style, save_figure
from oscc_tl.report.tables import cohort, model, robustness, scores
from oscc_tl.report.tables.checklist import checklist_table
from oscc_tl.report.tables.writing import write_tables
from oscc_tl.report.tasks.base import pages_of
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


def _draw(run: RunView, out: Path, dpi: int) -> None:
    names, methods, for_paper = figure_names(run.record.classes), methods_of(run), run.for_paper
    pages = pages_of(run.task)
    with figure_style(for_paper):
        drawings = [[*pages.figures(run, level)] for level in run.levels]
        drawn = [(drawing.name, drawing.figure) for own in drawings for drawing in own]
        figures = {
            name: save_figure(figure, out / FIGURES, name, dpi)
            for name, figure in [*drawn, *_figures(run, names)]
            if figure is not None
        }
    tables = [cohort.flow_table(run), cohort.cohort_table(run), cohort.split_table(run)]
    notes = [[*pages.notes(run, level)] for level in run.levels]
    results = [
        [*scores.level_tables(run, level, pages.tables(run, level), its_notes)]
        for level, its_notes in zip(run.levels, notes, strict=True)
    ]
    tables += [table for own in results for table in own]
    tables += filter(None, [robustness.shifts_table(run), robustness.sites_table(run)])
    tables += [model.model_table(run), model.settings_table(run)]
    if for_paper:
        tables.append(checklist_table(run))
        write_tables(out / TABLES, tables)
        write_text(out / METHODS, methods.as_markdown())
        write_text(out / REFERENCES, methods.citations.bibtex())
    page = render(
        "report.html.j2",
        run=run,
        record=run.record,
        model_title=model_title(run.record),
        probe_note=probe_note([*run.members.values()]),
        for_paper=for_paper,
        figures=figures,
        tables={table.name: table for table in tables},
        renamed={
            new: old for old, new in zip(run.record.classes, names, strict=True) if old != new
        },
        mistakes=mistakes_of(run),
        drawings=drawings,
        results=results,
        notes=notes,
        methods=methods,
        verdict=verdict,
        score_names=run.scoring.titles,
        undefined_note=scores.undefined_note,
        capital=capital,
    )
    write_text(out / REPORT, page)


def _figures(run: RunView, names: list[str]) -> Iterator[tuple[str, Figure | None]]:
    yield "tsne", score_figures.tsne_figure(read_feature_sample(run.folder), names)
    if run.members:
        yield from _training_figures(run.members, names)
    if run.for_paper:
        yield "flow", flow_figure(run, names)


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
