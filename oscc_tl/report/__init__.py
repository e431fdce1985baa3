"""Pages, figures and tables, made from a run folder alone, and the command `report`.

Nothing here imports Keras.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from oscc_tl.terminal.command_line import run_command
from oscc_tl.terminal.console import say
from oscc_tl.terminal.flags import Overwrite


def report(
    run: Annotated[str | Path, "a finished run, cross-validation or evaluation"],
    *,
    out: Annotated[str | Path | None, "a folder to write to; by default the run's own"] = None,
    dpi: Annotated[int | None, "resolution of the PNG files; by default the run's"] = None,
    overwrite: Overwrite = False,
) -> Path:
    """Draw a run's report again, with the figures, tables and Methods for a paper.

      oscc-tl report runs/mine --out paper --dpi 600

    It needs neither the images nor Keras. Returns the path of report.html.

    >>> oscc_tl.report("runs/mine", out="paper", dpi=600)
    """
    from oscc_tl.report.run_report import redraw_report

    page = redraw_report(Path(run), Path(out or run), dpi, overwrite)
    say(f"Open {page}. Beside it: figures, tables, methods.md, references.bib")
    return page


def main(arguments: Sequence[str] | None = None) -> None:
    run_command(report, arguments)
