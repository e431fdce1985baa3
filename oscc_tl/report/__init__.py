"""Pages, figures and tables, made from a run folder alone, and the command `report`.

Nothing here imports Keras.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from oscc_tl.messages.errors import UserError
from oscc_tl.terminal.command_line import run_command
from oscc_tl.terminal.console import say
from oscc_tl.terminal.flags import Overwrite


def report(
    run: Annotated[str | Path, "a finished run or evaluation, or the table from predict"],
    *,
    out: Annotated[
        str | Path | None, "a folder to write to; by default the run's own, or NAME_pages"
    ] = None,
    dpi: Annotated[int | None, "resolution of the PNG files; by default the run's"] = None,
    overwrite: Overwrite = False,
) -> Path:
    """Draw a run's report again for a paper, or a page for each patient that predict scored.

      oscc-tl report runs/mine --out paper --dpi 600

      oscc-tl report scores.csv --out pages

    It needs no Keras. Returns the path of report.html, or of the list of the patients' pages.

    >>> oscc_tl.report("runs/mine", out="paper", dpi=600)
    """
    if (given := Path(run)).is_file() or given.suffix.lower() == ".csv":
        from oscc_tl.report.patient_pages import write_patient_pages

        if dpi is not None:
            raise UserError("--dpi is for the figures of a run. Leave it out.")
        folder = Path(out) if out else given.with_name(f"{given.stem}_pages")
        page = write_patient_pages(given, folder, overwrite)
        say(f"Open {page}. It leads to a page for each patient, which prints on one sheet.")
        return page
    from oscc_tl.report.run_report import redraw_report

    page = redraw_report(Path(run), Path(out or run), dpi, overwrite)
    say(f"Open {page}. Beside it: figures, tables, methods.md, references.bib")
    return page


def main(arguments: Sequence[str] | None = None) -> None:
    run_command(report, arguments)
