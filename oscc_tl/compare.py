"""The command `compare`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from oscc_tl.terminal.command_line import run_command
from oscc_tl.terminal.console import say, warn
from oscc_tl.terminal.flags import Overwrite

if TYPE_CHECKING:
    import pandas as pd


def compare(
    runs: Annotated[
        Sequence[str | Path], "runs with one test set, or a run and its evaluations on other data"
    ],
    *,
    out: Annotated[str | Path, "the folder to write the page, figures and tables to"],
    dpi: Annotated[int, "resolution of the figures' PNG files"] = 300,
    overwrite: Overwrite = False,
) -> "pd.DataFrame":
    """Test whether runs differ, or set a run's internal and external results side by side.

      oscc-tl compare runs/mine runs/other --out runs/compared

    Returns the table in pairs.csv, which has a row for each pair of runs with one test set.

    >>> oscc_tl.compare(["runs/mine", "runs/other"], out="runs/compared")
    """
    from oscc_tl.outputs import replacing
    from oscc_tl.report import comparison_report as writer
    from oscc_tl.report.style import check_dpi
    from oscc_tl.runs.comparing.comparison import compare_runs

    check_dpi(dpi)
    folders = [Path(runs)] if isinstance(runs, str | Path) else [*map(Path, runs)]
    with replacing(Path(out), "compare", writer.NAMES, overwrite, folders) as output:
        comparison = compare_runs(folders)
        writer.write_comparison(output.folder, comparison, dpi)
    for warning in comparison.warnings:
        warn(warning)
    say(writer.comparison_text(comparison))
    say(f"\nOpen {Path(out, 'comparison.html')}. Beside it: pairs.csv, runs.csv, figures, tables")
    return writer.pairs_table(comparison)


def main(arguments: Sequence[str] | None = None) -> None:
    run_command(compare, arguments)


if __name__ == "__main__":
    main()
