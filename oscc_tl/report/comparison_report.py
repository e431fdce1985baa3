"""Everything that `compare` writes: its numbers, its tables, its figure and its page."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from oscc_tl.report.figures.scores import RocCurve, roc_figure, roc_label
from oscc_tl.report.pages import render
from oscc_tl.report.run_view import figure_noun
from oscc_tl.report.style import figure_names, figure_style, save_figure
from oscc_tl.report.tables import comparison as tabled
from oscc_tl.report.tables.latex import as_latex, latex_text
from oscc_tl.report.tables.scores import estimate
from oscc_tl.report.tables.table import as_markdown, as_plain_text, markdown_text
from oscc_tl.report.tables.writing import write_tables
from oscc_tl.runs.comparing.comparison import Comparison
from oscc_tl.storage.files import write_json, write_text
from oscc_tl.storage.tables import write_table

NAMES = (
    *(f"comparison.{suffix}" for suffix in ("html", "json", "md", "tex")),
    *("pairs.csv", "runs.csv", "group_pairs.csv", "group_runs.csv", "figures", "tables"),
)


def pairs_table(level: Comparison) -> pd.DataFrame:
    return pd.DataFrame(level.pairs, columns=None if level.pairs else ["run_a", "run_b"])


def comparison_text(comparison: Comparison) -> str:
    """For a terminal."""
    blocks = map(as_plain_text, tabled.comparison_tables(comparison))
    return "\n\n".join([*blocks, "\n".join(tabled.comparison_notes(comparison))])


def _without_curves(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    return {name: value for name, value in fields if name != "curves"}


def _curves(level: Comparison, names: dict[str, str]) -> list[RocCurve]:
    return [
        RocCurve(
            roc_label(names[run["run"]], run["auroc"], tabled.interval_of(run, "auroc")),
            curve["fpr"],
            curve["tpr"],
            curve["band"],
        )
        for run in level.runs
        if (curve := level.curves.get(run["run"]))
    ]


def write_comparison(out: Path, comparison: Comparison, dpi: int) -> None:
    levels, figures = tabled.levels_of(comparison), {}
    runs = [run["run"] for run in comparison.runs]
    names = dict(zip(runs, figure_names(runs, "Run"), strict=True))
    for prefix, level in levels.items():
        # Runs that are paired by patient alone have one level, under both names.
        for start in {prefix, "group_" if level.row == "group" else prefix}:
            write_table(out / f"{start}pairs.csv", pairs_table(level))
            write_table(out / f"{start}runs.csv", pd.DataFrame(level.runs))
        with figure_style():
            title = f"By {figure_noun(tabled.noun_of(level))}"
            if figure := roc_figure(_curves(level, names), title):
                figures[f"{prefix}roc"] = save_figure(figure, out / "figures", f"{prefix}roc", dpi)
    write_json(out / "comparison.json", asdict(comparison, dict_factory=_without_curves))

    tables, notes = [*tabled.comparison_tables(comparison)], tabled.comparison_notes(comparison)
    write_tables(out / "tables", tables)
    markdown = ["# Comparison of runs", *(f"> {markdown_text(w)}" for w in comparison.warnings)]
    markdown += [*map(as_markdown, tables), *map(markdown_text, notes)]
    write_text(out / "comparison.md", "\n\n".join(markdown) + "\n")
    latex = [*map(as_latex, tables), *map(latex_text, [*comparison.warnings, *notes])]
    write_text(out / "comparison.tex", "\n".join(latex) + "\n")
    page = render(
        "comparison.html.j2",
        comparison=comparison,
        levels=levels,
        renamed={new: old for old, new in names.items() if old != new},
        figures=figures,
        tables={table.name: table for table in tables},
        notes=notes,
        tabled=tabled,
        estimate=estimate,
    )
    write_text(out / "comparison.html", page)
